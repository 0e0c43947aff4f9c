// One step of AdamW with clipping, as PyTorch takes it. In the same pass over memory it refreshes the
// bf16 weights and clears the gradient. Shared memory holds a float a warp.
#include "parameters.cuh"
#include "schedule.cuh"

struct Args {
  const ParameterSpan* spans;
  float* params;
  float* gradient;
  float* first_moment;
  float* second_moment;
  // What `gradient_norm` left: at most THREADS shares, and the cursor one past this step.
  const float* squares;
  const u32* cursor;
  const StepPlan* plans;
  StepStats* stats;
  int shares;
  // 1 - beta, which f32 holds more exactly than beta.
  float first_weight, second_weight;
  float epsilon, weight_decay, clip, norm_guard;
  int unused;
};

KERNEL(adamw, THREADS, 1, Args) {
  const ParameterSpan span = args.spans[blockIdx.x];
  await_previous_kernel();
  const u32 step = *args.cursor - 1;
  const float share = (int)threadIdx.x < args.shares ? args.squares[threadIdx.x] : 0;
  const StepPlan plan = args.plans[step];
  const float norm = sqrtf(reduce<THREADS>(share, (float*)smem()));
  if (blockIdx.x == 0 && threadIdx.x == 0) args.stats[step].grad_norm = norm;
  const float clip = fminf(1, args.clip / (norm + args.norm_guard));
  const float decay = span.decays ? plan.rate * args.weight_decay : 0;

  for (u32 index = 4 * threadIdx.x; index < span.count; index += 4 * THREADS) {
    const u64 at = span.offset + index;
    const Float4 gradient = load<Float4>(args.gradient + at);
    Float4 params = load<Float4>(args.params + at);
    Float4 first = load<Float4>(args.first_moment + at), second = load<Float4>(args.second_moment + at);
    UNROLL for (u32 i = 0; i < 4; i++) {
      if (index + i >= span.count) continue;
      const float g = gradient.at[i] * clip;
      float &p = params.at[i], &m = first.at[i], &v = second.at[i];
      m += args.first_weight * (g - m);
      v += args.second_weight * (g * g - v);
      p -= decay * p + plan.rate * m * plan.first_correction / (sqrtf(v * plan.second_correction) + args.epsilon);
    }
    store(args.params + at, params);
    store(args.first_moment + at, first);
    store(args.second_moment + at, second);
    store(args.gradient + at, Float4{});
    span.pack(index, params);
  }
}
