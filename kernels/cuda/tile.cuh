// Tiles of bf16 in shared memory, and strips of f32 sums in registers.
#pragma once
#include "common.cuh"

// A tile lies in panels of up to 64 columns. The 16-byte chunks of each row are permuted so that a
// chunk of any eight neighbouring rows covers all 32 banks. At 64 columns this is the hardware's
// 128-byte swizzle, so the copy engine and wgmma read the same layout.
template <int ROWS, int COLUMNS>
struct Tile {
  static constexpr u32 PANEL_CHUNKS = (COLUMNS < 64 ? COLUMNS : 64) / 8;
  static constexpr u32 PANEL_BYTES = ROWS * PANEL_CHUNKS * 16;
  static constexpr u32 BYTES = ROWS * COLUMNS * 2;

  u32 base;

  DEV u32 address(u32 row, u32 chunk) const {
    u32 turn = row / (8 / PANEL_CHUNKS) % PANEL_CHUNKS;
    return base + chunk / PANEL_CHUNKS * PANEL_BYTES + (row * PANEL_CHUNKS + (chunk % PANEL_CHUNKS ^ turn)) * 16;
  }
  DEV bf16* element(u32 row, u32 column) const {
    return (bf16*)(smem() + (address(row, column / 8) - saddr(smem()))) + column % 8;
  }

  // The block starts copying the matrix at `corner`. Whatever lies past `rows`, or past `columns`
  // rounded up to a chunk, becomes zero.
  DEV void fetch(const bf16* corner, int stride, int rows, int columns) const {
    constexpr u32 CHUNKS = COLUMNS / 8, ROWS_AT_ONCE = THREADS / CHUNKS;
    static_assert(ROWS % ROWS_AT_ONCE == 0, "every thread copies as many chunks");
    u32 chunk = threadIdx.x % CHUNKS, first = threadIdx.x / CHUNKS;
    const bf16* from = corner + (u64)first * stride + chunk * 8;
    UNROLL for (u32 step = 0; step < ROWS; step += ROWS_AT_ONCE) {
      bool inside = (int)(first + step) < rows && (int)chunk * 8 < columns;
      cp16(address(first + step, chunk), inside ? from + (u64)step * stride : corner, inside);
    }
  }

  // The 16x16 left operand of `mma` at (m, k). The rows of a TURNED tile are indexed by k.
  template <bool TURNED>
  DEV void left(u32 (&a)[4], u32 m, u32 k) const {
    if constexpr (TURNED) ldsm4t(a, address(k + lane() % 8 + lane() / 16 * 8, m / 8 + lane() / 8 % 2));
    else ldsm4(a, address(m + lane() % 16, k / 8 + lane() / 16));
  }
  // The two 16x8 right operands at (k, n) and (k, n + 8).
  template <bool TURNED>
  DEV void right(u32 (&b)[4], u32 n, u32 k) const {
    if constexpr (TURNED) ldsm4t(b, address(k + lane() % 16, n / 8 + lane() / 16));
    else ldsm4(b, address(n + lane() % 8 + lane() / 16 * 8, k / 8 + lane() / 8 % 2));
  }
};

// A warp holds a strip of 16 rows as float[groups][4]. A lane's values [group][2 * half] and the next
// lie at these places.
DEV int strip_row(int half) { return lane() / 4 + 8 * half; }
DEV int strip_column(int group) { return 8 * group + lane() % 4 * 2; }

// Calls `visit(group, half)` for each of a lane's pairs.
template <int GROUPS, class Visit>
DEV void for_each_pair(Visit visit) {
  UNROLL for (int group = 0; group < GROUPS; group++) {
    UNROLL for (int half = 0; half < 2; half++) visit(group, half);
  }
}

template <int GROUPS>
DEV void clear(float (&strip)[GROUPS][4]) {
  for_each_pair<GROUPS>([&](int group, int half) { strip[group][2 * half] = strip[group][2 * half + 1] = 0; });
}

// Where one split of a long sum leaves its share of a parameter's gradient. A sum that is not split
// adds straight to the gradient. Otherwise each split overwrites a copy, for `sum_partials`.
struct GradientShare {
  float* values;
  int rows, columns;
  bool adds;

  DEV GradientShare(float* first, int rows, int columns, int split, int splits)
      : values(first + split * padded_tensor((u64)rows * columns)), rows(rows), columns(columns), adds(splits == 1) {}

  // Sums start from what is there, so that these loads overlap each other and the first tiles.
  template <int GROUPS>
  DEV void begin(float (&strip)[GROUPS][4], int top, int left) const {
    clear(strip);
    if (!adds) return;
    visit(strip, top, left, [](float* pair, const float* at, bool both, bool aligned) {
      Float2 old = aligned ? load<Float2>(at) : Float2{{at[0], both ? at[1] : 0}};
      pair[0] = old.at[0], pair[1] = old.at[1];
    });
  }
  template <int GROUPS>
  DEV void end(float (&strip)[GROUPS][4], int top, int left) const {
    visit(strip, top, left, [](const float* pair, float* at, bool both, bool aligned) {
      if (aligned) return store(at, Float2{{pair[0], pair[1]}});
      at[0] = pair[0];
      if (both) at[1] = pair[1];
    });
  }

  template <int GROUPS, class Access>
  DEV void visit(float (&strip)[GROUPS][4], int top, int left, Access access) const {
    auto each = [&](bool aligned) {
      for_each_pair<GROUPS>([&](int group, int half) {
        int row = top + strip_row(half), column = left + strip_column(group);
        float* at = values + (u64)row * columns + left + strip_column(0) + 8 * group;
        if (row < rows && column < columns) access(&strip[group][2 * half], at, column + 1 < columns, aligned);
      });
    };
    if (columns % 2 == 0) each(true);
    else each(false);
  }
};
