//! SIMD kernels and threads that train transformers on a CPU.
