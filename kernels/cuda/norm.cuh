// What LayerNorm's two kernels share. LANES threads hold a token's row, VECTORS runs of four each.
// LANES is at most a warp, or else the whole block, with a float for each warp in shared memory.
#pragma once
#include "dropout.cuh"

constexpr int ROWS = THREADS / LANES;
constexpr float EPSILON = 1e-5f;

using Row = Float4[VECTORS];

DEV int column_of(int vector) { return 4 * (vector * LANES + threadIdx.x % LANES); }

// Calls `visit(vector, column)` for this thread's runs that lie within a padded row.
template <class Visit>
DEV void for_each_run(int width, Visit visit) {
  UNROLL for (int vector = 0; vector < VECTORS; vector++) {
    if (column_of(vector) < padded_row(width)) visit(vector, column_of(vector));
  }
}

DEV float row_mean(float sum, int width) { return reduce<LANES>(sum, (float*)smem()) * (1.0f / width); }

// Gives the row a mean of 0 and a variance of 1, keeps its padding at zero, and returns 1 / deviation.
DEV float standardize(Row& row, int width) {
  float sum = 0, squares = 0;
  UNROLL for (int i = 0; i < 4 * VECTORS; i++) sum += row[i / 4].at[i % 4];
  const float mean = row_mean(sum, width);
  UNROLL for (int i = 0; i < 4 * VECTORS; i++) {
    float& value = row[i / 4].at[i % 4];
    value = column_of(i / 4) + i % 4 < width ? value - mean : 0;
    squares += value * value;
  }
  const float scale = rsqrtf(row_mean(squares, width) + EPSILON);
  UNROLL for (int i = 0; i < 4 * VECTORS; i++) row[i / 4].at[i % 4] *= scale;
  return scale;
}
