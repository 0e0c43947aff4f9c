// CUDA threads as fibres. Blocks run one after another. Within one, a warp runs as far ahead of
// the others as barriers allow, which is the schedule most likely to expose a missing one.
#pragma once

#include <string>
#include <vector>

#include "settings.h"

namespace emulator {

constexpr u32 MAX_THREADS = 1024;
constexpr u64 STACK_BYTES = 128 << 10;
// Shared addresses start above zero, as on a GPU.
constexpr u32 SHARED_START = 1024;

// What one kernel did over all its launches.
struct Counts {
    u64 launches = 0;
    // Every `ldmatrix`, and any other shared load between a warp's first product and its last.
    u64 main_loop_loads = 0;
    u64 main_loop_conflicts = 0;
    std::string first_conflict;
};

// A kernel, ready to launch.
struct Function {
    std::string name;
    int device;
    Kernel kernel;
    u32 shared_allowed = 48 << 10;
    Counts* counts;
};

// Aligned as strictly as any argument.
struct alignas(64) Line {
    char bytes[64];
};

struct Launch {
    const Function* function;
    Dim grid, block;
    u32 shared_bytes;
    // Whether a GPU may start it while the kernel before it still runs.
    bool overlaps;
    std::vector<Line> argument;
};

// The launch in progress. The driver's lock lets only one run at a time.
struct Running {
    const Launch* launch;
    Dim block;
    u32 thread;
    char* shared;
    char* stacks;
    // The last instruction of a kernel to call the emulator, for messages.
    const void* instruction;
    // A logical clock, and its reading when the launch, the block and each kind of wait last began.
    u64 clock, launch_time, block_time, barrier_time, warp_time;
    // The threads that a GPU might still be running beside the previous kernel.
    bool early[MAX_THREADS];
};

extern Running running;

void run_grid(const Launch& launch);

// Suspends the thread until its whole warp has called this. `finish` then runs once.
void warp_wait(void (*finish)(), Site site);

inline u32 lane() { return running.thread % WARP; }
inline char* shared_pointer(u32 address) { return running.shared + address - SHARED_START; }

// The source line of an instruction in a compiled kernel.
std::string source_line(const void* instruction);

// Ends the process with status 70, naming the kernel and thread if one is running.
[[noreturn, gnu::format(printf, 1, 2)]] void fault(const char* format, ...);

}  // namespace emulator
