#include "threads.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "banks.h"
#include "copies.h"

// Saves the callee-saved registers of the x86-64 System V ABI and resumes another stack.
extern "C" [[gnu::visibility("hidden")]] void switch_stack(void** save, void* resume);
asm(R"(
    .pushsection .text
    .globl switch_stack
    .hidden switch_stack
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace emulator {

Running running;

namespace {

constexpr int SAVED_REGISTERS = 6;

enum class State { Ready, AtWarpWait, AtBarrier, Done };

struct Fibre {
    void* stack_pointer;
    State state;
    Site site;
    void (*finish)();
};

Fibre fibres[MAX_THREADS];
void* scheduler;
// The threads of the running warp that have yet to take this turn.
const u32 *next_in_turn, *end_of_turn;

// Lanes hand over to each other directly, so that return addresses stay predictable.
void hand_over(void** save) {
    if (next_in_turn == end_of_turn) return switch_stack(save, scheduler);
    running.thread = *next_in_turn++;
    switch_stack(save, fibres[running.thread].stack_pointer);
}

void suspend(State state, Site site, void (*finish)()) {
    Fibre& fibre = fibres[running.thread];
    fibre.state = state;
    fibre.site = site;
    fibre.finish = finish;
    hand_over(&fibre.stack_pointer);
}

void thread_main() {
    running.launch->function->kernel.call(running.launch->argument.data());
    forget_copies();
    suspend(State::Done, Site("the kernel's end", 0), nullptr);
}

void start_fibre(u32 thread) {
    // Staggering the stacks keeps their tops out of one cache set.
    auto top = reinterpret_cast<void**>(running.stacks + (thread + 1) * STACK_BYTES - thread % 64 * 320);
    running.early[thread] = running.launch->overlaps;
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(thread_main);
    fibres[thread] = {top - 2 - SAVED_REGISTERS, State::Ready, {}, nullptr};
}

void expect_same_place(const Fibre& one, const Fibre& other, const char* who) {
    if (one.state == other.state && one.site.line == other.site.line && one.finish == other.finish) return;
    running.instruction = nullptr;
    fault("divergence: some threads of a %s wait at %s:%d and others at %s:%d", who, one.site.file, one.site.line,
          other.site.file, other.site.line);
}

// Runs a warp until each of its lanes is done or at a barrier.
void run_warp(u32 warp) {
    std::vector<u32> turn;
    for (u32 lane : visiting_order(WARP)) {
        if (fibres[warp * WARP + lane].state == State::Ready) turn.push_back(warp * WARP + lane);
    }
    Fibre* const lanes = fibres + warp * WARP;
    while (!turn.empty()) {
        running.warp_time = ++running.clock;
        next_in_turn = turn.data();
        end_of_turn = next_in_turn + turn.size();
        hand_over(&scheduler);
        count_plain_loads();
        const Fibre* waiting =
            std::find_if(lanes, lanes + WARP, [](const Fibre& lane) { return lane.state == State::AtWarpWait; });
        if (waiting == lanes + WARP) return;
        for (int lane = 0; lane < WARP; lane++) expect_same_place(*waiting, lanes[lane], "warp");
        running.warp_time = ++running.clock;
        waiting->finish();
    }
}

// Whether any thread was waiting.
bool open_barrier(u32 threads) {
    Fibre first{};
    for (Fibre* fibre = fibres; fibre < fibres + threads; fibre++) {
        if (fibre->state != State::AtBarrier) continue;
        if (first.state != State::AtBarrier) first = *fibre;
        expect_same_place(first, *fibre, "block");
        fibre->state = State::Ready;
    }
    return first.state == State::AtBarrier;
}

void run_block(const Launch& launch) {
    running.block_time = ++running.clock;
    std::memset(running.shared, 0xff, launch.shared_bytes);  // NaN in f32 and in bf16
    for (u32 thread = 0; thread < launch.block.x; thread++) start_fibre(thread);
    do {
        running.barrier_time = ++running.clock;
        for (u32 warp : visiting_order(launch.block.x / WARP)) run_warp(warp);
    } while (open_barrier(launch.block.x));
    count_block_end();
}

}  // namespace

void run_grid(const Launch& launch) {
    if (!running.stacks) {
        running.stacks = static_cast<char*>(
            mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    }
    // Exactly the size asked for, so that AddressSanitizer guards both ends.
    if (running.stacks == MAP_FAILED ||
        posix_memalign(reinterpret_cast<void**>(&running.shared), SHARED_START, launch.shared_bytes)) {
        fault("the host is out of memory");
    }
    running.launch = &launch;
    running.launch_time = ++running.clock;
    const Dim grid = launch.grid;
    for (u32 index : visiting_order(grid.x * grid.y * grid.z)) {
        running.block = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
        run_block(launch);
    }
    running.launch = nullptr;
    std::free(running.shared);
}

void warp_wait(void (*finish)(), Site site) { suspend(State::AtWarpWait, site, finish); }
void block_barrier(Site site) { suspend(State::AtBarrier, site, nullptr); }

void await_previous_kernel() { running.early[running.thread] = false; }

u32 thread_index() { return running.thread; }
Dim block_index() { return running.block; }
Dim grid_size() { return running.launch->grid; }
char* shared_memory() { return running.shared; }
u32 shared_address(const void* pointer) { return static_cast<const char*>(pointer) - running.shared + SHARED_START; }

std::string source_line(const void* instruction) {
    Dl_info library;
    if (!dladdr(instruction, &library)) return "an unknown line";
    char offset[32];
    std::snprintf(offset, sizeof offset, "%#tx",
                  static_cast<const char*>(instruction) - 1 - static_cast<const char*>(library.dli_fbase));
    // The kernel's path goes through the environment so that the shell never parses it.
    setenv("KERNEL_LIBRARY", library.dli_fname, 1);
    FILE* lines = popen((std::string("addr2line -i -s -e \"$KERNEL_LIBRARY\" ") + offset).c_str(), "r");
    std::string chain;
    for (char line[256]; lines && std::fgets(line, sizeof line, lines);) {
        chain += (chain.empty() ? "" : " < ") + std::string(line, std::strcspn(line, " \n"));
    }
    if (lines) pclose(lines);
    return chain;
}

void fault(const char* format, ...) {
    std::va_list arguments;
    va_start(arguments, format);
    std::fputs("emulator: ", stderr);
    std::vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (running.launch) {
        const Dim block = running.block;
        std::fprintf(stderr, "\n  in %s, block (%u, %u, %u), thread %u", running.launch->function->name.c_str(),
                     block.x, block.y, block.z, running.thread);
        if (running.instruction) std::fprintf(stderr, "\n  at %s", source_line(running.instruction).c_str());
    }
    std::fputc('\n', stderr);
    std::_Exit(70);
}

}  // namespace emulator
