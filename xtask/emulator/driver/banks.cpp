#include "banks.h"

namespace emulator {
namespace {

constexpr u32 BANKS = 32, WORD = 4;

struct Tally {
    u64 loads, conflicts;
    const void* first_conflict;
};

// Each warp's ordinary loads since its last product, and whether it has had one.
Tally tallies[MAX_THREADS / WARP];
bool multiplied[MAX_THREADS / WARP];

// The loads of one instruction since the warp last waited. Each lane's n-th belong together.
struct PlainLoads {
    const void* instruction;
    u32 bytes;
    std::vector<u32> addresses[WARP];
};

std::vector<PlainLoads> plain_loads;
std::size_t instructions_noted;

u32 conflicts_among(const u32* addresses, u32 lanes, u32 bytes) {
    // An aligned access covers a fixed group of banks, so its first word stands for it.
    u32 words[WARP], distinct = 0, depth[BANKS] = {}, deepest = 1;
    for (u32 lane = 0; lane < lanes; lane++) {
        const u32 word = addresses[lane] / std::max(bytes, WORD) * std::max(bytes / WORD, 1u);
        if (!addresses[lane] || std::find(words, words + distinct, word) != words + distinct) continue;
        words[distinct++] = word;
        deepest = std::max(deepest, ++depth[word % BANKS]);
    }
    return deepest - 1;
}

// An address of zero marks a lane that takes no part.
void count_load(Tally& tally, const u32 (&addresses)[WARP], u32 bytes, const void* instruction) {
    bytes = std::min(bytes, 16u);
    const u32 lanes_a_turn = BANKS * WORD / std::max(bytes, WORD);
    for (u32 first = 0; first + lanes_a_turn <= WARP; first += lanes_a_turn) {
        tally.conflicts += conflicts_among(addresses + first, lanes_a_turn, bytes);
    }
    tally.loads++;
    if (tally.conflicts && !tally.first_conflict) tally.first_conflict = instruction;
}

void record_in_main_loop(const Tally& tally) {
    Counts& counts = *running.launch->function->counts;
    counts.main_loop_conflicts += tally.conflicts;
    counts.main_loop_loads += tally.loads;
    if (tally.conflicts && counts.first_conflict.empty()) counts.first_conflict = source_line(tally.first_conflict);
}

}  // namespace

void count_matrix_load(const u32 (&addresses)[WARP], const void* instruction) {
    Tally tally{};
    count_load(tally, addresses, 16, instruction);
    record_in_main_loop(tally);
}

void note_plain_load(u32 address, u32 bytes) {
    std::size_t index = 0;
    while (index < instructions_noted && plain_loads[index].instruction != running.instruction) index++;
    if (index == instructions_noted) {
        if (instructions_noted++ == plain_loads.size()) plain_loads.emplace_back();
        plain_loads[index].instruction = running.instruction;
        plain_loads[index].bytes = bytes;
    }
    plain_loads[index].addresses[lane()].push_back(address);
}

void count_plain_loads() {
    for (; instructions_noted; instructions_noted--) {
        PlainLoads& loads = plain_loads[instructions_noted - 1];
        std::size_t rounds = 0;
        for (auto& of_lane : loads.addresses) rounds = std::max(rounds, of_lane.size());
        for (std::size_t round = 0; round < rounds; round++) {
            u32 addresses[WARP];
            for (int lane = 0; lane < WARP; lane++) {
                addresses[lane] = round < loads.addresses[lane].size() ? loads.addresses[lane][round] : 0;
            }
            count_load(tallies[running.thread / WARP], addresses, loads.bytes, loads.instruction);
        }
        for (auto& of_lane : loads.addresses) of_lane.clear();
    }
}

void count_product() {
    const u32 warp = running.thread / WARP;
    if (multiplied[warp]) record_in_main_loop(tallies[warp]);
    tallies[warp] = {};
    multiplied[warp] = true;
}

void count_block_end() {
    std::ranges::fill(multiplied, false);
}

}  // namespace emulator
