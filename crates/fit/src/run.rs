//! One finished training run, the row of every table.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::FitError;

/// One finished run. Every number must lie between 1e-30 and 1e40.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Parameters, N.
    pub params: f64,
    /// Tokens seen, D, repeats included.
    pub tokens: f64,
    /// Training FLOPs as the table gives them, or 6ND.
    pub flops: f64,
    /// The final loss.
    pub loss: f64,
    /// The size of the data set, where tokens may have been repeated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique_tokens: Option<f64>,
    /// Optimiser steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<f64>,
    /// Tokens in a batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<f64>,
    /// The peak learning rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learning_rate: Option<f64>,
    /// Rows with the same group are checkpoints or branches of one run, and are resampled together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The nominal FLOPs of the IsoFLOP slice that the run belongs to. Without it, slices come from `flops`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<f64>,
}

/// One of a run's numbers.
pub(crate) type Quantity = fn(&Run) -> f64;

impl Run {
    /// A run that cost 6ND, with nothing optional known.
    pub fn new(params: f64, tokens: f64, loss: f64) -> Self {
        Self {
            params,
            tokens,
            flops: 6.0 * params * tokens,
            loss,
            unique_tokens: None,
            steps: None,
            batch: None,
            learning_rate: None,
            group: None,
            budget: None,
        }
    }

    /// 6ND, the measure of compute in every law and budget.
    pub(crate) fn compute(&self) -> f64 {
        6.0 * self.params * self.tokens
    }

    /// The distinct tokens that the run saw.
    pub(crate) fn data_set_size(&self) -> f64 {
        self.unique_tokens.map_or(self.tokens, |unique| unique.min(self.tokens))
    }

    /// Passes over the data set, at least 1.
    pub(crate) fn epochs(&self) -> f64 {
        self.tokens / self.data_set_size()
    }

    pub(crate) fn step_count(&self) -> Option<f64> {
        self.steps.or(self.batch.map(|batch| self.tokens / batch))
    }

    pub(crate) fn batch_tokens(&self) -> Option<f64> {
        self.batch.or(self.steps.map(|steps| self.tokens / steps))
    }

    pub(crate) fn same_cell(&self, other: &Self) -> bool {
        self.params == other.params && self.tokens == other.tokens
    }

    fn numbers(&self) -> [(&'static str, Option<f64>); 9] {
        [
            ("params", Some(self.params)),
            ("tokens", Some(self.tokens)),
            ("loss", Some(self.loss)),
            ("flops", Some(self.flops)),
            ("unique tokens", self.unique_tokens),
            ("steps", self.steps),
            ("batch", self.batch),
            ("learning rate", self.learning_rate),
            ("budget", self.budget),
        ]
    }

    /// Checks every number. `place` names the run in the error.
    pub(crate) fn check(&self, place: impl Fn() -> String) -> Result<(), FitError> {
        let check = |(name, value): (_, Option<f64>)| {
            value.map_or(Ok(()), |value| check_range(value, || format!("{name} of {}", place())))
        };
        self.numbers().into_iter().try_for_each(check)
    }

    fn order(&self, other: &Self) -> Ordering {
        let by_numbers = || self.numbers().partial_cmp(&other.numbers()).unwrap_or(Ordering::Equal);
        (self.params.total_cmp(&other.params))
            .then(self.tokens.total_cmp(&other.tokens))
            .then_with(by_numbers)
            .then_with(|| self.group.cmp(&other.group))
    }
}

pub(crate) fn check_range(value: f64, what: impl FnOnce() -> String) -> Result<(), FitError> {
    match (1e-30..=1e40).contains(&value) {
        true => Ok(()),
        false => Err(FitError::OutOfRange { what: what(), value }),
    }
}

/// The runs, checked, and sorted by size, tokens and loss, so that nothing later depends on the table's order.
pub(crate) fn canonical(runs: &[Run]) -> Result<Vec<&Run>, FitError> {
    runs.iter().enumerate().try_for_each(|(index, run)| run.check(|| format!("run {}", index + 1)))?;
    let mut rows: Vec<&Run> = runs.iter().collect();
    rows.sort_by(|a, b| a.order(b));
    Ok(rows)
}

/// A run that has not been trained: what a law needs to forecast its loss.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Parameters, N.
    pub params: f64,
    /// Tokens seen, D, repeats included.
    pub tokens: f64,
    /// The size of the data set. `None` means that no token is repeated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique_tokens: Option<f64>,
    /// Optimiser steps, which only Kaplan's L(N,S) reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<f64>,
}

impl Point {
    /// A run on fresh tokens.
    pub fn new(params: f64, tokens: f64) -> Self {
        Self { params, tokens, unique_tokens: None, steps: None }
    }

    /// As a run whose loss is not to be read.
    pub(crate) fn as_run(self) -> Run {
        Run {
            unique_tokens: self.unique_tokens,
            steps: self.steps,
            ..Run::new(self.params, self.tokens, 1.0)
        }
    }
}
