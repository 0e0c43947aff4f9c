// What lets a graph be replayed with no word from the host: the host uploads many steps' tokens and
// plans at once, and a cursor on the device counts the steps taken since.
#pragma once
#include "common.cuh"

struct StepPlan {
  float rate;
  // 1 / (1 - beta^t) for each moment.
  float first_correction, second_correction;
  u32 dropout_key;
};

struct StepStats {
  float loss, grad_norm;
};
