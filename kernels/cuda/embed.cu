// out[t] = table[inputs[t]] + positions[t mod context]. A thread takes four columns.
#include "common.cuh"

struct Args {
  const u32* inputs;
  const float* table;
  // Null unless positions are learned.
  const float* positions;
  bf16* out;
  int tokens, context, width, unused;
};

KERNEL(embed, THREADS, 1, Args) {
  const u32 runs = padded_row(args.width) / 4, index = blockIdx.x * THREADS + threadIdx.x;
  const int token = index / runs, column = index % runs * 4;
  await_previous_kernel();
  if (token >= args.tokens) return;

  const u64 row = (u64)args.inputs[token] * args.width, position = (u64)(token % args.context) * args.width;
  Float4 values{};
  UNROLL for (int i = 0; i < 4; i++) {
    if (column + i >= args.width) continue;
    values.at[i] = args.table[row + column + i] + (args.positions ? args.positions[position + column + i] : 0);
  }
  store_bf16x4(args.out + (u64)index * 4, values);
}
