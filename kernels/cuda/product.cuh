// What every matrix product takes, and its epilogues. out[m, n] is a sum over k, in three layouts:
//
//   FORWARD          a[m, k]  b[n, k]   bf16 or f16 out; adds `bias`; with `slope`, applies GELU
//   INPUT_GRADIENT   a[m, k]  b[k, n]   bf16 out; multiplied by `slope`
//   WEIGHT_GRADIENT  a[k, m]  b[k, n]   f32 out, as a GradientShare; also sums a's columns
#pragma once
#include "tile.cuh"

enum Layout { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT };

// How far one stage of a pipeline advances along k.
constexpr int DEPTH = 64;

struct Product {
  const bf16* a;
  const bf16* b;
  void* out;
  // Each of these three may be null. `slope` is laid out as `out` is.
  const float* bias;
  bf16* slope;
  float* column_sums;
  int m, n, k;
  int a_stride, b_stride, out_stride;
  // Each split sums this much of k: a multiple of DEPTH.
  int split_length, splits;
  // Logits are stored as f16, which keeps three more bits than bf16.
  int f16_out;
  int unused;
};

// Gives gelu(z) in the tanh form, and replaces z by gelu'(z).
DEV float gelu_and_slope(float& z) {
  constexpr float LINEAR = 0.7978845608028654f, CUBIC = 0.044715f * LINEAR;
  float square = z * z;
  float gate = 0.5f + 0.5f * fast_tanh(z * (LINEAR + CUBIC * square));
  float gelu = z * gate;
  z = gate + (gelu - gelu * gate) * (2 * LINEAR + 6 * CUBIC * square);
  return gelu;
}

// The biases of an even column and the next. Zeros follow the last.
DEV Float2 bias_pair(const Product& p, int column) {
  return p.bias && column < p.n ? load<Float2>(p.bias + column) : Float2{};
}

// Calls `visit(group, half, offset)` for each pair of a strip that lies inside the padded output.
template <int GROUPS, class Visit>
DEV void for_each_output(const Product& p, int top, int left, Visit visit) {
  for_each_pair<GROUPS>([&](int group, int half) {
    int row = top + strip_row(half);
    u64 offset = (u64)row * p.out_stride + left + strip_column(0) + 8 * group;
    if (row < p.m && left + 8 * group < p.n) visit(group, half, offset);
  });
}

// A strip of GELU slopes, as packed pairs.
template <int GROUPS>
struct Slopes {
  u32 pairs[GROUPS][2];

  DEV void fetch(const Product& p, int top, int left) {
    for_each_pair<GROUPS>([&](int group, int half) { pairs[group][half] = 0; });
    if (!p.slope) return;
    for_each_output<GROUPS>(p, top, left,
                            [&](int group, int half, u64 offset) { pairs[group][half] = load<u32>(p.slope + offset); });
  }
  DEV void apply(const Product& p, float (&strip)[GROUPS][4]) const {
    if (!p.slope) return;
    for_each_pair<GROUPS>([&](int group, int half) {
      strip[group][2 * half] *= low_bf16(pairs[group][half]);
      strip[group][2 * half + 1] *= high_bf16(pairs[group][half]);
    });
  }
};
