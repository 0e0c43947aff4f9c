// Checks every load and store of a kernel: bounds, the device that owns the memory, and races.
#pragma once

#include <map>

#include "threads.h"

namespace emulator {

// Who last touched two bytes: the logical time, then the thread in the low bits.
using Stamp = u64;

struct Allocation {
    char* start;
    u64 bytes;
    int device;
    // One stamp for every two bytes, made when a kernel first writes here.
    Stamp* writes;
};

char* allocate(u64 bytes, int device);
void release(char* start);
u64 bytes_in_use(int device);
// The allocation that holds all of a range, if any.
Allocation* find_allocation(const void* start, u64 bytes);

enum class Access {
    Read,
    Write,
    // The two ends of a `cp.async`. Between them, nothing may touch its destination.
    CopyStart,
    CopyEnd,
};

void check_shared(const char* pointer, u32 bytes, Access access);
void check_global(const void* pointer, u32 bytes, Access access);

}  // namespace emulator
