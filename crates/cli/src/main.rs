//! The `scalelab` binary.

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread has started.
    unsafe { scalelab_cuda::Gpu::widen_queues() };
    scalelab::main()
}
