//! What can go wrong in a back end.

/// A back end's failure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller passed something that breaks an operation's contract.
    #[error("{operation}: expected {expected}, got {got}")]
    Mismatch {
        /// The operation or method.
        operation: &'static str,
        /// What the contract asks for.
        expected: String,
        /// What was passed.
        got: String,
    },
    /// The job does not fit in the device's memory.
    #[error(
        "this needs {:.2} GB of memory, but {device} has {:.2} GB free",
        *needed as f64 / 1e9,
        *available as f64 / 1e9
    )]
    OutOfMemory {
        /// The device's name.
        device: String,
        /// Bytes that the job needs.
        needed: u64,
        /// Bytes that are free.
        available: u64,
    },
    /// The device cannot do what was asked; the text says what it can do.
    #[error("{0}")]
    Unsupported(String),
    /// The device, its driver or its compiler failed.
    #[error("{0}")]
    Device(String),
}

/// The result of a back-end call.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Fails unless `operation` was given the `expected` number of `what`.
    pub fn expect_count(operation: &'static str, what: &str, expected: usize, got: usize) -> Result<()> {
        if expected == got {
            return Ok(());
        }
        Err(Error::Mismatch { operation, expected: format!("{expected} {what}"), got: got.to_string() })
    }
}
