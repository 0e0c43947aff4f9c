// Adds each row of d_out to the table rows that made it, in a fixed order and with no atomics.
//
// There is a block for each token, then one for each learned position. A token's block works only if no
// earlier token has its id. Each warp lists the matching tokens in its share of the batch and sums
// their rows. Shared memory holds 256 floats a warp, then two bytes a token.
#include "common.cuh"

struct Args {
  const u32* inputs;
  const bf16* d_out;
  float* d_table;
  float* d_positions;
  // This launch takes `tokens` tokens, the first of which stands at `first_position`.
  int tokens, first_position, context, width;
};

constexpr int WARPS = THREADS / 32, SLAB = 256;

KERNEL(embed_backward, THREADS, 1, Args) {
  const bool by_id = (int)blockIdx.x < args.tokens;
  const int own = by_id ? blockIdx.x : blockIdx.x - args.tokens;
  auto key_of = [&](int token) {
    return by_id ? args.inputs[token] : (u32)(args.first_position + token) % args.context;
  };
  float* slabs = (float*)smem();

  await_previous_kernel();
  const u32 key = key_of(own);
  float repeats = 0;
  UNROLL_4 for (int token = threadIdx.x; token < own; token += THREADS) repeats += key_of(token) == key;
  if (reduce<THREADS>(repeats, slabs) > 0) return;

  const int share = blocks_of(args.tokens - own, WARPS), begin = own + warp() * share;
  const int end = smaller(begin + share, args.tokens);
  unsigned short* list = (unsigned short*)(slabs + WARPS * SLAB) + begin;
  int count = 0;
  for (int first = begin; first < end; first += 128) {
    bool matches[4];
    UNROLL for (int i = 0; i < 4; i++) {
      const int token = first + 32 * i + lane();
      matches[i] = token < end && key_of(token) == key;
    }
    UNROLL for (int i = 0; i < 4; i++) {
      const u32 votes = ballot(matches[i]);
      if (matches[i]) list[count + count_ones(votes & ((1u << lane()) - 1))] = first + 32 * i + lane();
      count += count_ones(votes);
    }
  }
  sync_warp();

  float* out = (by_id ? args.d_table : args.d_positions) + (u64)key * args.width;
  for (int left = 0; left < args.width; left += SLAB) {
    const int column = left + 8 * lane(), own_column = left + threadIdx.x;
    float total = own_column < args.width ? out[own_column] : 0;
    float sums[8] = {};
    if (column < args.width) {
      UNROLL_4 for (int i = 0; i < count; i++) {
        add_bf16x8(sums, load<Words4>(args.d_out + (u64)list[i] * padded_row(args.width) + column));
      }
    }
    UNROLL for (int i = 0; i < 8; i += 4) {
      store(slabs + warp() * SLAB + 8 * lane() + i, Float4{{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}});
    }
    __syncthreads();
    static_assert(THREADS == SLAB, "a thread finishes one column");
    UNROLL for (int from = 0; from < WARPS; from++) total += slabs[from * SLAB + threadIdx.x];
    if (own_column < args.width) out[own_column] = total;
    __syncthreads();
  }
}
