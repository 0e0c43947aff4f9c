// sum = residual + dropout(branch) in f32, and normed = LayerNorm(sum) in bf16.
#include "norm.cuh"

struct Args {
  // Null for zeros.
  const float* residual;
  const bf16* branch;
  const float* gain;
  const float* bias;
  float* sum;
  bf16* normed;
  Dropout dropout;
  int tokens, width;
};

KERNEL(add_norm, THREADS, 1, Args) {
  const int token = blockIdx.x * ROWS + threadIdx.x / LANES;
  const int width = token < args.tokens ? args.width : 0;
  const u64 start = (u64)token * padded_row(args.width);
  Row row = {}, residual = {}, gain = {}, bias = {};

  await_previous_kernel();
  for_each_run(width, [&](int vector, int column) {
    row[vector] = load_bf16x4(args.branch + start + column);
    if (args.residual) residual[vector] = load<Float4>(args.residual + start + column);
    gain[vector] = load<Float4>(args.gain + column);
    bias[vector] = load<Float4>(args.bias + column);
  });
  for_each_run(width, [&](int vector, int column) {
    args.dropout.apply(row[vector], token, column);
    UNROLL for (int i = 0; i < 4; i++) row[vector].at[i] += residual[vector].at[i];
    store(args.sum + start + column, row[vector]);
  });
  standardize(row, args.width);
  for_each_run(width, [&](int vector, int column) {
    UNROLL for (int i = 0; i < 4; i++) row[vector].at[i] = row[vector].at[i] * gain[vector].at[i] + bias[vector].at[i];
    store_bf16x4(args.normed + start + column, row[vector]);
  });
}
