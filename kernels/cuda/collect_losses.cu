// Ends a pass of evaluation: one block files its tokens' losses under the cursor, and advances it.
#include "common.cuh"

struct Args {
  u32* cursor;
  const float* losses;
  // [passes, tokens]
  float* collected;
  int tokens, unused;
};

KERNEL(collect_losses, THREADS, 1, Args) {
  await_previous_kernel();
  const u32 pass = *args.cursor;
  UNROLL_4 for (int token = threadIdx.x; token < args.tokens; token += THREADS) {
    args.collected[(u64)pass * args.tokens + token] = args.losses[token];
  }
  __syncthreads();
  if (threadIdx.x == 0) *args.cursor = pass + 1;
}
