// What attention's forward and backward kernels share. A head has FEATURES features. The grid is
// (sequences x heads, tiles of 64 positions); `qkv` rows hold all queries, then keys, then values.
#pragma once
#include "mixing.cuh"

// Other heads do not start on 16-byte boundaries, and move one value at a time.
constexpr bool ALIGNED = FEATURES % 8 == 0;
constexpr int PAIRS = FEATURES / 2;

struct AttentionArgs {
  bf16* qkv;
  bf16* mixed;
  // [tokens, heads], in base 2.
  float* log_sums;
  // [context, PAIRS] cosines and sines, if this kernel is to apply rotary positions.
  const Float2* turns;
  int context, heads;
  // 1 / sqrt(FEATURES)
  float scale;
  int unused;
};

// One head of one sequence, in a matrix with `parts` groups of heads in each row.
struct Head {
  bf16* corner;
  int stride, context;

  DEV Head(const AttentionArgs& args, const bf16* matrix, int parts = 1, int part = 0)
      : stride(padded_row(parts * args.heads * FEATURES)), context(args.context) {
    int sequence = blockIdx.x / args.heads, head = blockIdx.x % args.heads;
    corner = (bf16*)matrix + (u64)sequence * context * stride + (part * args.heads + head) * FEATURES;
  }
  DEV bf16* row(int position) const { return corner + (u64)position * stride; }

  DEV void fetch(Rows to, int tile) const {
    const int top = tile * ROWS;
    if constexpr (ALIGNED) {
      to.fetch(row(top), stride, context - top, FEATURES);
    } else {
      for (int i = threadIdx.x; i < ROWS * COLUMNS; i += THREADS) {
        int r = i / COLUMNS, c = i % COLUMNS;
        *to.element(r, c) = top + r < context && c < FEATURES ? row(top + r)[c] : 0;
      }
    }
  }

  // A lane's pair in its strip of a tile, or zeros outside the head.
  DEV u32 load_pair(int tile, int group, int half) const {
    const int position = tile * ROWS + own_row(half), column = strip_column(group);
    if (position >= context || column >= FEATURES) return 0;
    const bf16* at = row(position) + column;
    if constexpr (ALIGNED) return load<u32>(at);
    else return at[0] | (column + 1 < FEATURES ? (u32)at[1] << 16 : 0);
  }

  DEV void store_tile(int tile, const Mixture& values) const {
    for_each_pair<GROUPS>([&](int group, int half) {
      const int position = tile * ROWS + own_row(half), column = strip_column(group);
      if (position >= context || column >= FEATURES) return;
      const u32 pair = pack_bf16(values[group][2 * half], values[group][2 * half + 1]);
      bf16* at = row(position) + column;
      if constexpr (ALIGNED) return store(at, pair);
      at[0] = (bf16)pair;
      if (column + 1 < FEATURES) at[1] = pair >> 16;
    });
  }
};

DEV float& log_sum_at(const AttentionArgs& args, int position) {
  u64 token = (u64)(blockIdx.x / args.heads) * args.context + position;
  return args.log_sums[token * padded_row(args.heads) + blockIdx.x % args.heads];
}

// On the diagonal tile, overwrites the scores of keys that come after their query.
// Rows are queries unless TURNED.
template <bool TURNED = false>
DEV void hide_future(Scores& scores, float hidden) {
  for_each_score(scores, [&](float& score, int half, int column) {
    if (TURNED ? column < own_row(half) : column > own_row(half)) score = hidden;
  });
}
