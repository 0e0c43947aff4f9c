// Both gradients of a matrix product in one launch: the first blocks form d_out^T input and the bias's
// gradient, the rest d_out weight. Neither waits for the other, and together they fill the GPU better.
#include "matmul.cuh"

struct Args {
  Product weights, inputs;
  int weight_blocks, unused;
};

KERNEL(matmul_backward, THREADS, 1, Args) {
  int block = blockIdx.x;
  if (block < args.weight_blocks) multiply_tile<WEIGHT_GRADIENT>(args.weights, block);
  else multiply_tile<INPUT_GRADIENT>(args.inputs, block - args.weight_blocks);
}
