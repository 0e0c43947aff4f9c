// Small helpers that most kernels share.
//
// Activations and packed weights are row-major, with each row padded with zeros to a multiple of
// eight values. Parameters and their gradients are f32 with no padding within a tensor, but each
// tensor is followed by zeros up to a multiple of sixteen.
#pragma once
#include "prelude.cuh"

#define UNROLL _Pragma("unroll")
#define UNROLL_4 _Pragma("unroll 4")

constexpr u32 NO_TARGET = ~0u;
constexpr float LOG2_E = 1.4426950408889634f;
constexpr float LN_2 = 0.6931471805599453f;

DEV float infinity() { return as_float(0x7f800000); }
DEV u32 lane() { return threadIdx.x % 32; }
DEV u32 warp() { return threadIdx.x / 32; }
DEV int smaller(int a, int b) { return a < b ? a : b; }
DEV int blocks_of(int count, int size) { return (count + size - 1) / size; }
DEV int padded_row(int width) { return (width + 7) & ~7; }
DEV u64 padded_tensor(u64 count) { return (count + 15) & ~15ull; }

// N values that move in one aligned access.
template <class T, int N>
struct alignas(sizeof(T) * N) Vec {
  T at[N];
};
using Float2 = Vec<float, 2>;
using Float4 = Vec<float, 4>;
using Words4 = Vec<u32, 4>;

template <class V>
DEV V load(const void* from) {
  return *(const V*)from;
}
template <class V>
DEV void store(void* to, const V& value) {
  *(V*)to = value;
}

DEV float low_bf16(u32 pair) { return as_float(pair << 16); }
DEV float high_bf16(u32 pair) { return as_float(pair & 0xffff0000); }
DEV bf16 to_bf16(float value) { return (bf16)pack_bf16(value, 0); }

DEV Float4 load_bf16x4(const bf16* from) {
  auto pairs = load<Vec<u32, 2>>(from);
  return {{low_bf16(pairs.at[0]), high_bf16(pairs.at[0]), low_bf16(pairs.at[1]), high_bf16(pairs.at[1])}};
}
DEV void store_bf16x4(bf16* to, const Float4& x) {
  store(to, Vec<u32, 2>{{pack_bf16(x.at[0], x.at[1]), pack_bf16(x.at[2], x.at[3])}});
}
// Adds eight bf16 values to eight sums.
DEV void add_bf16x8(float (&sums)[8], const Words4& pairs) {
  UNROLL for (int i = 0; i < 4; i++) {
    sums[2 * i] += low_bf16(pairs.at[i]);
    sums[2 * i + 1] += high_bf16(pairs.at[i]);
  }
}

struct Sum {
  DEV float operator()(float a, float b) const { return a + b; }
};
struct Max {
  DEV float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combines the values of each GROUP of neighbouring threads in a fixed order, and gives all of them the
// result. A group wider than a warp must be the whole block, and needs a float a warp in `scratch`.
template <int GROUP, class Combine = Sum>
DEV float reduce(float value, float* scratch = nullptr) {
  UNROLL for (int mask = 1; mask < GROUP && mask < 32; mask *= 2) value = Combine()(value, shfl_xor(value, mask));
  if constexpr (GROUP > 32) {
    if (lane() == 0) scratch[warp()] = value;
    __syncthreads();
    value = reduce<GROUP / 32, Combine>(scratch[lane() % (GROUP / 32)]);
    __syncthreads();
  }
  return value;
}
