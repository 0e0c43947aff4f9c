//! Makes a case's inputs on a back end and collects its outputs.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Output;
use crate::{BatchShape, HostBatch, NO_TARGET, Ops, ParamLayout, Result, Role, Scalar, Weights};

pub(super) struct Rig<'a, O: Ops> {
    pub ops: &'a mut O,
    pub shape: BatchShape,
    pub outputs: Vec<Output>,
    rng: ChaCha8Rng,
}

impl<'a, O: Ops> Rig<'a, O> {
    pub fn new(ops: &'a mut O, shape: BatchShape) -> Self {
        Self { ops, shape, outputs: Vec::new(), rng: ChaCha8Rng::seed_from_u64(shape.ids() as u64) }
    }

    /// A value within twice `scale`, exact in bf16 if `scale` is a power of two.
    fn draw(&mut self, scale: f64) -> O::Real {
        O::Real::from_f64(scale * f64::from(self.rng.random_range(-127..=127)) / 64.0)
    }

    fn rows(&mut self, width: usize, scale: impl Fn(usize) -> f64) -> Vec<O::Real> {
        (0..self.shape.tokens() * width).map(|i| self.draw(scale(i % width))).collect()
    }

    /// Random activations, scaled feature by feature.
    pub fn scaled_acts(&mut self, width: usize, scale: impl Fn(usize) -> f64) -> Result<O::Acts> {
        let (mut acts, values) = (self.ops.new_acts(self.shape, width)?, self.rows(width, scale));
        self.ops.write_acts(&mut acts, &values)?;
        Ok(acts)
    }

    /// Activations of this scale: 1 for an input, NaN for an output.
    pub fn acts(&mut self, width: usize, scale: f64) -> Result<O::Acts> {
        self.scaled_acts(width, |_| scale)
    }

    /// A stream of this scale, likewise.
    pub fn stream(&mut self, width: usize, scale: f64) -> Result<O::Stream> {
        let (mut stream, values) = (self.ops.new_stream(self.shape, width)?, self.rows(width, |_| scale));
        self.ops.write_stream(&mut stream, &values)?;
        Ok(stream)
    }

    /// Random values for each tensor. A product's results come out of order one.
    pub fn flat(&mut self, layout: &ParamLayout) -> Result<O::Flat> {
        let mut values = vec![O::Real::from_f64(0.0); layout.len()];
        for tensor in layout.tensors() {
            let halvings = if tensor.role == Role::Product { tensor.matrix.cols.ilog2() / 2 } else { 0 };
            values[tensor.matrix.range()].fill_with(|| self.draw(0.5f64.powi(halvings as i32)));
        }
        self.ops.new_flat(&values)
    }

    pub fn weights(&mut self, layout: &ParamLayout) -> Result<Weights<O>> {
        let mut weights = Weights { flat: self.flat(layout)?, packed: self.ops.new_packed(layout)? };
        self.ops.pack(&mut weights)?;
        Ok(weights)
    }

    /// Random ids. If the context allows, the last window ends in padding.
    pub fn batch(&mut self, vocabulary: usize) -> Result<O::Batch> {
        let ids = self.shape.ids();
        let mut windows: Vec<u32> = (0..ids).map(|_| self.rng.random_range(0..vocabulary as u32)).collect();
        windows[ids - self.shape.context / 16..].fill(NO_TARGET);
        let mut batch = self.ops.new_batch(self.shape)?;
        self.ops.write_batch(
            &mut batch,
            HostBatch { windows: &windows, dropout_key: 0x5eed, first_token: 1234 },
        )?;
        Ok(batch)
    }

    /// Records a result with its number of roundings and the length of its sums.
    pub fn record(&mut self, name: &'static str, values: Vec<O::Real>, (roundings, reduction): (f64, usize)) {
        let values = values.into_iter().map(Into::into).collect();
        self.outputs.push(Output { name, values, roundings, reduction });
    }

    pub fn record_acts(&mut self, name: &'static str, acts: &O::Acts, error: (f64, usize)) -> Result<()> {
        let values = self.ops.read_acts(acts)?;
        self.record(name, values, error);
        Ok(())
    }

    pub fn record_stream(
        &mut self,
        name: &'static str,
        stream: &O::Stream,
        error: (f64, usize),
    ) -> Result<()> {
        let values = self.ops.read_stream(stream)?;
        self.record(name, values, error);
        Ok(())
    }

    /// Ends the backward pass and records the whole gradient, gaps and other tensors included.
    pub fn record_gradient(&mut self, mut grads: O::Flat, error: (f64, usize)) -> Result<()> {
        self.ops.finish_gradient(&mut grads)?;
        let values = self.ops.read_flat(&grads)?;
        self.record("the parameters' gradient", values, error);
        Ok(())
    }
}
