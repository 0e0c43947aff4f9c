//! The `scalelab` binary.

fn main() -> std::process::ExitCode {
    scalelab::main()
}
