// Conversions, and approximate functions that are about as wrong as a GPU's may be.
#include <bit>
#include <cfloat>
#include <cmath>

#include "../include/runtime.h"

namespace emulator {

u32 to_bf16(float value) {
    const u32 bits = std::bit_cast<u32>(value);
    return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

u32 to_f16(float value) { return std::bit_cast<unsigned short>(_Float16(value)); }
float from_f16(unsigned short bits) { return std::bit_cast<_Float16>(bits); }

float approximate_exp2(float x) {
    const float power = std::exp2(x);
    return power < FLT_MIN ? 0 : power;
}

// f16 has 11 significant bits, as the instruction's result does.
float approximate_tanh(float x) { return _Float16(std::tanh(x)); }

}  // namespace emulator
