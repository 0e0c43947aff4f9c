//! Why a fit or a forecast could not be made.

use crate::Law;

/// Why a fit or a forecast could not be made. Every one is a fault of the input.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum FitError {
    /// A number is missing, not positive, or outside the range that the crate works in.
    #[error("{what} is {value:e}, but must be between 1e-30 and 1e40")]
    OutOfRange {
        /// Which number, and of which run.
        what: String,
        /// The number.
        value: f64,
    },
    /// The table lacks what the law needs.
    #[error("cannot fit the {law} law: {reason}")]
    CannotFit {
        /// The law.
        law: Law,
        /// What is lacking.
        reason: String,
    },
    /// A law or a published source that does not exist.
    #[error("there is no {kind} called `{name}`; choose from {known}")]
    UnknownName {
        /// `law` or `published source`.
        kind: &'static str,
        /// The name as it was given.
        name: String,
        /// The names that exist.
        known: String,
    },
    /// The question cannot be put to this law, or has no answer.
    #[error("{0}")]
    BadRequest(String),
    /// A saved fit that is damaged, or that a later release wrote.
    #[error("cannot read the saved fit: {0}")]
    BadSavedFit(String),
}
