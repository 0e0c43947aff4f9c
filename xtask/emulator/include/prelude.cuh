// Stands in for kernels/cuda/prelude.cuh, which documents each name, when g++ compiles a kernel.
// The part for sm_90a is not modelled.
#pragma once

#include "runtime.h"

typedef unsigned short bf16;
typedef unsigned u32;
typedef unsigned long long u64;

#define DEV inline
// Wrappers are always inlined, so that a message names the line that called them.
#define WRAPPER [[gnu::always_inline]] inline

#define KERNEL(name, threads, blocks, Args)                                                              \
    static_assert(sizeof(Args) == ARGS_BYTES, "the host lays this argument out differently");            \
    static void name##_thread(const Args& args);                                                         \
    extern "C" [[gnu::visibility("default")]] const emulator::Kernel name{                               \
        [](const void* args) { name##_thread(*static_cast<const Args*>(args)); }, sizeof(Args), threads}; \
    static void name##_thread(const Args& args)

// ---- What CUDA C++ has built in ----

#define __device__
#define __forceinline__ inline
#define __noinline__
#define threadIdx (emulator::Dim{emulator::thread_index(), 0, 0})
#define blockIdx (emulator::block_index())
#define gridDim (emulator::grid_size())

WRAPPER void __syncthreads(emulator::Site site = {}) { emulator::block_barrier(site); }
WRAPPER float fmaxf(float a, float b) { return a > b || b != b ? a : b; }
WRAPPER float fminf(float a, float b) { return a < b || b != b ? a : b; }
WRAPPER float fabsf(float x) { return __builtin_fabsf(x); }
WRAPPER float sqrtf(float x) { return __builtin_sqrtf(x); }
WRAPPER float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
WRAPPER float log2f(float x) { return __builtin_log2f(x); }

// ---- The prelude ----

WRAPPER char* smem() { return emulator::shared_memory(); }
WRAPPER u32 saddr(const void* pointer) { return emulator::shared_address(pointer); }
WRAPPER void await_previous_kernel() { emulator::await_previous_kernel(); }

WRAPPER float as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
WRAPPER int count_ones(u32 bits) { return __builtin_popcount(bits); }

WRAPPER u32 pack_bf16(float low, float high) { return emulator::to_bf16(low) | emulator::to_bf16(high) << 16; }
WRAPPER u32 pack_f16(float low, float high) { return emulator::to_f16(low) | emulator::to_f16(high) << 16; }
WRAPPER float f16_to_float(unsigned short bits) { return emulator::from_f16(bits); }
WRAPPER float fast_exp2(float x) { return emulator::approximate_exp2(x); }
WRAPPER float fast_tanh(float x) { return emulator::approximate_tanh(x); }

WRAPPER void sync_warp(emulator::Site site = {}) { emulator::warp_exchange(0, 0, site); }
WRAPPER float shfl_xor(float value, int mask, emulator::Site site = {}) {
    return as_float(emulator::warp_exchange(__builtin_bit_cast(u32, value), threadIdx.x ^ mask, site));
}
WRAPPER u32 ballot(bool vote, emulator::Site site = {}) { return emulator::warp_ballot(vote, site); }

WRAPPER void cp16(u32 to, const void* from, bool valid) { emulator::copy_async(to, from, valid); }
WRAPPER void cp_commit() { emulator::commit_copies(); }
template <int PENDING>
WRAPPER void cp_wait() {
    emulator::wait_for_copies(PENDING);
}

WRAPPER void ldsm4(u32 (&r)[4], u32 row, emulator::Site site = {}) { emulator::load_matrices(r, false, row, site); }
WRAPPER void ldsm4t(u32 (&r)[4], u32 row, emulator::Site site = {}) { emulator::load_matrices(r, true, row, site); }
WRAPPER void mma(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1, emulator::Site site = {}) {
    emulator::multiply_accumulate(c, a, b0, b1, site);
}
