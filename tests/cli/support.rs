//! Runs the command, and finds the programs and data that some tests need.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

/// The `scalelab` binary, with its caches kept out of the user's home.
pub fn scalelab() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scalelab"));
    command.env("SCALELAB_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    command
}

/// Runs a command that must succeed, and gives what it printed on stdout.
#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a command with `--json`, and gives its result.
#[track_caller]
pub fn json(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

/// Runs a command that must be refused as bad input, and gives its message.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(2), "{command:?} said:\n{message}");
    message
}

/// A path in the folder of outside data beside the checkout, or `None` if the test is skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let full = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path);
    or_skip(full.exists().then_some(full), &format!("../shared/{path}"))
}

/// A Python with PyTorch and transformers, or `None` if the test is skipped.
pub fn python() -> Option<Command> {
    or_skip(env::var_os("SCALELAB_PYTHON").map(Command::new), "SCALELAB_PYTHON")
}

/// That Python on a script in `tests/pytorch`, or `None` if the test is skipped.
pub fn python_script(name: &str) -> Option<Command> {
    let mut command = python()?;
    command.arg("-B").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pytorch").join(name));
    Some(command)
}

/// Says that the test is skipped if `found` is `None`; where everything must be present, fails.
#[expect(clippy::explicit_write, reason = "the test harness captures `eprintln!`")]
pub fn or_skip<T>(found: Option<T>, what: &str) -> Option<T> {
    use std::io::Write;
    if found.is_none() {
        assert!(env::var_os("SCALELAB_REQUIRE_ALL").is_none(), "{what} is missing");
        // The test harness hides `eprintln!` when a test passes.
        let test = std::thread::current();
        writeln!(std::io::stderr(), "skipped {}: it needs {what}", test.name().unwrap_or("a test")).unwrap();
    }
    found
}
