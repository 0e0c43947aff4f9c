//! Activations and token ids in panels. Each sequence is padded to whole panels; padding holds finite
//! values going forward and zeros going backward, so it adds nothing to any gradient.

use std::ops::Range;

use scalelab_ops::{BatchShape, Error, HostBatch, NO_TARGET, Result};

use crate::{buffer::Buffer, simd::Strided};

/// How a batch's tokens fall into panels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    pub shape: BatchShape,
    /// Tokens in a panel.
    pub lanes: usize,
}

impl Tiling {
    pub fn panels_per_sequence(&self) -> usize {
        self.shape.context.div_ceil(self.lanes)
    }

    pub fn panels(&self) -> usize {
        self.shape.sequences * self.panels_per_sequence()
    }

    /// Tokens, padding included.
    pub fn slots(&self) -> usize {
        self.panels() * self.lanes
    }

    /// The position in its sequence of a panel's first token.
    pub fn first_position(&self, panel: usize) -> usize {
        panel % self.panels_per_sequence() * self.lanes
    }

    /// The batch's tokens that a panel holds.
    pub fn tokens(&self, panel: usize) -> Range<usize> {
        let sequence_start = panel / self.panels_per_sequence() * self.shape.context;
        let position = self.first_position(panel);
        sequence_start + position..sequence_start + self.shape.context.min(position + self.lanes)
    }

    /// Each token's panel and lane, in order.
    fn places(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.panels()).flat_map(move |panel| (0..self.tokens(panel).len()).map(move |lane| (panel, lane)))
    }
}

/// Activations, as `[panel][feature][token]`.
#[derive(Debug)]
pub struct Panels {
    pub(crate) tiling: Tiling,
    pub(crate) width: usize,
    pub(crate) data: Buffer,
}

impl Panels {
    pub(crate) fn new(tiling: Tiling, width: usize) -> Self {
        Self { tiling, width, data: Buffer::zeros(tiling.slots() * width) }
    }

    pub(crate) fn panel(&self, index: usize) -> &[f32] {
        self.features(0..self.width).panel(index)
    }

    /// These features of every panel.
    pub(crate) fn features(&self, features: Range<usize>) -> Strided<'_> {
        let lanes = self.tiling.lanes;
        let data = &self.data[features.start * lanes..];
        Strided {
            data,
            len: features.len() * lanes,
            stride: self.width * lanes,
            panels: self.tiling.panels(),
        }
    }

    /// Fails unless this has the given tiling and width.
    pub(crate) fn expect(&self, operation: &'static str, tiling: Tiling, width: usize) -> Result<()> {
        if (self.tiling, self.width) == (tiling, width) {
            return Ok(());
        }
        let describe = |tiling: Tiling, width| format!("{width} features of {tiling:?}");
        Err(Error::Mismatch {
            operation,
            expected: describe(tiling, width),
            got: describe(self.tiling, self.width),
        })
    }

    /// Where each row-major value lies.
    fn offsets(&self) -> impl Iterator<Item = usize> + use<> {
        let (width, lanes) = (self.width, self.tiling.lanes);
        self.tiling
            .places()
            .flat_map(move |(panel, lane)| (0..width).map(move |i| (panel * width + i) * lanes + lane))
    }

    pub(crate) fn write(&mut self, values: &[f32]) -> Result<()> {
        Error::expect_count("write", "values", self.tiling.shape.tokens() * self.width, values.len())?;
        self.data.fill(0.0);
        self.offsets().zip(values).for_each(|(offset, &value)| self.data[offset] = value);
        Ok(())
    }

    pub(crate) fn read(&self) -> Vec<f32> {
        self.offsets().map(|offset| self.data[offset]).collect()
    }
}

/// A pass's token ids and their losses, one for each slot of the panels.
#[derive(Debug)]
pub struct Tokens {
    pub(crate) tiling: Tiling,
    pub(crate) inputs: Vec<u32>,
    pub(crate) targets: Vec<u32>,
    pub(crate) losses: Vec<f32>,
    pub(crate) dropout_key: u32,
    pub(crate) first_token: u32,
}

impl Tokens {
    pub(crate) fn new(tiling: Tiling) -> Self {
        let slots = tiling.slots();
        let (inputs, targets, losses) = (vec![0; slots], vec![NO_TARGET; slots], vec![0.0; slots]);
        Self { tiling, inputs, targets, losses, dropout_key: 0, first_token: 0 }
    }

    fn slots_per_sequence(&self) -> usize {
        self.tiling.panels_per_sequence() * self.tiling.lanes
    }

    /// Takes whole windows. If there are too few, the other sequences are left unscored.
    pub(crate) fn write(&mut self, batch: HostBatch<'_>) {
        let (context, slots) = (self.tiling.shape.context, self.slots_per_sequence());
        self.targets.fill(NO_TARGET);
        for (sequence, window) in batch.windows.chunks_exact(context + 1).enumerate() {
            let inputs = &mut self.inputs[sequence * slots..][..context];
            inputs
                .iter_mut()
                .zip(window)
                .for_each(|(input, &id)| *input = if id == NO_TARGET { 0 } else { id });
            self.targets[sequence * slots..][..context].copy_from_slice(&window[1..]);
        }
        (self.dropout_key, self.first_token) = (batch.dropout_key, batch.first_token);
    }

    /// The losses without the padding.
    pub(crate) fn losses(&self) -> impl Iterator<Item = f32> {
        let sequences = self.losses.chunks_exact(self.slots_per_sequence());
        sequences.flat_map(|losses| &losses[..self.tiling.shape.context]).copied()
    }
}
