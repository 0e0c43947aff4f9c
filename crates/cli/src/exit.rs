//! Exit statuses: 0 done, 1 failed, 2 bad usage or input.

use std::{error::Error, fmt, io, process::ExitCode};

/// An error that the user mends by changing an argument or a file.
#[derive(Debug)]
struct BadInput(anyhow::Error);

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl Error for BadInput {}

/// Marks an error as the user's to mend, which makes the exit status 2.
pub(crate) fn bad_input(error: impl Into<anyhow::Error>) -> anyhow::Error {
    BadInput(error.into()).into()
}

/// Prints a command's error, if any, and gives its exit status.
pub fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    let reader_left =
        error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
    if reader_left {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
}
