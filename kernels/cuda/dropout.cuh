// Dropout masks, from the same counter-based hash as on the CPU. The backward pass draws them again.
#pragma once
#include "common.cuh"

// What masks need to know of a pass. It lives on the device, so that a graph can be replayed.
struct PassKey {
  u32 step_key, first_token;
};

DEV u32 combine(u32 key, u32 counter) {
  u32 x = key ^ (counter + 1) * 0x9e3779b9u;
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

struct Dropout {
  // Null for no dropout.
  const PassKey* pass;
  u32 site, threshold;
  float gain;
  int unused;

  DEV void apply(Float4& values, int token, int column) const {
    if (!pass) return;
    const u32 key = combine(combine(pass->step_key, site), pass->first_token + token);
    UNROLL for (int i = 0; i < 4; i++) values.at[i] = combine(key, column + i) >= threshold ? values.at[i] * gain : 0;
  }
};
