// One block's tile of a matrix product, on mma.sync. Operands pass through a ring of STAGES stages
// that cp.async fills. The tile is TILE x TILE, shared by two rows of THREADS / 64 warps.
#pragma once
#include "product.cuh"

constexpr int WARP_ROWS = TILE / 2, WARP_COLUMNS = TILE / (THREADS / 64);
constexpr int STRIPS = WARP_ROWS / 16, GROUPS = WARP_COLUMNS / 8;

template <bool TURNED>
using Operand = Tile<TURNED ? DEPTH : TILE, TURNED ? TILE : DEPTH>;
constexpr u32 OPERAND_BYTES = TILE * DEPTH * 2;

// Starts copying the part of an operand that begins at row or column `first`, and at `k`.
template <bool TURNED>
DEV void fetch_operand(u32 to, const bf16* matrix, int stride, int first, int count, int k, int k_end) {
  Operand<TURNED> tile{to};
  if constexpr (TURNED) tile.fetch(matrix + (u64)k * stride + first, stride, k_end - k, count - first);
  else tile.fetch(matrix + (u64)first * stride + k, stride, count - first, k_end - k);
}

struct Place {
  int top, left, split;
};

// Blocks walk bands of eight tile rows column by column, so that neighbours share operands in L2.
DEV Place place_of(const Product& p, int block) {
  int down = blocks_of(p.m, TILE), across = blocks_of(p.n, TILE);
  int tile = block % (down * across), band = tile / (8 * across) * 8;
  int height = smaller(8, down - band), within = tile - band * across;
  return {(band + within % height) * TILE, within / height * TILE, block / (down * across)};
}

template <Layout LAYOUT>
DEV void store_strip(const Product& p, float (&strip)[GROUPS][4], int top, int left) {
  for_each_output<GROUPS>(p, top, left, [&](int group, int half, u64 offset) {
    float x = strip[group][2 * half], y = strip[group][2 * half + 1];
    bf16* out = (bf16*)p.out + offset;
    if (LAYOUT == FORWARD && p.slope) {
      store(out, pack_bf16(gelu_and_slope(x), gelu_and_slope(y)));
      store(p.slope + offset, pack_bf16(x, y));
    } else {
      store(out, LAYOUT == FORWARD && p.f16_out ? pack_f16(x, y) : pack_bf16(x, y));
    }
  });
}

template <Layout LAYOUT>
DEV void multiply_tile(const Product& p, int block) {
  constexpr bool A_TURNED = LAYOUT == WEIGHT_GRADIENT, B_TURNED = LAYOUT != FORWARD;
  // Small tiles wait on memory and have registers to spare, so they ask for their slopes first.
  constexpr bool EARLY_SLOPES = TILE < 128;
  constexpr u32 ONES = 0x3f803f80;

  const Place place = place_of(p, block);
  const int k_begin = place.split * p.split_length, k_end = smaller(p.k, k_begin + p.split_length);
  const int warp_top = warp() % 2 * WARP_ROWS, warp_left = warp() / 2 * WARP_COLUMNS;
  const int top = place.top + warp_top, left = place.left + warp_left;
  auto stage = [](u32 step) { return saddr(smem()) + step % STAGES * 2 * OPERAND_BYTES; };
  auto fetch = [&](int step) {
    int k = k_begin + step * DEPTH;
    if (k < k_end) {
      fetch_operand<A_TURNED>(stage(step), p.a, p.a_stride, place.top, p.m, k, k_end);
      fetch_operand<B_TURNED>(stage(step) + OPERAND_BYTES, p.b, p.b_stride, place.left, p.n, k, k_end);
    }
    cp_commit();
  };

  await_previous_kernel();
  UNROLL for (int step = 0; step < STAGES - 1; step++) fetch(step);

  float sums[STRIPS][GROUPS][4], column_sums[STRIPS][1][4];
  Slopes<GROUPS> slopes[STRIPS];
  const GradientShare weights((float*)p.out, p.m, p.n, place.split, p.splits);
  const GradientShare biases(p.column_sums, p.m, 1, place.split, p.splits);
  const bool sums_columns = LAYOUT == WEIGHT_GRADIENT && p.column_sums && left == 0;
  UNROLL for (int i = 0; i < STRIPS; i++) {
    clear(sums[i]), clear(column_sums[i]);
    if constexpr (LAYOUT == FORWARD) {
      for_each_pair<GROUPS>([&](int group, int half) {
        Float2 bias = bias_pair(p, left + strip_column(group));
        sums[i][group][2 * half] = bias.at[0], sums[i][group][2 * half + 1] = bias.at[1];
      });
    }
    if constexpr (LAYOUT == INPUT_GRADIENT && EARLY_SLOPES) slopes[i].fetch(p, top + 16 * i, left);
    if constexpr (LAYOUT == WEIGHT_GRADIENT) weights.begin(sums[i], top + 16 * i, left);
    if (sums_columns) biases.begin(column_sums[i], top + 16 * i, 0);
  }

  for (int step = 0; k_begin + step * DEPTH < k_end; step++) {
    cp_wait<STAGES - 2>();
    __syncthreads();
    fetch(step + STAGES - 1);
    const Operand<A_TURNED> a_tile{stage(step)};
    const Operand<B_TURNED> b_tile{stage(step) + OPERAND_BYTES};
    UNROLL for (int k = 0; k < DEPTH; k += 16) {
      u32 a[STRIPS][4], b[4];
      UNROLL for (int i = 0; i < STRIPS; i++) a_tile.template left<A_TURNED>(a[i], warp_top + 16 * i, k);
      UNROLL for (int group = 0; group < GROUPS; group += 2) {
        b_tile.template right<B_TURNED>(b, warp_left + 8 * group, k);
        UNROLL for (int i = 0; i < STRIPS; i++) {
          mma(sums[i][group], a[i], b[0], b[1]);
          mma(sums[i][group + 1], a[i], b[2], b[3]);
        }
      }
      if (sums_columns) {
        UNROLL for (int i = 0; i < STRIPS; i++) mma(column_sums[i][0], a[i], ONES, ONES);
      }
    }
  }

  UNROLL for (int i = 0; i < STRIPS; i++) {
    if constexpr (LAYOUT == INPUT_GRADIENT) {
      if constexpr (!EARLY_SLOPES) slopes[i].fetch(p, top + 16 * i, left);
      slopes[i].apply(p, sums[i]);
    }
    if constexpr (LAYOUT == WEIGHT_GRADIENT) weights.end(sums[i], top + 16 * i, left);
    else store_strip<LAYOUT>(p, sums[i], top + 16 * i, left);
    if (sums_columns) biases.end(column_sums[i], top + 16 * i, 0);
  }
}
