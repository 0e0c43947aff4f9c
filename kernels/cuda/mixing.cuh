// The two products behind attention and the narrow head. Four warps hold 64 rows of FEATURES values,
// score them against a stream of 64-row tiles, and mix tiles by weights made from the scores.
// WARPGROUP_PRODUCTS picks wgmma, for sm_90a and more than 32 features: a product is then only started
// by its call, and `finish` waits for it.
#pragma once
#include "tile.cuh"

constexpr int ROWS = 64;
constexpr int STEPS = (FEATURES + 15) / 16;
constexpr int COLUMNS = STEPS > 4 ? 128 : STEPS > 2 ? 64 : 16 * STEPS;

constexpr int GROUPS = WARPGROUP_PRODUCTS ? COLUMNS / 8 : 2 * STEPS;

using Rows = Tile<ROWS, COLUMNS>;
using Scores = float[8][4];
using Mixture = float[GROUPS][4];

// Tiles fill shared memory from its start.
DEV Rows tile_at(int slot) { return {saddr(smem()) + slot * Rows::BYTES}; }

// This lane's two rows, counted within the block's 64.
DEV int own_row(int half) { return 16 * warp() + strip_row(half); }

// A warp's 16 rows of a tile, as left operands. With wgmma, or where registers are short, they are read
// again at each use, so the tile must stay in place.
struct Held {
  static constexpr bool IN_REGISTERS = !WARPGROUP_PRODUCTS && FEATURES <= 64;
  Rows tile;
  u32 parts[STEPS][4];

  DEV void take(Rows from) {
    tile = from;
    if constexpr (IN_REGISTERS) {
      UNROLL for (int step = 0; step < STEPS; step++) tile.left<false>(parts[step], 16 * warp(), 16 * step);
    }
  }
  DEV void part(u32 (&a)[4], int step) const {
    if constexpr (IN_REGISTERS) {
      UNROLL for (int i = 0; i < 4; i++) a[i] = parts[step][i];
    } else {
      tile.left<false>(a, 16 * warp(), 16 * step);
    }
  }
};

// Scores rounded to bf16, as left operands.
struct MixWeights {
  u32 parts[4][4];

  DEV explicit MixWeights(const Scores& s) {
    for_each_pair<8>([&](int group, int half) {
      parts[group / 2][group % 2 * 2 + half] = pack_bf16(s[group][2 * half], s[group][2 * half + 1]);
    });
  }
};

#if WARPGROUP_PRODUCTS
// scores = held tile^T
DEV void score(Scores& scores, const Held& held, Rows tile) {
  const u64 a = wg_operand(held.tile.base, Rows::PANEL_BYTES), b = wg_operand(tile.base, Rows::PANEL_BYTES);
  wg_fence();
  UNROLL for (int step = 0; step < STEPS; step++) {
    const u32 offset = (step / 4 * Rows::PANEL_BYTES + step % 4 * 32) / 16;
    wgmma<false, false>(scores, a + offset, b + offset, step);
  }
  wg_commit();
}
// mixture += weights tile
DEV void mix(Mixture& mixture, const MixWeights& weights, Rows tile) {
  const u64 operand = wg_operand(tile.base, Rows::PANEL_BYTES);
  wg_fence();
  UNROLL for (int step = 0; step < 4; step++) wgmma<true>(mixture, weights.parts[step], operand + step * 128, 1);
  wg_commit();
}
// Waits for all products but the last LATER, and makes `sums` safe to read.
template <int LATER = 0, int N>
DEV void finish(float (&sums)[N][4]) {
  wg_wait<LATER>();
  fence_sums(sums);
}
#else
DEV void score(Scores& scores, const Held& held, Rows tile) {
  clear(scores);
  UNROLL for (int step = 0; step < STEPS; step++) {
    u32 a[4];
    held.part(a, step);
    UNROLL for (int group = 0; group < 8; group += 2) {
      u32 b[4];
      tile.right<false>(b, 8 * group, 16 * step);
      mma(scores[group], a, b[0], b[1]);
      mma(scores[group + 1], a, b[2], b[3]);
    }
  }
}
DEV void mix(Mixture& mixture, const MixWeights& weights, Rows tile) {
  UNROLL for (int step = 0; step < 4; step++) {
    UNROLL for (int group = 0; group < GROUPS; group += 2) {
      u32 b[4];
      tile.right<true>(b, 8 * group, 16 * step);
      mma(mixture[group], weights.parts[step], b[0], b[1]);
      mma(mixture[group + 1], weights.parts[step], b[2], b[3]);
    }
  }
}
template <int LATER = 0, int N>
DEV void finish(float (&)[N][4]) {}
#endif

// Makes what the block has copied or written to shared memory visible to its products, but for the last
// LATER groups of copies.
template <int LATER = 0>
DEV void land_tiles() {
  cp_wait<LATER>();
#if WARPGROUP_PRODUCTS
  proxy_fence();
#endif
  __syncthreads();
}

// Streams tiles `first` to `end` through a ring of STAGES stages, calling `fetch(tile, stage)` ahead of
// `use(tile, stage)`. `prepare()` runs once the first has landed, with whatever was fetched before it.
template <class Fetch, class Prepare, class Use>
DEV void stream_tiles(int first, int end, Fetch fetch, Prepare prepare, Use use) {
  auto start = [&](int tile, int stage) {
    if (tile < end) fetch(tile, stage);
    cp_commit();
  };
  UNROLL for (int stage = 0; stage < STAGES - 1; stage++) start(first + stage, stage);
  land_tiles<STAGES - 2>();
  prepare();
  for (int tile = first, stage = 0, spent = STAGES - 1; tile < end; tile++) {
    start(tile + STAGES - 1, spent);
    use(tile, stage);
    land_tiles<STAGES - 2>();
    spent = stage;
    stage = stage + 1 < STAGES ? stage + 1 : 0;
  }
}

// Calls `visit(score, half, column)` for each of a lane's scores.
template <class Visit>
DEV void for_each_score(Scores& scores, Visit visit) {
  for_each_pair<8>([&](int group, int half) {
    UNROLL for (int i = 0; i < 2; i++) visit(scores[group][2 * half + i], half, strip_column(group) + i);
  });
}

DEV void scale_rows(Mixture& mixture, float upper, float lower) {
  UNROLL for (int group = 0; group < GROUPS; group++) {
    UNROLL for (int i = 0; i < 4; i++) mixture[group][i] *= i < 2 ? upper : lower;
  }
}

// A running softmax of a lane's two rows, in base 2.
struct Softmax {
  float top[2] = {-infinity(), -infinity()};
  float lane_sum[2] = {};

  // Replaces each score by 2^(scale score - top), and rescales what was mixed under the old top.
  DEV void absorb(Scores& scores, float scale, Mixture& mixture) {
    float best[2] = {scores[0][0], scores[0][2]}, shrink[2];
    for_each_score(scores, [&](float score, int half, int) { best[half] = fmaxf(best[half], score); });
    UNROLL for (int half = 0; half < 2; half++) {
      float next = fmaxf(top[half], scale * reduce<4, Max>(best[half]));
      shrink[half] = fast_exp2(top[half] - next);
      top[half] = next;
      lane_sum[half] *= shrink[half];
    }
    for_each_score(scores, [&](float& score, int half, int) {
      score = fast_exp2(score * scale - top[half]);
      lane_sum[half] += score;
    });
    scale_rows(mixture, shrink[0], shrink[1]);
  }
  DEV float sum(int half) const { return reduce<4>(lane_sum[half]); }
};

// Two words about each row of a streamed tile, in STAGES stages after `tiles` tiles.
template <class Note>
struct Notes {
  int tiles;

  DEV Note* stage_at(int stage) const { return (Note*)(smem() + tiles * Rows::BYTES) + stage * ROWS; }
  DEV void fetch(const Note* from, int stage) const {
    if (threadIdx.x < ROWS / 2) cp16(saddr(stage_at(stage) + 2 * threadIdx.x), from + 2 * threadIdx.x, true);
  }
  // Calls `visit(group, i, note)` for this lane's scores [group][i], with the note of their column.
  template <class Visit>
  DEV void for_each(int stage, Visit visit) const {
    UNROLL for (int group = 0; group < 8; group++) {
      const auto pair = load<Vec<Note, 2>>(stage_at(stage) + strip_column(group));
      UNROLL for (int i = 0; i < 4; i++) visit(group, i, pair.at[i % 2]);
    }
  }
};
