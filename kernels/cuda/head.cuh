// The output head of a narrow model, whose logits never leave registers. It is attention in which the
// table is both keys and values: with p = softmax(input table^T),
//
//   d_input = scale (p table - table[target])        d_table = scale (p - onehot)^T input
//
// `head_scores` mixes the table over slices of the vocabulary, `head_merge` joins the slices, and
// `head_table_gradient` forms the logits a second time. FEATURES is the width, rounded up to 16.
#pragma once
#include "common.cuh"

// What the table's gradient needs to know of each token.
struct TokenNote {
  float log_sum;
  u32 target;
};

struct HeadArgs {
  const bf16* input;
  const bf16* table;
  const u32* targets;
  float* losses;
  // [slices, tokens] pairs of a slice's top score and its sum of exponentials.
  Float2* slice_sums;
  // [slices, tokens, FEATURES]. This and the pointers below are null when no gradient is wanted.
  float* slice_mixtures;
  // One for each token, rounded up to 64.
  TokenNote* notes;
  bf16* d_input;
  float* d_table;
  int tokens, vocabulary, width;
  // The vocabulary is cut into slices, and the tokens into splits, of so many tiles of 64.
  int slices, slice_tiles, splits, split_tiles;
  float scale;
};
