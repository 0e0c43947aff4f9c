//! `cargo xtask`: every `scalelab` command through the same code, plus developer chores.

mod corpus;
mod cuda_check;
mod emulator;
mod gpu_check;
mod on_gpu;
mod process;
mod race;

use std::process::ExitCode;

use clap::Parser;

/// Every scalelab command, plus developer chores
#[derive(Debug, Parser)]
#[command(name = "xtask", bin_name = "cargo xtask", version)]
#[expect(clippy::large_enum_variant, reason = "there is one value, for one run")]
enum Task {
    #[command(flatten)]
    Scalelab(scalelab::Command),
    CudaCheck(cuda_check::Args),
    GpuCheck(gpu_check::Args),
    Race(race::Args),
    Emulate(emulator::Args),
    Conformance(on_gpu::conformance::Args),
    #[command(hide = true)]
    TrainLadder(on_gpu::ladder::Args),
}

fn main() -> ExitCode {
    // SAFETY: no other thread has started.
    unsafe { scalelab_cuda::Gpu::widen_queues() };
    scalelab::exit_code(match Task::parse() {
        Task::Scalelab(command) => command.run(),
        Task::CudaCheck(args) => args.run(),
        Task::GpuCheck(args) => args.run(),
        Task::Race(args) => args.run(),
        Task::Emulate(args) => args.run(),
        Task::Conformance(args) => args.run(),
        Task::TrainLadder(args) => args.run(),
    })
}
