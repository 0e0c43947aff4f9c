// Each block but the last sums the squares of a share of the gradient; `adamw` adds up the shares.
// The last block records the step's mean loss and advances the cursor. Shared memory holds a float a warp.
#include "schedule.cuh"

struct Args {
  const Float4* gradient;
  float* squares;
  const float* losses;
  StepStats* stats;
  u32* cursor;
  u64 vectors;
  int tokens, unused;
};

KERNEL(gradient_norm, THREADS, 1, Args) {
  const u32 shares = gridDim.x - 1;
  float sum = 0;
  await_previous_kernel();
  if (blockIdx.x < shares) {
    UNROLL_4 for (u64 vector = blockIdx.x * THREADS + threadIdx.x; vector < args.vectors; vector += shares * THREADS) {
      const Float4 g = args.gradient[vector];
      sum += (g.at[0] * g.at[0] + g.at[1] * g.at[1]) + (g.at[2] * g.at[2] + g.at[3] * g.at[3]);
    }
  } else {
    UNROLL_4 for (int token = threadIdx.x; token < args.tokens; token += THREADS) sum += args.losses[token];
  }
  sum = reduce<THREADS>(sum, (float*)smem());
  if (threadIdx.x > 0) return;
  if (blockIdx.x < shares) args.squares[blockIdx.x] = sum;
  else args.stats[(*args.cursor)++].loss = sum / args.tokens;
}
