// Rounds the matrices that products read to bf16, with padded rows.
#include "parameters.cuh"

struct Args {
  const ParameterSpan* spans;
  const float* params;
};

KERNEL(pack, THREADS, 1, Args) {
  const ParameterSpan span = args.spans[blockIdx.x];
  await_previous_kernel();
  for (u32 index = 4 * threadIdx.x; index < span.count; index += 4 * THREADS) {
    span.pack(index, load<Float4>(args.params + span.offset + index));
  }
}
