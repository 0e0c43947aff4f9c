// The loss of a wide model, from one chunk of its logits. A block takes a token's row of f16 logits and
// may overwrite it with the bf16 gradient, scale (softmax - onehot). It reads the row three times, so
// shared memory keeps the first `cached` vectors of eight, after a float for each warp.
#include "common.cuh"

struct Args {
  bf16* logits;
  const u32* targets;
  float* losses;
  int vocabulary, stride, cached, gradient;
  float scale;
  int unused;
};

// Calls `visit(vector, logits)` for this thread's share of a row. Each thread reads back only what it
// copied, so the cache needs no barrier.
template <class Visit>
DEV void for_each_vector(const Args& args, const bf16* row, const Words4* cache, Visit visit) {
  for (int vector = threadIdx.x; vector * 8 < args.vocabulary; vector += THREADS) {
    const Words4 pairs = vector < args.cached ? cache[vector] : load<Words4>(row + 8 * vector);
    float logits[8];
    UNROLL for (int i = 0; i < 8; i++) logits[i] = f16_to_float(pairs.at[i / 2] >> i % 2 * 16);
    if (8 * vector + 8 > args.vocabulary) {
      UNROLL for (int i = 0; i < 8; i++) logits[i] = 8 * vector + i < args.vocabulary ? logits[i] : -infinity();
    }
    visit(vector, logits);
  }
}

KERNEL(cross_entropy, THREADS, 2, Args) {
  bf16* row = args.logits + (u64)blockIdx.x * args.stride;
  float* scratch = (float*)smem();
  Words4* cache = (Words4*)(scratch + THREADS / 32);

  await_previous_kernel();
  for (int vector = threadIdx.x; vector < args.cached; vector += THREADS) {
    cp16(saddr(cache + vector), row + 8 * vector, true);
  }
  cp_commit();
  const u32 target = args.targets[blockIdx.x];
  const bool scored = target != NO_TARGET;
  const float wanted = scored && threadIdx.x == 0 ? f16_to_float(row[target]) : 0;
  cp_wait<0>();

  float top = -infinity(), sum = 0;
  for_each_vector(args, row, cache, [&](int, float (&logits)[8]) {
    UNROLL for (int i = 0; i < 8; i++) top = fmaxf(top, logits[i]);
  });
  top = LOG2_E * reduce<THREADS, Max>(top, scratch);
  for_each_vector(args, row, cache, [&](int, float (&logits)[8]) {
    UNROLL for (int i = 0; i < 8; i++) sum += fast_exp2(logits[i] * LOG2_E - top);
  });
  const float log_sum = top + log2f(reduce<THREADS>(sum, scratch));
  if (threadIdx.x == 0) args.losses[blockIdx.x] = scored ? log_sum * LN_2 - wanted : 0;
  if (!args.gradient) return;

  const float scale = scored ? args.scale : 0;
  for_each_vector(args, row, cache, [&](int vector, float (&x)[8]) {
    UNROLL for (int i = 0; i < 8; i++) x[i] = scale * fast_exp2(x[i] * LOG2_E - log_sum);
    if ((u32)vector == target / 8) {
      UNROLL for (u32 i = 0; i < 8; i++) x[i] -= i == target % 8 ? scale : 0;
    }
    Words4 pairs;
    UNROLL for (int i = 0; i < 4; i++) pairs.at[i] = pack_bf16(x[2 * i], x[2 * i + 1]);
    store(row + 8 * vector, pairs);
  });
}
