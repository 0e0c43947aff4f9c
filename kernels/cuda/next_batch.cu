// Splits one pass's windows of the step at the cursor into inputs and targets. A thread takes a token.
// Sequences past the step's last are padding, which is not scored.
#include "dropout.cuh"
#include "schedule.cuh"

struct Args {
  const u32* cursor;
  // [steps, sequences, context + 1]
  const u32* windows;
  const StepPlan* plans;
  u32* inputs;
  u32* targets;
  PassKey* key;
  int tokens, context, sequences, first_sequence;
};

KERNEL(next_batch, THREADS, 1, Args) {
  const int token = blockIdx.x * THREADS + threadIdx.x, sequence = args.first_sequence + token / args.context;
  await_previous_kernel();
  if (token >= args.tokens) return;

  const u32 step = *args.cursor;
  u32 input = NO_TARGET, target = NO_TARGET;
  if (sequence < args.sequences) {
    const u32* at = args.windows + ((u64)step * args.sequences + sequence) * (args.context + 1) + token % args.context;
    input = at[0], target = at[1];
  }
  args.inputs[token] = input == NO_TARGET ? 0 : input;
  args.targets[token] = target;
  if (token == 0) *args.key = {args.plans[step].dropout_key, (u32)args.first_sequence * args.context};
}
