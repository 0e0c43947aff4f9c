//! What the caller chooses about a fit.

use crate::{FitError, Law};

/// What the caller chooses about a fit.
#[derive(Debug, Clone, PartialEq)]
pub struct Options {
    /// A law to fit as its paper does. `None` takes the method that forecasts best.
    pub law: Option<Law>,
    /// Bootstrap resamples, 20 to 100,000. Forecasts use at most 200.
    pub resamples: usize,
    /// Seeds the resampling. The fitted constants do not depend on it.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { law: None, resamples: 1000, seed: 0 }
    }
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), FitError> {
        match self.resamples {
            20..=100_000 => Ok(()),
            other => {
                Err(FitError::BadRequest(format!("resamples must be between 20 and 100000, not {other}")))
            }
        }
    }
}
