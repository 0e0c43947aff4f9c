// Counts bank conflicts in shared-memory loads. Shared memory has 32 banks of four bytes and
// serves 128 bytes a turn; a conflict is a further turn, for another word of the same bank.
#pragma once

#include "threads.h"

namespace emulator {

// One `ldmatrix` by the running warp.
void count_matrix_load(const u32 (&addresses)[WARP], const void* instruction);

// Lanes run one at a time, so their ordinary loads are noted, then matched up when the warp waits.
void note_plain_load(u32 address, u32 bytes);
void count_plain_loads();

// The running warp uses the tensor cores.
void count_product();
void count_block_end();

}  // namespace emulator
