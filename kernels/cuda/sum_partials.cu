// Ends a backward pass: adds every partial sum that its kernels left to the gradient, in a fixed order.
// A block takes one span. Its threads form `ways` teams that share out the parts, with 16 bytes of
// shared memory each.
#include "common.cuh"

struct alignas(16) Span {
  const float* from;
  float* to;
  // `parts` runs of `count` values lie `stride` apart.
  int parts, stride, count, ways;
};

struct Args {
  const Span* spans;
};

KERNEL(sum_partials, THREADS, 1, Args) {
  const Span span = args.spans[blockIdx.x];
  const int team = THREADS / span.ways, way = threadIdx.x / team, column = threadIdx.x % team * 4;
  const bool inside = column < span.count;
  auto add = [](Float4& sum, const Float4& part) { UNROLL for (int i = 0; i < 4; i++) sum.at[i] += part.at[i]; };

  await_previous_kernel();
  Float4 sum = inside && way == 0 ? load<Float4>(span.to + column) : Float4{};
  UNROLL_4 for (int part = way; inside && part < span.parts; part += span.ways) {
    add(sum, load<Float4>(span.from + (u64)part * span.stride + column));
  }
  Float4* sums = (Float4*)smem();
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (!inside || way > 0) return;
  UNROLL_4 for (int other = 1; other < span.ways; other++) add(sum, sums[other * team + threadIdx.x]);
  store(span.to + column, sum);
}
