//! How a step is cut up. It follows from the shapes alone, so the thread count cannot change a result.
//!
//! The batch goes through the model in *passes* of a few sequences. Consecutive passes form a *share*,
//! which has a gradient buffer of its own, so shares run side by side with no waiting. Threads beyond
//! the number of shares work inside the operations.

use scalelab_ops::{BatchShape, Mode, Network, Role, SessionSpec};

use crate::{
    ops::{head, pack::Packed},
    panels::Tiling,
    simd::Engine,
};

/// The most shares in training.
pub(super) const MOST_SHARES: usize = 16;
/// The values that all shares' gradient buffers may hold together, if there are more than two.
const SHARED_GRADIENT_VALUES: usize = 1 << 19;
/// The largest model that gets two shares.
const TWO_SHARE_VALUES: usize = 16 << 20;
/// The values of the largest table that stays in cache between passes.
const CACHED_TABLE: usize = 1 << 19;
/// The parameters and their two moments.
const STATE_COPIES: usize = 3;
/// A trainer holds the state of a branch point, and a copy of the present one while it saves both.
const HOST_COPIES: usize = 2 * STATE_COPIES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub pass: BatchShape,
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
        // Small passes stay in cache. A wider model needs longer ones to repay reading its weights, and a
        // table that is too large for the cache repays whole blocks of the head.
        let (width, vocabulary) = (width(network), network.vocabulary());
        let for_table =
            if width * vocabulary > CACHED_TABLE { head::block_tokens(vocabulary, width) } else { 0 };
        let tokens = if width < 256 { 128 } else { 2 * width }.max(for_table);
        let wanted = (tokens / context).min(sequences / 2).min(spec.micro_batch.unwrap_or(usize::MAX));
        let pass = BatchShape { sequences: largest_divisor(sequences, wanted), context };

        let (passes, values) = (sequences / pass.sequences, network.layout().len().max(1));
        let most_shares = match spec.mode() {
            Mode::Evaluate => passes,
            Mode::Train => (SHARED_GRADIENT_VALUES / values)
                .clamp(if values <= TWO_SHARE_VALUES { 2 } else { 1 }, MOST_SHARES),
        };
        let shares = largest_divisor(passes, most_shares);
        Self { pass, shares, workers: shares.min(threads) }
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
