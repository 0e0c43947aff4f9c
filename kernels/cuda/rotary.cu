// Turns features i and i + head_size / 2 of every query and key together, in place.
// A thread takes VECTOR neighbouring pairs.
#include "common.cuh"

struct Args {
  bf16* qkv;
  // [context, head_size / 2] cosines and sines.
  const Float2* turns;
  int tokens, context, heads, head_size;
  // 1 going forward, -1 for a gradient.
  float direction;
  int unused;
};

KERNEL(rotary, THREADS, 1, Args) {
  using Values = Vec<bf16, VECTOR>;
  const u32 pairs = args.head_size / 2, in_head = pairs / VECTOR, in_token = 2 * args.heads * in_head;
  const u32 index = blockIdx.x * THREADS + threadIdx.x;
  const u32 token = index / in_token, head = index % in_token / in_head, pair = index % in_head * VECTOR;
  await_previous_kernel();
  if (token >= (u32)args.tokens) return;

  bf16* at = args.qkv + (u64)token * padded_row(3 * args.heads * args.head_size) + head * args.head_size + pair;
  Values first = load<Values>(at), second = load<Values>(at + pairs);
  UNROLL for (int i = 0; i < VECTOR; i++) {
    const Float2 turn = args.turns[token % args.context * pairs + pair + i];
    const float x = low_bf16(first.at[i]), y = low_bf16(second.at[i]), sine = args.direction * turn.at[1];
    first.at[i] = to_bf16(x * turn.at[0] - y * sine);
    second.at[i] = to_bf16(x * sine + y * turn.at[0]);
  }
  store(at, first);
  store(at + pairs, second);
}
