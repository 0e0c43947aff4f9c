// Kernels that visit every parameter give each block a span of one tensor.
#pragma once
#include "common.cuh"

struct alignas(16) ParameterSpan {
  // Where the span starts in the flat buffer.
  u64 offset;
  // The tensor's bf16 copy, or null if products do not read it.
  bf16* packed;
  // Where the span starts in its tensor.
  u32 first;
  u32 count, columns, decays;

  // Updates the bf16 copy of the four values from `index` on.
  DEV void pack(u32 index, const Float4& values) const {
    if (!packed) return;
    if (columns % 8 == 0) return store_bf16x4(packed + first + index, values);
    UNROLL for (u32 i = 0; i < 4; i++) {
      const u32 row = (first + index + i) / columns, column = (first + index + i) % columns;
      if (index + i < count) packed[row * padded_row(columns) + column] = to_bf16(values.at[i]);
    }
  }
};
