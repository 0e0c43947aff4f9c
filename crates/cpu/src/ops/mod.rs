//! The back-end operations: this file picks the instruction set, and each operation has a file of its
//! own, forward beside backward.

mod attention;
mod checks;
mod embed;
pub(crate) mod head;
mod linear;
mod norm;
pub(crate) mod pack;
mod rotary;

use scalelab_ops::{
    Attention, AttentionSaved, BatchShape, Embedding, Error, Gradient, HostBatch, Linear, Matrix, Norm,
    NormGradients, Ops, ParamLayout, Precision, Result, Weights, dropout::Dropout,
};

use self::{
    checks::{expect_ids, expect_masks, gradients, values},
    pack::Packed,
    rotary::Rotary,
};
use crate::{
    Level,
    buffer::Buffer,
    panels::{Panels, Tiling, Tokens},
    simd::{Engine, dispatch},
    tasks::{Parts, Tasks},
};

/// The operations on one thread, or [spread](CpuOps::spread) over a rayon pool with the same result.
#[derive(Debug)]
pub struct CpuOps {
    engine: Engine,
    tasks: Tasks,
    shared: Buffer,
    rotary: Rotary,
}

/// What an operation works with.
struct Work<'a, I> {
    isa: I,
    tasks: Tasks,
    /// Scratch space that its tasks share.
    shared: &'a mut Buffer,
}

/// Evaluates `$body` with `$work` bound to the [`Work`] of the chosen instruction set.
macro_rules! with_work {
    ($ops:ident, $work:ident => $body:expr) => {
        dispatch!($ops.engine, isa => {
            let $work = Work { isa, tasks: $ops.tasks, shared: &mut $ops.shared };
            $body
        })
    };
}

impl CpuOps {
    /// The fastest kernels with this level and precision, where they are given.
    pub fn new(level: Option<Level>, precision: Option<Precision>) -> Result<Self> {
        Ok(Self::on(Engine::choose(level, precision)?.0))
    }

    pub(crate) fn on(engine: Engine) -> Self {
        Self { engine, tasks: Tasks::InTurn, shared: Buffer::default(), rotary: Rotary::default() }
    }

    /// Sets whether each operation spreads over the current rayon pool.
    pub fn spread(&mut self, spread: bool) {
        self.tasks = if spread { Tasks::Spread } else { Tasks::InTurn };
    }

    fn tiling(&self, shape: BatchShape) -> Tiling {
        Tiling { shape, lanes: self.engine.panel() }
    }
}

impl Ops for CpuOps {
    type Real = f32;
    type Flat = Buffer;
    type Packed = Packed;
    type Stream = Panels;
    type Acts = Panels;
    type Batch = Tokens;

    fn precision(&self) -> Precision {
        self.engine.precision()
    }

    fn new_flat(&mut self, values: &[f32]) -> Result<Buffer> {
        let mut flat = Buffer::zeros(values.len());
        flat.copy_from_slice(values);
        Ok(flat)
    }

    fn new_packed(&mut self, layout: &ParamLayout) -> Result<Packed> {
        Ok(Packed::new(self.engine, layout))
    }

    fn new_stream(&mut self, shape: BatchShape, width: usize) -> Result<Panels> {
        if shape.tokens() * width == 0 {
            return Err(Error::Unsupported(format!("{width} features of {shape:?} are empty")));
        }
        Ok(Panels::new(self.tiling(shape), width))
    }

    fn new_acts(&mut self, shape: BatchShape, width: usize) -> Result<Panels> {
        self.new_stream(shape, width)
    }

    fn new_batch(&mut self, shape: BatchShape) -> Result<Tokens> {
        Ok(Tokens::new(self.tiling(shape)))
    }

    fn write_stream(&mut self, to: &mut Panels, values: &[f32]) -> Result<()> {
        to.write(values)
    }

    fn write_acts(&mut self, to: &mut Panels, values: &[f32]) -> Result<()> {
        to.write(values)
    }

    fn write_batch(&mut self, to: &mut Tokens, batch: HostBatch<'_>) -> Result<()> {
        Error::expect_count("write_batch", "token ids", to.tiling.shape.ids(), batch.windows.len())?;
        to.write(batch);
        Ok(())
    }

    fn read_flat(&mut self, from: &Buffer) -> Result<Vec<f32>> {
        Ok(from.to_vec())
    }

    fn read_stream(&mut self, from: &Panels) -> Result<Vec<f32>> {
        Ok(from.read())
    }

    fn read_acts(&mut self, from: &Panels) -> Result<Vec<f32>> {
        Ok(from.read())
    }

    fn read_losses(&mut self, from: &Tokens) -> Result<Vec<f32>> {
        Ok(from.losses().collect())
    }

    fn pack(&mut self, weights: &mut Weights<Self>) -> Result<()> {
        self.expect_own(&weights.packed)?;
        let words = Parts::new(&mut weights.packed.words);
        for place in weights.packed.places.iter().flatten() {
            let (rows, master) = (0..place.matrix.rows, values(&weights.flat, place.matrix)?);
            // SAFETY: the matrices are packed in turn.
            dispatch!(self.engine, isa => unsafe { place.pack(isa, rows, master, &words) });
        }
        Ok(())
    }

    fn embed(
        &mut self,
        weights: &Weights<Self>,
        tables: Embedding,
        batch: &Tokens,
        out: &mut Panels,
    ) -> Result<()> {
        self.expect_embedding(&weights.flat, tables, batch, out)?;
        dispatch!(self.engine, isa => embed::forward(isa, self.tasks, &weights.flat, tables, batch, out));
        Ok(())
    }

    fn embed_backward(
        &mut self,
        grads: &mut Buffer,
        tables: Embedding,
        batch: &Tokens,
        d_out: &Panels,
    ) -> Result<()> {
        self.expect_embedding(grads, tables, batch, d_out)?;
        dispatch!(self.engine, isa => embed::backward(isa, grads, tables, batch, d_out));
        Ok(())
    }

    fn add_norm(
        &mut self,
        weights: &Weights<Self>,
        norm: Norm,
        dropout: Option<(Dropout, &Tokens)>,
        inputs: (Option<&Panels>, &Panels),
        sum: &mut Panels,
        normed: &mut Panels,
    ) -> Result<()> {
        self.expect(
            "add_norm",
            [inputs.0, Some(inputs.1), Some(sum), Some(normed)].map(|it| (it, norm.gain.cols)),
        )?;
        let params = [values(&weights.flat, norm.gain)?, values(&weights.flat, norm.bias)?];
        expect_masks(dropout, sum)?;
        with_work!(self, work => norm::forward(work, params, dropout, inputs, [sum, normed]));
        Ok(())
    }

    fn add_norm_backward(
        &mut self,
        weights: &Weights<Self>,
        grads: &mut Buffer,
        norm: Norm,
        dropout: Option<(Dropout, &Tokens)>,
        sum: &Panels,
        flow: NormGradients<'_, Self>,
    ) -> Result<()> {
        self.expect(
            "add_norm_backward",
            [sum, flow.normed, flow.stream, flow.branch].map(|it| (Some(it), norm.gain.cols)),
        )?;
        let params = (values(&weights.flat, norm.gain)?, gradients(grads, [norm.gain, norm.bias])?);
        expect_masks(dropout, sum)?;
        with_work!(self, work => norm::backward(work, params, dropout, sum, flow));
        Ok(())
    }

    fn linear(
        &mut self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Panels,
        out: &mut Panels,
        gelu_slope: Option<&mut Panels>,
    ) -> Result<()> {
        let Matrix { rows, cols, .. } = layer.weight;
        self.expect("linear", [(Some(input), cols), (Some(out), rows), (gelu_slope.as_deref(), rows)])?;
        let params = (self.weight(weights, layer.weight)?, values(&weights.flat, layer.bias)?);
        with_work!(self, work => linear::forward(work, params, input, out, gelu_slope));
        Ok(())
    }

    fn linear_backward(
        &mut self,
        weights: &Weights<Self>,
        grads: &mut Buffer,
        layer: Linear,
        (input, slopes): (&Panels, Option<&Panels>),
        d_out: &Panels,
        d_input: &mut Panels,
    ) -> Result<()> {
        let Matrix { rows, cols, .. } = layer.weight;
        self.expect(
            "linear_backward",
            [(Some(input), cols), (slopes, cols), (Some(d_out), rows), (Some(d_input), cols)],
        )?;
        let (weight, grads) =
            (self.weight(weights, layer.weight)?, gradients(grads, [layer.weight, layer.bias])?);
        with_work!(self, work => linear::weight_gradient(work, input, d_out, grads));
        with_work!(self, work => linear::input_gradient(work, weight, slopes, d_out, d_input));
        Ok(())
    }

    fn attention(&mut self, attention: Attention, saved: &mut AttentionSaved<Self>) -> Result<()> {
        self.expect_attention(attention, saved, [None, None])?;
        dispatch!(self.engine, isa => {
            self.rotary.turn(isa, self.tasks, attention, &mut saved.qkv, 1.0);
            attention::forward(isa, self.tasks, attention, saved);
        });
        Ok(())
    }

    fn attention_backward(
        &mut self,
        attention: Attention,
        saved: &AttentionSaved<Self>,
        d_mixed: &Panels,
        d_qkv: &mut Panels,
    ) -> Result<()> {
        self.expect_attention(attention, saved, [Some(d_mixed), Some(d_qkv)])?;
        dispatch!(self.engine, isa => {
            attention::backward(isa, self.tasks, attention, saved, d_mixed, d_qkv);
            self.rotary.turn(isa, self.tasks, attention, d_qkv, -1.0);
        });
        Ok(())
    }

    fn head_loss(
        &mut self,
        weights: &Weights<Self>,
        table: Matrix,
        input: &Panels,
        batch: &mut Tokens,
        backward: Option<(Gradient<'_, Self>, &mut Panels)>,
    ) -> Result<()> {
        for panels in [input].into_iter().chain(backward.as_ref().map(|(_, d_input)| &**d_input)) {
            panels.expect("head_loss", self.tiling(batch.tiling.shape), table.cols)?;
        }
        expect_ids("head_loss", &batch.targets, table)?;
        let backward = match backward {
            Some((Gradient { flat, scale }, d_input)) => {
                let [d_table] = gradients(flat, [table])?;
                Some(head::Backward { scale: scale as f32, d_table, d_input })
            }
            None => None,
        };
        let table = self.weight(weights, table)?;
        with_work!(self, work => head::loss(work, table, input, batch, backward));
        Ok(())
    }
}
