// All inline PTX and every compiler intrinsic, each wrapped once. Kernels use nothing else beyond
// threadIdx, blockIdx, gridDim, __syncthreads and C's float functions, so replacing this file is
// enough to run them on a CPU. Shared memory is addressed by the 32-bit values that `saddr` gives.
#pragma once

typedef unsigned short bf16;
typedef unsigned u32;
typedef unsigned long long u64;

#define DEV __device__ __forceinline__

// Opens the one kernel of a file. Its argument is `args`, whose size the host states as ARGS_BYTES.
// Registers are budgeted so that `blocks` blocks fit on a multiprocessor.
#define KERNEL(name, threads, blocks, Args)                                                  \
  static_assert(sizeof(Args) == ARGS_BYTES, "the host lays this argument out differently"); \
  extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Args args)

// The block's dynamic shared memory, aligned to 1,024 bytes. There is no static shared memory.
DEV char* smem() {
  extern __shared__ __align__(1024) char shared_memory[];
  return shared_memory;
}
DEV u32 saddr(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// From sm_90 on, a kernel starts while the one before it still runs. Every kernel calls this before
// it touches memory that kernels write; the call also lets the next kernel start.
DEV void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// ---- Numbers ----

DEV float as_float(u32 bits) { return __uint_as_float(bits); }
DEV int count_ones(u32 bits) { return __popc(bits); }

// Two floats rounded to nearest even, `low` in the low half.
DEV u32 pack_bf16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
DEV u32 pack_f16(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
DEV float f16_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// One instruction each. The relative error is 2^-22 for exp2 and 2^-11 for tanh.
DEV float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEV float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// ---- Warps: all 32 lanes take part in each call ----

DEV void sync_warp() { __syncwarp(); }
DEV float shfl_xor(float value, int mask) { return __shfl_xor_sync(~0u, value, mask); }
DEV u32 ballot(bool vote) { return __ballot_sync(~0u, vote); }

// ---- Asynchronous copies to shared memory ----

// Starts a copy of 16 aligned bytes. Unless `valid`, it writes zeros and reads nothing.
DEV void cp16(u32 to, const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0)
               : "memory");
}
// Closes a group of this thread's copies.
DEV void cp_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits until at most PENDING of this thread's groups are unfinished.
template <int PENDING>
DEV void cp_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// ---- Tensor cores ----

// Loads four 8x8 matrices. Lane l names row l % 8 of matrix l / 8, and receives from each matrix
// the pair at row l / 4, column 2 (l % 4).
DEV void ldsm4(u32 (&r)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(row)
               : "memory");
}
// The same, with each matrix transposed.
DEV void ldsm4t(u32 (&r)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(row)
               : "memory");
}
// c[16x8] += a[16x16] b[16x8]. Lane l holds c at rows l / 4 and l / 4 + 8, columns 2 (l % 4) and the next.
DEV void mma(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// Everything below exists on sm_90a alone.

DEV float shfl(float value, int lane) { return __shfl_sync(~0u, value, lane); }

// The warp's index, in a form that the compiler knows to be the same in every lane.
DEV u32 uniform_warp() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// The inverse of `ldsm4`.
DEV void stsm4(u32 row, const u32 (&r)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(r[0]),
               "r"(r[1]), "r"(r[2]), "r"(r[3])
               : "memory");
}

// Shows this thread's writes to shared memory to the copy engine and to wgmma.
DEV void proxy_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Moves registers between the warpgroups of a block.
template <int REGISTERS>
DEV void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}
template <int REGISTERS>
DEV void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// ---- Clusters and their barriers ----

DEV void sync_cluster() {
  asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
}
DEV void barrier_init(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}
// Arrives, and makes the phase wait for `bytes` from the copy engine too.
DEV void barrier_expect(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}
// Arrives at the barrier that has this address in block `rank` of the cluster.
DEV void barrier_arrive(u32 barrier, int rank) {
  asm volatile(
      "{ .reg .b32 remote;\n mapa.shared::cluster.u32 remote, %0, %1;\n"
      "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
      "r"(rank)
      : "memory");
}
// Waits for the end of the phase with this parity.
DEV void barrier_wait(u32 barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred done;\n again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// ---- The tensor copy engine. `map` describes a matrix and the box that one copy moves. ----

// Copies the box at (row, column), with zeros for what lies outside the matrix, and tells `barrier`.
DEV void tma_load(u32 to, const void* map, int row, int column, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::
          "r"(to), "l"(map), "r"(column), "r"(row), "r"(barrier)
      : "memory");
}
// The same, into every block of the cluster whose bit is set in `ranks`.
DEV void tma_multicast(u32 to, const void* map, int row, int column, u32 barrier, unsigned short ranks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
      "l"(map), "r"(column), "r"(row), "r"(barrier), "h"(ranks)
      : "memory");
}
// Stores the part of a box that lies inside the matrix.
DEV void tma_store(const void* map, int row, int column, u32 from) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
      "cp.async.bulk.commit_group;" ::"l"(map),
      "r"(column), "r"(row), "r"(from)
      : "memory");
}
// Waits until at most PENDING of this thread's stores have yet to read their source.
template <int PENDING>
DEV void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// ---- Warpgroup products: four warps form 64 rows, each laid out as by `mma` ----

DEV void wg_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEV void wg_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING>
DEV void wg_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}
// Keeps the compiler from moving other uses of these sums in among the products.
template <int GROUPS>
DEV void fence_sums(float (&d)[GROUPS][4]) {
#pragma unroll
  for (int i = 0; i < 4 * GROUPS; i++) asm volatile("" : "+f"(d[i / 4][i % 4])::"memory");
}

// Names an operand that lies in panels of 64 columns with the 128-byte swizzle, `panel_bytes` apart.
DEV u64 wg_operand(u32 address, u32 panel_bytes) {
  return (address & 0x3ffff) >> 4 | (u64)(panel_bytes >> 4) << 16 | (u64)(1024 >> 4) << 32 | 1ull << 62;
}

#define SUMS_8(j) "+f"(d[j][0]), "+f"(d[j][1]), "+f"(d[j][2]), "+f"(d[j][3])
#define SUMS_32(j) SUMS_8(j), SUMS_8(j + 1), SUMS_8(j + 2), SUMS_8(j + 3)
#define SUMS_64(j) SUMS_32(j), SUMS_32(j + 4)
#define SLOTS_10(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define SLOTS_30 SLOTS_10() SLOTS_10(1) SLOTS_10(2)
#define SLOTS_60 SLOTS_30 SLOTS_10(3) SLOTS_10(4) SLOTS_10(5)
#define SLOTS_90 SLOTS_60 SLOTS_10(6) SLOTS_10(7) SLOTS_10(8)
#define SLOTS_120 SLOTS_90 SLOTS_10(9) SLOTS_10(10) SLOTS_10(11)
#define WGMMA(n, keep, operands) \
  "{ .reg .pred p;\n setp.ne.b32 p, " keep ", 0;\n" \
  "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 " operands "; }"

// d[64 x 8 GROUPS] = a[64x16] b + (keep ? d : 0), both from shared memory. An operand's rows run
// along the sum unless it is marked as TURNED.
template <int A_TURNED, int B_TURNED, int GROUPS>
DEV void wgmma(float (&d)[GROUPS][4], u64 a, u64 b, int keep) {
  if constexpr (GROUPS == 8) {
    asm volatile(WGMMA(64, "%34", "{" SLOTS_30 "%30,%31}, %32, %33, p, 1, 1, %35, %36")
                 : SUMS_64(0)
                 : "l"(a), "l"(b), "r"(keep), "n"(A_TURNED), "n"(B_TURNED));
  } else if constexpr (GROUPS == 16) {
    asm volatile(WGMMA(128, "%66", "{" SLOTS_60 "%60,%61,%62,%63}, %64, %65, p, 1, 1, %67, %68")
                 : SUMS_64(0), SUMS_64(8)
                 : "l"(a), "l"(b), "r"(keep), "n"(A_TURNED), "n"(B_TURNED));
  } else if constexpr (GROUPS == 24) {
    asm volatile(WGMMA(192, "%98", "{" SLOTS_90 "%90,%91,%92,%93,%94,%95}, %96, %97, p, 1, 1, %99, %100")
                 : SUMS_64(0), SUMS_64(8), SUMS_64(16)
                 : "l"(a), "l"(b), "r"(keep), "n"(A_TURNED), "n"(B_TURNED));
  } else {
    static_assert(GROUPS == 32, "tiles are 64, 128, 192 or 256 wide");
    asm volatile(WGMMA(256, "%130",
                       "{" SLOTS_120 "%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129, p, 1, 1, %131, %132")
                 : SUMS_64(0), SUMS_64(8), SUMS_64(16), SUMS_64(24)
                 : "l"(a), "l"(b), "r"(keep), "n"(A_TURNED), "n"(B_TURNED));
  }
}

// The same with `a` in registers, as for `mma`. Make `a` afresh for each product: NVRTC 13.0 can
// overwrite such an operand while a loop still needs it.
template <int B_TURNED, int GROUPS>
DEV void wgmma(float (&d)[GROUPS][4], const u32 (&a)[4], u64 b, int keep) {
  if constexpr (GROUPS == 8) {
    asm volatile(WGMMA(64, "%37", "{" SLOTS_30 "%30,%31}, {%32,%33,%34,%35}, %36, p, 1, 1, %38")
                 : SUMS_64(0)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(keep), "n"(B_TURNED));
  } else {
    static_assert(GROUPS == 16, "tiles are 64 or 128 wide");
    asm volatile(WGMMA(128, "%69", "{" SLOTS_60 "%60,%61,%62,%63}, {%64,%65,%66,%67}, %68, p, 1, 1, %70")
                 : SUMS_64(0), SUMS_64(8)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(keep), "n"(B_TURNED));
  }
}
#endif
