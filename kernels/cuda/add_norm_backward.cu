// The gradient of add_norm. With x the standardized sum and g = gain d_normed,
//
//   d_stream (+)= (g - mean(g) - x mean(g x)) / deviation        d_branch = dropout(d_stream)
//
// Each block leaves its tokens' share of the gain's and the bias's gradients for `sum_partials`.
// Shared memory holds 16 VECTORS bytes a thread.
#include "norm.cuh"

struct Args {
  const float* sum;
  const bf16* d_normed;
  const float* gain;
  float* d_stream;
  bf16* d_branch;
  // [blocks, width] each.
  float* d_gain;
  float* d_bias;
  Dropout dropout;
  int tokens, width, from_above, unused;
};

DEV void store_block_sum(const Row& sums, float* partials, int width) {
  constexpr int STRIDE = 4 * VECTORS * LANES;
  float* rows = (float*)smem();
  float* own = rows + threadIdx.x / LANES * STRIDE;
  for_each_run(width, [&](int vector, int column) { store(own + column, sums[vector]); });
  __syncthreads();
  for (int column = threadIdx.x; column < width; column += THREADS) {
    float total = 0;
    UNROLL for (int row = 0; row < ROWS; row++) total += rows[row * STRIDE + column];
    partials[blockIdx.x * padded_tensor(width) + column] = total;
  }
  __syncthreads();
}

KERNEL(add_norm_backward, THREADS, 1, Args) {
  Row d_gain = {}, d_bias = {};
  await_previous_kernel();
  for (int first = blockIdx.x * ROWS; first < args.tokens; first += gridDim.x * ROWS) {
    const int token = first + threadIdx.x / LANES;
    const int width = token < args.tokens ? args.width : 0;
    const u64 start = (u64)token * padded_row(args.width);
    Row x = {}, g = {}, above = {};
    for_each_run(width, [&](int vector, int column) {
      x[vector] = load<Float4>(args.sum + start + column);
      g[vector] = load_bf16x4(args.d_normed + start + column);
      if (args.from_above) above[vector] = load<Float4>(args.d_stream + start + column);
    });
    const float scale = standardize(x, args.width);

    float level = 0, tilt = 0;
    for_each_run(width, [&](int vector, int column) {
      const Float4 gain = load<Float4>(args.gain + column);
      UNROLL for (int i = 0; i < 4; i++) {
        d_gain[vector].at[i] += g[vector].at[i] * x[vector].at[i];
        d_bias[vector].at[i] += g[vector].at[i];
        g[vector].at[i] *= gain.at[i];
        level += g[vector].at[i];
        tilt += g[vector].at[i] * x[vector].at[i];
      }
    });
    level = row_mean(level, args.width);
    tilt = row_mean(tilt, args.width);

    for_each_run(width, [&](int vector, int column) {
      Float4& d = above[vector];
      UNROLL for (int i = 0; i < 4; i++) {
        if (column + i < width) d.at[i] += scale * (g[vector].at[i] - level - x[vector].at[i] * tilt);
      }
      store(args.d_stream + start + column, d);
      args.dropout.apply(d, token, column);
      store_bf16x4(args.d_branch + start + column, d);
    });
  }
  store_block_sum(d_gain, args.d_gain, args.width);
  store_block_sum(d_bias, args.d_bias, args.width);
}
