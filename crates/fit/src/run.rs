//! One finished training run, the row of every table.

use serde::{Deserialize, Serialize};

/// One finished run. Every number must be finite and positive.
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
}
