// What a kernel compiled by g++ may ask of the emulator. Like the kernels, it includes no
// standard header, which keeps each compilation short.
#pragma once

#pragma GCC visibility push(default)
namespace emulator {

using u32 = unsigned;
using u64 = unsigned long long;

constexpr int WARP = 32;

struct Dim {
    u32 x, y, z;
};

// A place in a kernel's source. As a default argument, it is the caller's.
struct Site {
    const char* file;
    int line;
    constexpr Site(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
};

// What the driver needs to know of a compiled kernel.
struct Kernel {
    void (*call)(const void* argument);
    u32 argument_bytes;
    u32 max_threads;
};

// These never change while a thread lives, so the compiler may keep them in registers.
[[gnu::const]] u32 thread_index();
[[gnu::const]] Dim block_index();
[[gnu::const]] Dim grid_size();
[[gnu::const]] char* shared_memory();
// A pointer's 32-bit address in the shared state space.
[[gnu::const]] u32 shared_address(const void* pointer);

// `griddepcontrol.wait`.
void await_previous_kernel();
// Waits for every live thread of the block.
void block_barrier(Site site);
// Waits for the warp, and gives the value that lane `from % 32` offered.
u32 warp_exchange(u32 value, u32 from, Site site);
u32 warp_ballot(bool vote, Site site);

// `ldmatrix` of four 8x8 matrices. Lane `8i + r` gives the address of row `r` of matrix `i`.
void load_matrices(u32* out, bool transposed, u32 address, Site site);
// `mma.m16n8k16` on bf16 with f32 sums.
void multiply_accumulate(float* c, const u32* a, u32 b0, u32 b1, Site site);

// `cp.async` of 16 bytes, or of zeros unless `valid`.
void copy_async(u32 address, const void* source, bool valid);
void commit_copies();
void wait_for_copies(int pending_groups);

[[gnu::const]] u32 to_bf16(float value);
[[gnu::const]] u32 to_f16(float value);
[[gnu::const]] float from_f16(unsigned short bits);
[[gnu::const]] float approximate_exp2(float x);
[[gnu::const]] float approximate_tanh(float x);

}  // namespace emulator
#pragma GCC visibility pop
