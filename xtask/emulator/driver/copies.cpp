#include "copies.h"

#include <cstring>

#include "access.h"

namespace emulator {
namespace {

constexpr u32 BYTES = 16;

struct Copy {
    char* destination;
    char bytes[BYTES];
    int group;
};

struct Queue {
    std::vector<Copy> copies;
    int open_group;
};

Queue queues[MAX_THREADS];

}  // namespace

void copy_async(u32 address, const void* source, bool valid) {
    running.instruction = __builtin_return_address(0);
    if (address % BYTES || (valid && reinterpret_cast<u64>(source) % BYTES)) {
        fault("misaligned cp.async from %p to shared address %u", source, address);
    }
    Queue& queue = queues[running.thread];
    Copy copy{shared_pointer(address), {}, queue.open_group};
    check_shared(copy.destination, BYTES, Access::CopyStart);
    if (valid) {
        check_global(source, BYTES, Access::Read);
        std::memcpy(copy.bytes, source, BYTES);
    }
    queue.copies.push_back(copy);
}

void commit_copies() { queues[running.thread].open_group++; }

void wait_for_copies(int pending_groups) {
    running.instruction = __builtin_return_address(0);
    Queue& queue = queues[running.thread];
    auto copy = queue.copies.begin();
    for (; copy != queue.copies.end() && copy->group < queue.open_group - pending_groups; ++copy) {
        check_shared(copy->destination, BYTES, Access::CopyEnd);
        std::memcpy(copy->destination, copy->bytes, BYTES);
    }
    queue.copies.erase(queue.copies.begin(), copy);
}

void forget_copies() { queues[running.thread].copies.clear(); }

}  // namespace emulator
