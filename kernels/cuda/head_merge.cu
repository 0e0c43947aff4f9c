// Joins the vocabulary's slices into each token's loss and input gradient; see head.cuh.
// A warp takes a token, and a lane four of its features. The grid covers whole tiles of 64 tokens.
#include "head.cuh"

KERNEL(head_merge, THREADS, 1, HeadArgs) {
  const int token = blockIdx.x * (THREADS / 32) + warp(), column = 4 * lane();
  const int stride = padded_row(args.width), features = (args.width + 15) & ~15;
  await_previous_kernel();
  const u32 target = token < args.tokens ? args.targets[token] : NO_TARGET;
  const bool in_row = token < args.tokens && column < stride, scored = target != NO_TARGET;
  const Float4 input = in_row ? load_bf16x4(args.input + (u64)token * stride + column) : Float4{};
  const Float4 wanted = in_row && scored ? load_bf16x4(args.table + (u64)target * stride + column) : Float4{};

  const int slices = token < args.tokens ? args.slices : 0;
  float top = -infinity(), sum = 0;
  Float4 mixture{};
  UNROLL_4 for (int slice = 0; slice < slices; slice++) {
    const u64 place = (u64)slice * args.tokens + token;
    const Float2 part = args.slice_sums[place];
    Float4 mixed{};
    if (in_row && args.d_input) mixed = load<Float4>(args.slice_mixtures + place * features + column);
    const float next = fmaxf(top, part.at[0]), shrink = fast_exp2(top - next), weight = fast_exp2(part.at[0] - next);
    top = next;
    sum = sum * shrink + part.at[1] * weight;
    UNROLL for (int i = 0; i < 4; i++) mixture.at[i] = mixture.at[i] * shrink + mixed.at[i] * weight;
  }

  float logit = 0;
  UNROLL for (int i = 0; i < 4; i++) logit += input.at[i] * wanted.at[i];
  logit = reduce<32>(logit);
  const float log_sum = scored ? top + log2f(sum) : infinity();
  if (lane() == 0 && token < args.tokens) args.losses[token] = scored ? log_sum * LN_2 - logit : 0;
  if (!args.d_input) return;

  if (lane() == 0) args.notes[token] = {log_sum, target};
  UNROLL for (int i = 0; i < 4; i++) mixture.at[i] = scored ? args.scale * (mixture.at[i] / sum - wanted.at[i]) : 0;
  if (in_row) store_bf16x4(args.d_input + (u64)token * stride + column, mixture);
}
