//! How a step is cut up. It follows from the shapes alone, so the thread count cannot change a result.
//!
//! The batch goes through the model in *passes* of a few sequences. Consecutive passes form a *share*,
//! which has a gradient buffer of its own, so shares run side by side with no waiting. Threads beyond
//! the number of shares work inside the operations.

use std::ops::Range;

use scalelab_ops::{BatchShape, Mode, Network, Role, SessionSpec};

use crate::{
    ops::{head, pack::Packed},
    panels::Tiling,
    simd::Engine,
};

/// The most shares in training.
pub(super) const MOST_SHARES: usize = 32;
/// Summing a share's gradient costs a few percent of this many tokens' work, whatever the model.
const SHARE_TOKENS: usize = 512;
/// The values that the gradient buffers of all shares but the first may hold.
const EXTRA_GRADIENT_VALUES: usize = 12 << 20;
/// The parameters and their two moments.
const STATE_COPIES: usize = 3;
/// A trainer holds the state of a branch point, and a copy of the present one while it saves both.
const HOST_COPIES: usize = 2 * STATE_COPIES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub pass: BatchShape,
    pub passes: usize,
    pub shares: usize,
    /// Sets of activation buffers: no more than can be in use at once.
    pub workers: usize,
}

/// The largest divisor of `count` that is at most `limit`, or 1.
fn largest_divisor(count: usize, limit: usize) -> usize {
    (1..=limit.min(count)).rfind(|&divisor| count.is_multiple_of(divisor)).unwrap_or(1)
}

/// The residual stream's width: every product has it on one side.
fn width(network: &impl Network) -> usize {
    let products = network.layout().tensors().iter().filter(|tensor| tensor.role == Role::Product);
    products.map(|tensor| tensor.matrix.rows.min(tensor.matrix.cols)).max().unwrap_or(1)
}

impl Plan {
    pub fn new(network: &impl Network, spec: &SessionSpec, threads: usize) -> Self {
        let BatchShape { sequences, context } = spec.batch;
        // Small passes stay in cache; a wider model needs longer ones to repay reading its weights.
        let tokens = (width(network).pow(2) / 128).clamp(128, 1024);
        let wanted = (tokens / context).min(sequences / 2).min(spec.micro_batch.unwrap_or(usize::MAX));
        let pass = BatchShape { sequences: largest_divisor(sequences, wanted), context };

        let (passes, values) = (sequences / pass.sequences, network.layout().len().max(1));
        let most_shares = match spec.mode() {
            Mode::Evaluate => passes,
            Mode::Train => {
                let worthwhile = (spec.batch.tokens() / SHARE_TOKENS).clamp(2, MOST_SHARES);
                // A power of two divides evenly among the usual numbers of threads.
                1 << worthwhile.min(1 + EXTRA_GRADIENT_VALUES / values).ilog2()
            }
        };
        let shares = passes.min(most_shares);
        Self { pass, passes, shares, workers: shares.min(threads) }
    }

    /// The passes of one share.
    pub fn passes_of(&self, share: usize) -> Range<usize> {
        (share * self.passes).div_ceil(self.shares)..((share + 1) * self.passes).div_ceil(self.shares)
    }

    /// Bytes that a session takes, counting the copies of its state that a trainer keeps in the same memory.
    pub fn memory(&self, engine: Engine, network: &impl Network, mode: Mode) -> u64 {
        let (streams, acts) = network.workspace_widths(mode);
        let slots = Tiling { shape: self.pass, lanes: engine.panel() }.slots();
        let params = network.layout().len() as f64;
        let (copies, kept_logits) = match mode {
            Mode::Evaluate => (2, 0),
            Mode::Train => {
                let block = head::block_tokens(network.vocabulary(), width(network)).min(slots);
                (STATE_COPIES + HOST_COPIES + self.shares, block * network.vocabulary() / engine.per_word())
            }
        };
        // Scratch space holds at most a few more copies of the widest activation, itself under half of all.
        let worker = slots as f64 * (streams + 3 * acts / 2) as f64 + kept_logits as f64;
        let packed = Packed::plan(engine, network.layout()).1 as f64;
        (4.0 * (copies as f64 * params + packed + self.workers as f64 * worker)) as u64
    }
}
