//! Scheduling belongs to the device: it cuts a step into passes of a [`Network`], sums their
//! gradients in an order fixed by the shapes, and applies the optimiser.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BatchShape, Error, Gradient, NO_TARGET, Ops, ParamLayout, Result, Weights};

/// The type in which matrix products are formed. Sums and master weights are at least f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// 8 significant bits.
    Bf16,
    /// 24 significant bits.
    F32,
    /// 53 significant bits: the reference only.
    F64,
}

impl Precision {
    /// The largest relative error of rounding to this type.
    pub fn unit_roundoff(self) -> f64 {
        match self {
            Self::Bf16 => 2f64.powi(-8),
            Self::F32 => 2f64.powi(-24),
            Self::F64 => 2f64.powi(-53),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        })
    }
}

/// What a workspace must be able to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Forward passes only, so layers can share their buffers.
    Evaluate,
    /// Forward and backward passes.
    Train,
}

/// The buffers of one pass of a network, and the pass itself.
pub trait Workspace<O: Ops>: Send + 'static {
    /// Stores each token's loss in `batch`. With `gradient`, which needs [`Mode::Train`], dropout is
    /// on and the backward pass adds to it.
    fn run(
        &mut self,
        ops: &mut O,
        weights: &Weights<O>,
        batch: &mut O::Batch,
        gradient: Option<Gradient<'_, O>>,
    ) -> Result<()>;
}

/// A language model written against [`Ops`].
pub trait Network: Clone + Send + Sync + 'static {
    /// Its parameters.
    fn layout(&self) -> &ParamLayout;
    /// The number of token ids.
    fn vocabulary(&self) -> usize;
    /// The summed widths of a workspace's [`Ops::Stream`] buffers and of its [`Ops::Acts`] buffers.
    fn workspace_widths(&self, mode: Mode) -> (usize, usize);
    /// Allocates the buffers for passes of this shape.
    fn workspace<O: Ops>(&self, ops: &mut O, shape: BatchShape, mode: Mode) -> Result<Box<dyn Workspace<O>>>;
}

/// AdamW with clipping, as in PyTorch's `clip_grad_norm_` and `AdamW`. At step `t`, counted from 1:
///
/// ```text
/// g = gradient · min(1, clip / (‖gradient‖ + 1e-6))
/// m = β₁m + (1 − β₁)g        v = β₂v + (1 − β₂)g²
/// p = p·(1 − rate·weight_decay) − rate · (m / (1 − β₁ᵗ)) / (√(v / (1 − β₂ᵗ)) + ε)
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdamW {
    /// The decay of the first moment.
    pub beta1: f64,
    /// The decay of the second moment.
    pub beta2: f64,
    /// Added to the root of the second moment.
    pub epsilon: f64,
    /// Applied to the tensors that [decay](crate::Tensor::decays).
    pub weight_decay: f64,
    /// The largest gradient norm.
    pub clip: f64,
}

impl Default for AdamW {
    fn default() -> Self {
        Self { beta1: 0.9, beta2: 0.99, epsilon: 1e-8, weight_decay: 0.05, clip: 1.0 }
    }
}

impl AdamW {
    /// Added to the gradient's norm before clipping divides by it.
    pub const NORM_GUARD: f64 = 1e-6;

    /// What a gradient of this norm is multiplied by.
    pub fn clip_scale(&self, norm: f64) -> f64 {
        (self.clip / (norm + Self::NORM_GUARD)).min(1.0)
    }

    /// `1 − β₁ᵗ` and `1 − β₂ᵗ` for the step taken after `steps_done` steps.
    pub fn bias_corrections(&self, steps_done: u64) -> (f64, f64) {
        let step = steps_done as f64 + 1.0;
        (1.0 - self.beta1.powf(step), 1.0 - self.beta2.powf(step))
    }
}

/// What a session is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SessionSpec {
    /// The batch of one optimiser step. Evaluation uses its context.
    pub batch: BatchShape,
    /// At most this many sequences go through one pass; gradients accumulate over the passes.
    /// The device may choose fewer.
    pub micro_batch: Option<usize>,
    /// The optimiser, or `None` for a session that only evaluates.
    pub optimizer: Option<AdamW>,
    /// Seeds the dropout masks.
    pub seed: u64,
}

impl SessionSpec {
    /// What the session's workspaces must be able to do.
    pub fn mode(&self) -> Mode {
        if self.optimizer.is_some() { Mode::Train } else { Mode::Evaluate }
    }

    /// Fails if a size is zero.
    pub fn validate(&self) -> Result<()> {
        if self.batch.sequences > 0 && self.batch.context > 0 && self.micro_batch != Some(0) {
            return Ok(());
        }
        Err(Error::Mismatch {
            operation: "open",
            expected: "a batch, context and micro-batch of at least 1".into(),
            got: format!("{:?} with micro-batch {:?}", self.batch, self.micro_batch),
        })
    }

    /// Checks the argument of [`Session::train`] or [`Session::gradient`], and gives the optimiser.
    pub fn check_training(&self, windows: &[u32], steps: usize, vocabulary: usize) -> Result<AdamW> {
        Error::expect_count("train", "token ids", steps * self.batch.ids(), windows.len())?;
        check_ids("train", windows.iter().copied(), vocabulary)?;
        self.optimizer.ok_or_else(|| Error::Unsupported("this session was opened with no optimiser".into()))
    }

    /// Checks the argument of [`Session::evaluate`], and gives the number of windows.
    pub fn check_evaluation(&self, windows: &[u32], vocabulary: usize) -> Result<usize> {
        let window = self.batch.context + 1;
        let count = windows.len().div_ceil(window);
        Error::expect_count("evaluate", "token ids", count * window, windows.len())?;
        check_ids("evaluate", windows.iter().copied().filter(|&id| id != NO_TARGET), vocabulary)?;
        Ok(count)
    }
}

fn check_ids(operation: &'static str, ids: impl Iterator<Item = u32>, vocabulary: usize) -> Result<()> {
    match ids.max() {
        Some(id) if id as usize >= vocabulary => Err(Error::Mismatch {
            operation,
            expected: format!("token ids below {vocabulary}"),
            got: id.to_string(),
        }),
        _ => Ok(()),
    }
}

/// All that training changes, in a form that moves between devices.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// The parameters, laid out by the network's [`ParamLayout`].
    pub params: Vec<f32>,
    /// AdamW's first and second moments. `None` stands for zeros.
    pub moments: Option<[Vec<f32>; 2]>,
    /// Optimiser steps taken so far.
    pub steps_done: u64,
}

impl State {
    /// The state before the first step.
    pub fn fresh(params: Vec<f32>) -> Self {
        Self { params, moments: None, steps_done: 0 }
    }

    /// Fails unless every buffer has the layout's length.
    pub fn check(&self, layout: &ParamLayout) -> Result<()> {
        std::iter::once(&self.params)
            .chain(self.moments.iter().flatten())
            .try_for_each(|buffer| Error::expect_count("load", "values", layout.len(), buffer.len()))
    }
}

/// What one optimiser step saw.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepStats {
    /// The batch's mean loss before the update.
    pub loss: f32,
    /// The gradient's norm before clipping.
    pub grad_norm: f32,
}

/// One model on one device. Its results depend only on its inputs and the kind of device, never on
/// timing, thread count or how the steps are grouped into calls.
pub trait Session: Send {
    /// Replaces the parameters and the optimiser's state. A new session holds zeros.
    fn load(&mut self, state: &State) -> Result<()>;

    /// Copies the parameters and the optimiser's state to the host.
    fn state(&mut self) -> Result<State>;

    /// Takes one step for each learning rate, on `[steps, sequences, context + 1]` ids. Passing many
    /// steps at once lets a GPU run them without waiting for the host.
    fn train(&mut self, windows: &[u32], rates: &[f32]) -> Result<Vec<StepStats>>;

    /// The mean loss of one batch and its gradient, as the next step would see them, with no update.
    fn gradient(&mut self, windows: &[u32]) -> Result<(f32, Vec<f32>)>;

    /// Each token's loss, without dropout, on any number of windows of `context + 1` ids.
    /// Pad a short window with [`NO_TARGET`].
    fn evaluate(&mut self, windows: &[u32]) -> Result<Vec<f32>>;
}

/// Hardware that runs networks.
pub trait Device: Send + Sync {
    /// What it is, for people: "AVX2, 2 threads".
    fn name(&self) -> String;

    /// The type in which it forms products.
    fn precision(&self) -> Precision;

    /// How many sessions, each driven by its own thread, it takes to keep it busy with small models.
    fn sessions_at_once(&self) -> usize;

    /// Bytes of its memory that are free now.
    fn free_memory(&self) -> Result<u64>;

    /// Bytes of its memory that a session would take, found without allocating.
    fn memory_needed(&self, network: &impl Network, spec: &SessionSpec) -> u64;

    /// Allocates a session, or fails with [`Error::OutOfMemory`].
    fn open(&self, network: &impl Network, spec: &SessionSpec) -> Result<Box<dyn Session>>;
}
