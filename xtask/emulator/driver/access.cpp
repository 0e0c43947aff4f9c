// Kernels are compiled with `-fsanitize=thread` only for the call that it puts before each load
// and store. Those calls land here, and go on to AddressSanitizer when it is loaded, so one build
// of a kernel serves every run.
#include "access.h"

#include <dlfcn.h>

#include <cstdint>
#include <cstring>

#include "banks.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_loadN(const void* address, std::size_t bytes);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_storeN(const void* address, std::size_t bytes);

namespace emulator {
namespace {

constexpr u32 CELL = 2;
constexpr Stamp COPY_IN_FLIGHT = 1ull << 63;
constexpr u32 MAX_SHARED = 256 << 10;

std::map<const char*, Allocation> allocations;
// Kernels go back and forth between a few buffers.
Allocation* recent[8];
u32 next_recent;

Stamp shared_writes[MAX_SHARED / CELL], shared_reads[MAX_SHARED / CELL];

Stamp now() { return running.clock * MAX_THREADS + running.thread; }
u64 time_of(Stamp stamp) { return (stamp & ~COPY_IN_FLIGHT) / MAX_THREADS; }
u32 thread_of(Stamp stamp) { return stamp % MAX_THREADS; }

// Whether an access by this block, or one before it, is sure to come before the running thread's.
bool ordered_in_block(Stamp stamp) {
    if (time_of(stamp) < running.barrier_time || thread_of(stamp) == running.thread) return true;
    return thread_of(stamp) / WARP == running.thread / WARP && time_of(stamp) < running.warp_time;
}

const char* verb(Access access) { return access == Access::Read ? "reads" : "writes"; }

void ask_address_sanitizer(const void* pointer, u32 bytes, Access access) {
    if (__asan_loadN) (access == Access::Read ? __asan_loadN : __asan_storeN)(pointer, bytes);
}

bool holds(const Allocation& allocation, const char* start, u64 bytes) {
    return start >= allocation.start && start + bytes <= allocation.start + allocation.bytes;
}

// Whether this is one of a compiled kernel's own constants.
bool is_constant(const void* pointer) {
    Dl_info library;
    return dladdr(pointer, &library);
}

[[gnu::always_inline]] inline void on_access(const void* address, u32 bytes, Access access, const void* instruction) {
    auto pointer = static_cast<const char*>(address);
    if (u64(pointer - running.stacks) < MAX_THREADS * STACK_BYTES) return;
    const Launch& launch = *running.launch;
    const bool in_argument = u64(pointer - launch.argument[0].bytes) < launch.function->kernel.argument_bytes;
    if (in_argument && access == Access::Read) return;
    running.instruction = instruction;
    if (u64(pointer - running.shared) >= launch.shared_bytes) return check_global(pointer, bytes, access);
    check_shared(pointer, bytes, access);
    if (access == Access::Read) note_plain_load(shared_address(pointer), bytes);
}

}  // namespace

char* allocate(u64 bytes, int device) {
    char* start;
    if (posix_memalign(reinterpret_cast<void**>(&start), 256, bytes)) return nullptr;
    if (!settings.dry) std::memset(start, 0xff, bytes);  // NaN in f32 and in bf16
    allocations[start] = {start, bytes, device, nullptr};
    return start;
}

void release(char* start) {
    auto found = allocations.find(start);
    if (found == allocations.end()) fault("freeing %p, which is not a device allocation", start);
    std::fill(std::begin(recent), std::end(recent), nullptr);
    std::free(found->second.writes);
    std::free(start);
    allocations.erase(found);
}

u64 bytes_in_use(int device) {
    u64 total = 0;
    for (auto& [start, allocation] : allocations) total += allocation.device == device ? allocation.bytes : 0;
    return total;
}

Allocation* find_allocation(const void* start, u64 bytes) {
    auto pointer = static_cast<const char*>(start);
    for (Allocation* allocation : recent) {
        if (allocation && holds(*allocation, pointer, bytes)) return allocation;
    }
    auto above = allocations.upper_bound(pointer);
    if (above == allocations.begin() || !holds(std::prev(above)->second, pointer, bytes)) return nullptr;
    return recent[next_recent++ % std::size(recent)] = &std::prev(above)->second;
}

void check_shared(const char* pointer, u32 bytes, Access access) {
    ask_address_sanitizer(pointer, bytes, access);
    const u64 offset = pointer - running.shared;
    if (offset >= running.launch->shared_bytes || offset + bytes > running.launch->shared_bytes) {
        fault("out of bounds: it %s shared bytes %lld to %lld of %u", verb(access), offset, offset + bytes,
              running.launch->shared_bytes);
    }
    for (u64 cell = offset / CELL; cell < (offset + bytes + CELL - 1) / CELL; cell++) {
        Stamp &write = shared_writes[cell], &read = shared_reads[cell];
        if (write & COPY_IN_FLIGHT && access != Access::CopyEnd && time_of(write) >= running.block_time) {
            fault("race: it %s shared byte %llu before thread %u has waited for its copy there", verb(access),
                  cell * CELL, thread_of(write));
        }
        if (!ordered_in_block(write)) {
            fault("race: it %s shared byte %llu, which thread %u wrote with no barrier between", verb(access),
                  cell * CELL, thread_of(write));
        }
        if (access == Access::Read) {
            // Keeps the reader that a later write is least likely to be ordered after.
            if (ordered_in_block(read)) read = now();
        } else if (ordered_in_block(read)) {
            write = now() | (access == Access::CopyStart ? COPY_IN_FLIGHT : 0);
        } else {
            fault("race: it writes shared byte %llu, which thread %u read with no barrier between", cell * CELL,
                  thread_of(read));
        }
    }
}

// Reads leave no stamp: a write after another block's read shows in the reversed order.
void check_global(const void* address, u32 bytes, Access access) {
    auto pointer = static_cast<const char*>(address);
    ask_address_sanitizer(pointer, bytes, access);
    Allocation* allocation = find_allocation(pointer, bytes);
    if (!allocation) {
        if (access == Access::Read && is_constant(pointer)) return;
        fault("out of bounds: it %s %u bytes at %p, outside every allocation", verb(access), bytes, address);
    }
    if (allocation->device != running.launch->function->device) {
        fault("it %s memory of GPU %d from another GPU", verb(access), allocation->device);
    }
    if (running.early[running.thread] && (access == Access::Write || allocation->writes)) {
        fault("race: it %s memory that kernels write before it has waited for the previous kernel", verb(access));
    }
    if (!allocation->writes) {
        if (access == Access::Read) return;
        allocation->writes = static_cast<Stamp*>(std::calloc(allocation->bytes / CELL + 1, sizeof(Stamp)));
    }
    const u64 offset = pointer - allocation->start;
    for (u64 cell = offset / CELL; cell < (offset + bytes + CELL - 1) / CELL; cell++) {
        Stamp& write = allocation->writes[cell];
        const bool by_other_block = time_of(write) >= running.launch_time && time_of(write) < running.block_time;
        if (by_other_block || !ordered_in_block(write)) {
            fault("race: it %s byte %llu of a %llu-byte buffer, which thread %u of %s block wrote in this launch",
                  verb(access), cell * CELL, allocation->bytes, thread_of(write),
                  by_other_block ? "another" : "the same");
        }
        if (access == Access::Write) write = now();
    }
}

#pragma GCC visibility push(default)
extern "C" {

#define ACCESS_HOOKS(bytes)                                                       \
    void __tsan_read##bytes(const void* address) {                                \
        on_access(address, bytes, Access::Read, __builtin_return_address(0));     \
    }                                                                             \
    void __tsan_write##bytes(const void* address) {                               \
        on_access(address, bytes, Access::Write, __builtin_return_address(0));    \
    }
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

void __tsan_read_range(const void* address, std::size_t bytes) {
    on_access(address, bytes, Access::Read, __builtin_return_address(0));
}
void __tsan_write_range(const void* address, std::size_t bytes) {
    on_access(address, bytes, Access::Write, __builtin_return_address(0));
}
void __tsan_init() {}

// `-fsanitize=alignment,bounds` calls these. A GPU faults on a misaligned access, where x86 does not.
void __ubsan_handle_type_mismatch_v1(const void*, const void* address) {
    running.instruction = __builtin_return_address(0);
    fault("misaligned access at %p", address);
}
void __ubsan_handle_out_of_bounds(const void*, std::intptr_t index) {
    running.instruction = __builtin_return_address(0);
    fault("out of bounds: index %td of an array", index);
}

}
#pragma GCC visibility pop

}  // namespace emulator
