//! Run tables to scaling laws, intervals and allocations.

mod api;
mod error;
mod laws;
mod options;
mod run;
pub mod table;

pub use api::*;
pub use error::FitError;
pub use laws::Law;
pub use options::Options;
pub use run::{Point, Run};
