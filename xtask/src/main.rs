//! `cargo xtask`: every `scalelab` command through the same code, plus developer chores.

fn main() -> std::process::ExitCode {
    scalelab::main()
}
