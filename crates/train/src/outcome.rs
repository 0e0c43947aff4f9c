//! What a run gives for each token budget.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Whether a model's loss may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It trained to the end and learned.
    Ok,
    /// Its loss blew up, or ended no better than it began.
    Diverged,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Diverged => "diverged",
        })
    }
}

/// A point of a learning curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    /// Tokens trained on so far.
    pub tokens: u64,
    /// The loss, in nats a token. It is always finite.
    pub loss: f32,
}

/// One finished model. Only `seconds` differs between two runs on one kind of device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The token budget, as it was asked for.
    pub budget: u64,
    /// Whether the loss may be used.
    pub status: Status,
    /// Why it counts as diverged, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub divergence: Option<String>,
    /// The held-out loss in nats a token; `None` if it diverged.
    pub loss: Option<f64>,
    /// The same in bits for each byte of text; `None` if it diverged.
    pub bits_per_byte: Option<f64>,
    /// The budget in whole batches. A diverged model may have stopped short of it.
    pub tokens: u64,
    /// How many of those tokens are not repeats.
    pub unique_tokens: u64,
    /// The budget in optimiser steps.
    pub steps: u64,
    /// What this model alone would take: its part of the trunk, its branch and its evaluation.
    pub seconds: f64,
    /// The mean training loss since the point before, at 11 to 16 points each time the tokens double.
    pub train_curve: Vec<CurvePoint>,
    /// The loss on up to 128 held-out windows: at the start, each time the steps double, and at the end.
    pub validation_curve: Vec<CurvePoint>,
}
