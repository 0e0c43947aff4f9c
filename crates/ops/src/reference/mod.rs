//! The plainest possible back end, in f64: what the fast ones are held to.

mod attention;
mod device;

pub use device::ReferenceDevice;

use crate::{
    Attention, AttentionSaved, BatchShape, Embedding, Error, Gradient, HostBatch, Linear, Matrix, NO_TARGET,
    Norm, NormGradients, Ops, ParamLayout, Precision, Result, Weights, dropout::Dropout,
};

/// The f64 operations.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reference;

/// Row-major `[tokens, width]` activations.
#[derive(Clone, Debug)]
pub struct Rows {
    shape: BatchShape,
    width: usize,
    values: Vec<f64>,
}

impl Rows {
    fn row(&self, token: usize) -> &[f64] {
        &self.values[token * self.width..][..self.width]
    }

    fn row_mut(&mut self, token: usize) -> &mut [f64] {
        &mut self.values[token * self.width..][..self.width]
    }

    fn tokens(&self) -> std::ops::Range<usize> {
        0..self.shape.tokens()
    }
}

/// The tokens of a pass and their losses.
#[derive(Clone, Debug)]
pub struct Tokens {
    shape: BatchShape,
    windows: Vec<u32>,
    dropout_key: u32,
    first_token: u32,
    losses: Vec<f64>,
}

impl Tokens {
    fn input(&self, token: usize) -> usize {
        let id = self.windows[token + token / self.shape.context];
        if id == NO_TARGET { 0 } else { id as usize }
    }

    fn target(&self, token: usize) -> Option<usize> {
        let id = self.windows[token + token / self.shape.context + 1];
        (id != NO_TARGET).then_some(id as usize)
    }
}

fn row_range(matrix: Matrix, row: usize) -> std::ops::Range<usize> {
    let start = matrix.offset + row * matrix.cols;
    start..start + matrix.cols
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(to: &mut [f64], scale: f64, from: &[f64]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += scale * from);
}

fn log_sum_exp(values: &[f64]) -> f64 {
    let largest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    largest + values.iter().map(|value| (value - largest).exp()).sum::<f64>().ln()
}

fn dropout_factor(dropout: Option<(Dropout, &Tokens)>, token: usize, feature: usize) -> f64 {
    let Some((dropout, batch)) = dropout else { return 1.0 };
    let key = dropout.token_key(batch.dropout_key, batch.first_token + token as u32);
    if dropout.keeps(key, feature as u32) { dropout.gain().into() } else { 0.0 }
}

/// A row with zero mean and unit variance, and the reciprocal of its deviation.
fn standardize(row: &[f64]) -> (Vec<f64>, f64) {
    let width = row.len() as f64;
    let mean = row.iter().sum::<f64>() / width;
    let variance = row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / width;
    let scale = (variance + Norm::EPSILON).sqrt().recip();
    (row.iter().map(|value| (value - mean) * scale).collect(), scale)
}

/// GELU's tanh form and its derivative.
fn gelu(z: f64) -> (f64, f64) {
    let scale = std::f64::consts::FRAC_2_PI.sqrt();
    let tanh = (scale * (z + 0.044715 * z.powi(3))).tanh();
    let inner_slope = scale * (1.0 + 3.0 * 0.044715 * z * z);
    (0.5 * z * (1.0 + tanh), 0.5 * (1.0 + tanh) + 0.5 * z * (1.0 - tanh * tanh) * inner_slope)
}

impl Ops for Reference {
    type Real = f64;
    type Flat = Vec<f64>;
    type Packed = ();
    type Stream = Rows;
    type Acts = Rows;
    type Batch = Tokens;

    fn precision(&self) -> Precision {
        Precision::F64
    }

    fn new_flat(&mut self, values: &[f64]) -> Result<Vec<f64>> {
        Ok(values.to_vec())
    }

    fn new_packed(&mut self, _: &ParamLayout) -> Result<()> {
        Ok(())
    }

    fn new_stream(&mut self, shape: BatchShape, width: usize) -> Result<Rows> {
        Ok(Rows { shape, width, values: vec![f64::NAN; shape.tokens() * width] })
    }

    fn new_acts(&mut self, shape: BatchShape, width: usize) -> Result<Rows> {
        self.new_stream(shape, width)
    }

    fn new_batch(&mut self, shape: BatchShape) -> Result<Tokens> {
        let losses = vec![f64::NAN; shape.tokens()];
        Ok(Tokens { shape, windows: vec![0; shape.ids()], dropout_key: 0, first_token: 0, losses })
    }

    fn write_stream(&mut self, to: &mut Rows, values: &[f64]) -> Result<()> {
        Error::expect_count("write", "values", to.values.len(), values.len())?;
        to.values.copy_from_slice(values);
        Ok(())
    }

    fn write_acts(&mut self, to: &mut Rows, values: &[f64]) -> Result<()> {
        self.write_stream(to, values)
    }

    fn write_batch(&mut self, to: &mut Tokens, batch: HostBatch<'_>) -> Result<()> {
        Error::expect_count("write_batch", "token ids", to.windows.len(), batch.windows.len())?;
        to.windows.copy_from_slice(batch.windows);
        (to.dropout_key, to.first_token) = (batch.dropout_key, batch.first_token);
        Ok(())
    }

    fn read_flat(&mut self, from: &Vec<f64>) -> Result<Vec<f64>> {
        Ok(from.clone())
    }

    fn read_stream(&mut self, from: &Rows) -> Result<Vec<f64>> {
        Ok(from.values.clone())
    }

    fn read_acts(&mut self, from: &Rows) -> Result<Vec<f64>> {
        self.read_stream(from)
    }

    fn read_losses(&mut self, from: &Tokens) -> Result<Vec<f64>> {
        Ok(from.losses.clone())
    }

    fn pack(&mut self, _: &mut Weights<Self>) -> Result<()> {
        Ok(())
    }

    fn embed(
        &mut self,
        weights: &Weights<Self>,
        tables: Embedding,
        batch: &Tokens,
        out: &mut Rows,
    ) -> Result<()> {
        for token in out.tokens() {
            out.row_mut(token).copy_from_slice(&weights.flat[row_range(tables.tokens, batch.input(token))]);
            if let Some(positions) = tables.positions {
                add_scaled(
                    out.row_mut(token),
                    1.0,
                    &weights.flat[row_range(positions, token % batch.shape.context)],
                );
            }
        }
        Ok(())
    }

    fn embed_backward(
        &mut self,
        grads: &mut Vec<f64>,
        tables: Embedding,
        batch: &Tokens,
        d_out: &Rows,
    ) -> Result<()> {
        for token in d_out.tokens() {
            add_scaled(&mut grads[row_range(tables.tokens, batch.input(token))], 1.0, d_out.row(token));
            if let Some(positions) = tables.positions {
                add_scaled(
                    &mut grads[row_range(positions, token % batch.shape.context)],
                    1.0,
                    d_out.row(token),
                );
            }
        }
        Ok(())
    }

    fn add_norm(
        &mut self,
        weights: &Weights<Self>,
        norm: Norm,
        dropout: Option<(Dropout, &Tokens)>,
        (residual, branch): (Option<&Rows>, &Rows),
        sum: &mut Rows,
        normed: &mut Rows,
    ) -> Result<()> {
        let (gain, bias) = (&weights.flat[norm.gain.range()], &weights.flat[norm.bias.range()]);
        for token in sum.tokens() {
            for (i, sum) in sum.row_mut(token).iter_mut().enumerate() {
                let below = residual.map_or(0.0, |residual| residual.row(token)[i]);
                *sum = below + branch.row(token)[i] * dropout_factor(dropout, token, i);
            }
            let (standard, _) = standardize(sum.row(token));
            for (i, normed) in normed.row_mut(token).iter_mut().enumerate() {
                *normed = standard[i] * gain[i] + bias[i];
            }
        }
        Ok(())
    }

    fn add_norm_backward(
        &mut self,
        weights: &Weights<Self>,
        grads: &mut Vec<f64>,
        norm: Norm,
        dropout: Option<(Dropout, &Tokens)>,
        sum: &Rows,
        flow: NormGradients<'_, Self>,
    ) -> Result<()> {
        let gain = &weights.flat[norm.gain.range()];
        for token in sum.tokens() {
            let (standard, scale) = standardize(sum.row(token));
            let d_normed = flow.normed.row(token);
            let d_standard: Vec<f64> = d_normed.iter().zip(gain).map(|(d, gain)| d * gain).collect();
            let along_ones = d_standard.iter().sum::<f64>() / sum.width as f64;
            let along_row = dot(&d_standard, &standard) / sum.width as f64;
            for i in 0..sum.width {
                grads[norm.gain.offset + i] += d_normed[i] * standard[i];
                grads[norm.bias.offset + i] += d_normed[i];
                let above = if flow.from_above { flow.stream.row(token)[i] } else { 0.0 };
                let d_sum = above + scale * (d_standard[i] - along_ones - standard[i] * along_row);
                flow.stream.row_mut(token)[i] = d_sum;
                flow.branch.row_mut(token)[i] = d_sum * dropout_factor(dropout, token, i);
            }
        }
        Ok(())
    }

    fn linear(
        &mut self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Rows,
        out: &mut Rows,
        gelu_slope: Option<&mut Rows>,
    ) -> Result<()> {
        for token in input.tokens() {
            for (i, out) in out.row_mut(token).iter_mut().enumerate() {
                let weight = &weights.flat[row_range(layer.weight, i)];
                *out = dot(input.row(token), weight) + weights.flat[layer.bias.offset + i];
            }
        }
        if let Some(slopes) = gelu_slope {
            for (out, slope) in out.values.iter_mut().zip(&mut slopes.values) {
                (*out, *slope) = gelu(*out);
            }
        }
        Ok(())
    }

    fn linear_backward(
        &mut self,
        weights: &Weights<Self>,
        grads: &mut Vec<f64>,
        layer: Linear,
        (input, slopes): (&Rows, Option<&Rows>),
        d_out: &Rows,
        d_input: &mut Rows,
    ) -> Result<()> {
        d_input.values.fill(0.0);
        for token in input.tokens() {
            for (i, &d) in d_out.row(token).iter().enumerate() {
                grads[layer.bias.offset + i] += d;
                add_scaled(&mut grads[row_range(layer.weight, i)], d, input.row(token));
                add_scaled(d_input.row_mut(token), d, &weights.flat[row_range(layer.weight, i)]);
            }
        }
        if let Some(slopes) = slopes {
            d_input.values.iter_mut().zip(&slopes.values).for_each(|(d, slope)| *d *= slope);
        }
        Ok(())
    }

    fn attention(&mut self, attention: Attention, saved: &mut AttentionSaved<Self>) -> Result<()> {
        attention::forward(attention, saved);
        Ok(())
    }

    fn attention_backward(
        &mut self,
        attention: Attention,
        saved: &AttentionSaved<Self>,
        d_mixed: &Rows,
        d_qkv: &mut Rows,
    ) -> Result<()> {
        attention::backward(attention, saved, d_mixed, d_qkv);
        Ok(())
    }

    fn head_loss(
        &mut self,
        weights: &Weights<Self>,
        table: Matrix,
        input: &Rows,
        batch: &mut Tokens,
        mut backward: Option<(Gradient<'_, Self>, &mut Rows)>,
    ) -> Result<()> {
        let entry = |id| &weights.flat[row_range(table, id)];
        for token in input.tokens() {
            let logits: Vec<f64> = (0..table.rows).map(|id| dot(input.row(token), entry(id))).collect();
            let log_sum = log_sum_exp(&logits);
            let target = batch.target(token);
            batch.losses[token] = target.map_or(0.0, |target| log_sum - logits[target]);

            let Some((gradient, d_input)) = &mut backward else { continue };
            d_input.row_mut(token).fill(0.0);
            let Some(target) = target else { continue };
            for (id, logit) in logits.iter().enumerate() {
                let d_logit = gradient.scale * ((logit - log_sum).exp() - f64::from(id == target));
                add_scaled(&mut gradient.flat[row_range(table, id)], d_logit, input.row(token));
                add_scaled(d_input.row_mut(token), d_logit, entry(id));
            }
        }
        Ok(())
    }
}
