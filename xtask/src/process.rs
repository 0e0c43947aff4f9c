//! Where things are, and running other programs.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use anyhow::{Context, Result, ensure};

/// The `xtask` folder of the checkout that this program was built from.
pub fn sources() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A folder of this name in Cargo's target folder.
pub fn in_target(name: &str) -> PathBuf {
    env::var_os("CARGO_TARGET_DIR")
        .map_or_else(|| sources().with_file_name("target"), PathBuf::from)
        .join(name)
}

/// The Python that has PyTorch and NVIDIA's wheels.
pub fn python() -> PathBuf {
    env::var_os("SCALELAB_PYTHON").unwrap_or_else(|| "python3".into()).into()
}

/// Runs a command to its end, whatever its exit status.
pub fn output(command: &mut Command) -> Result<Output> {
    command.output().with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Runs a command that must succeed, and gives its standard output.
pub fn stdout(command: &mut Command) -> Result<String> {
    let done = output(command)?;
    let text = String::from_utf8_lossy(&done.stdout).into_owned();
    let errors = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "{} ended with {}\n{text}{errors}", describe(command), done.status);
    Ok(text)
}

/// Runs a command that must succeed, with its output on the terminal.
pub fn show(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", describe(command)))?;
    ensure!(status.success(), "{} ended with {status}", describe(command));
    Ok(())
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    format!("`{}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}
