//! Fits, forecasts and recommendations as text for a terminal.

mod advice;
mod fit;
pub(crate) mod layout;
pub(crate) mod numbers;

pub(crate) use self::{
    advice::{predictions, recommendation},
    fit::{analysis, model, origin},
};

/// Prints each warning on stderr. Call it after printing the result, so that they are what stays in view.
pub(crate) fn print_warnings(warnings: &[String]) {
    for warning in warnings {
        eprintln!("warning: {}", layout::printable(warning));
    }
}
