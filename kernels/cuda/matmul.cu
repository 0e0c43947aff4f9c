// out = input weight^T + bias, and optionally GELU and its slope. One block a tile.
#include "matmul.cuh"

KERNEL(matmul, THREADS, 1, Product) { multiply_tile<FORWARD>(args, blockIdx.x); }
