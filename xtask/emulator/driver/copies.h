// `cp.async` at its worst: a copy's destination is off limits from the moment that it is issued,
// and its bytes arrive only when its thread waits for them.
#pragma once

namespace emulator {

// Drops the copies that the running thread never waited for.
void forget_copies();

}  // namespace emulator
