// Instructions that a whole warp executes together. Each lane leaves its operands, the warp waits,
// one function does the work, and each lane takes its share. The fragment layouts are those of the
// PTX manual, where lane `4g + t` is thread `t` of group `g`.
#include <cstring>

#include "access.h"
#include "banks.h"

namespace emulator {
namespace {

u32 offered[WARP], exchanged[WARP];

struct {
    u32 addresses[WARP];
    const void* instruction;
    unsigned short rows[WARP][8];
} matrices;

void read_rows() {
    const u32 first_thread = running.thread - lane();
    running.instruction = matrices.instruction;
    for (int row = 0; row < WARP; row++) {
        running.thread = first_thread + row;
        if (matrices.addresses[row] % 16) fault("misaligned ldmatrix at shared address %u", matrices.addresses[row]);
        const char* source = shared_pointer(matrices.addresses[row]);
        check_shared(source, 16, Access::Read);
        std::memcpy(matrices.rows[row], source, 16);
    }
    count_matrix_load(matrices.addresses, matrices.instruction);
}

using Words = u32 __attribute__((vector_size(32)));
using Floats = float __attribute__((vector_size(32)));

// A word holds two bf16 values that are neighbours along k.
struct {
    Words a[16];  // [m][k / 2]
    Words b[8];   // [k / 2][n]
    Floats sums[16];
} product;

void multiply() {
    Floats a_even[16], a_odd[16], b_even[8], b_odd[8];
    for (int m = 0; m < 16; m++) {
        a_even[m] = Floats(product.a[m] << 16);
        a_odd[m] = Floats(product.a[m] & 0xffff0000);
    }
    for (int pair = 0; pair < 8; pair++) {
        b_even[pair] = Floats(product.b[pair] << 16);
        b_odd[pair] = Floats(product.b[pair] & 0xffff0000);
    }
    for (int m = 0; m < 16; m++) {
        Floats even = {}, odd = {};
#pragma GCC unroll 8
        for (int pair = 0; pair < 8; pair++) {
            even += a_even[m][pair] * b_even[pair];
            odd += a_odd[m][pair] * b_odd[pair];
        }
        product.sums[m] = settings.faulty ? even - odd : even + odd;
    }
    count_product();
}

}  // namespace

u32 warp_exchange(u32 value, u32 from, Site site) {
    offered[lane()] = value;
    warp_wait([] { std::memcpy(exchanged, offered, sizeof offered); }, site);
    return exchanged[from % WARP];
}

u32 warp_ballot(bool vote, Site site) {
    warp_exchange(u32(vote) << lane(), 0, site);
    return std::reduce(exchanged, exchanged + WARP);
}

void load_matrices(u32* out, bool transposed, u32 address, Site site) {
    const int group = lane() / 4, thread = lane() % 4;
    matrices.addresses[lane()] = address;
    matrices.instruction = __builtin_return_address(0);
    warp_wait(read_rows, site);
    for (int matrix = 0; matrix < 4; matrix++) {
        auto* rows = matrices.rows + matrix * 8;
        out[matrix] = transposed ? rows[2 * thread][group] | u32(rows[2 * thread + 1][group]) << 16
                                 : rows[group][2 * thread] | u32(rows[group][2 * thread + 1]) << 16;
    }
}

void multiply_accumulate(float* c, const u32* a, u32 b0, u32 b1, Site site) {
    const int group = lane() / 4, thread = lane() % 4;
    product.a[group][thread] = a[0];
    product.a[group + 8][thread] = a[1];
    product.a[group][thread + 4] = a[2];
    product.a[group + 8][thread + 4] = a[3];
    product.b[thread][group] = b0;
    product.b[thread + 4][group] = b1;
    warp_wait(multiply, site);
    for (int i = 0; i < 4; i++) c[i] += product.sums[group + i / 2 * 8][2 * thread + i % 2];
}

}  // namespace emulator
