// What the stand-in NVRTC hands to the stand-in driver in place of machine code.
#pragma once

namespace emulator {

struct Image {
    char magic[16] = "emulated cubin";
    // The kernel, compiled by g++ as a shared library.
    char library[4096] = {};
    // Its -D options, which tell variants apart in messages.
    char options[1024] = {};
};

}  // namespace emulator
