//! The operations that a back end provides.
//!
//! Activations are logically `[tokens, width]`, with sequences one after another. How they lie in
//! memory is the back end's business. Operations overwrite their outputs, add to parameter
//! gradients, and neither allocate nor read anything back once they have run with a given shape.

use crate::{Matrix, ParamLayout, Precision, Result, dropout::Dropout};

/// A target that is not scored: its loss and its gradient are zero.
pub const NO_TARGET: u32 = u32::MAX;

/// The host type of a back end's full-precision numbers.
pub trait Scalar: Copy + Into<f64> + Send + Sync + 'static {
    /// Rounds to this type.
    fn from_f64(value: f64) -> Self;
}

impl Scalar for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Scalar for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// The size of a batch of equally long sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BatchShape {
    /// The number of sequences.
    pub sequences: usize,
    /// Tokens in each sequence.
    pub context: usize,
}

impl BatchShape {
    /// Tokens in the batch.
    pub fn tokens(&self) -> usize {
        self.sequences * self.context
    }

    /// Ids in the batch's windows: each sequence's inputs and one more, its last target.
    pub fn ids(&self) -> usize {
        self.sequences * (self.context + 1)
    }
}

/// The tokens of one pass, on the host.
#[derive(Clone, Copy, Debug)]
pub struct HostBatch<'a> {
    /// `[sequences, context + 1]` ids: position `t` reads id `t` and predicts id `t + 1`.
    /// [`NO_TARGET`] pads a short window; as an input it stands for id 0.
    pub windows: &'a [u32],
    /// The step's [`step_key`](crate::dropout::step_key).
    pub dropout_key: u32,
    /// How many tokens of the step's whole batch come before this pass.
    pub first_token: u32,
}

/// The input tables.
#[derive(Clone, Copy, Debug)]
pub struct Embedding {
    /// `[vocabulary, width]`.
    pub tokens: Matrix,
    /// `[at least context, width]`, where positions are learned.
    pub positions: Option<Matrix>,
}

/// A LayerNorm.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    /// `[1, width]`.
    pub gain: Matrix,
    /// `[1, width]`.
    pub bias: Matrix,
}

impl Norm {
    /// Added to the variance, as in GPT-2.
    pub const EPSILON: f64 = 1e-5;
}

/// An affine layer.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Matrix,
    /// `[1, outputs]`.
    pub bias: Matrix,
}

/// Causal self-attention.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The number of heads.
    pub heads: usize,
    /// Features in each head.
    pub head_size: usize,
    /// The base of rotary positions, if they are used. With `half = head_size / 2` rounded down,
    /// features `i` and `i + half` of each query and key turn together, as in GPT-NeoX.
    pub rotary_base: Option<f64>,
}

impl Attention {
    /// The angle by which the pair `(x[pair], x[pair + half])` turns anticlockwise at `position`.
    pub fn rotary_angle(&self, position: usize, pair: usize) -> f64 {
        let half = (self.head_size / 2) as f64;
        self.rotary_base.map_or(0.0, |base| position as f64 * base.powf(-(pair as f64) / half))
    }
}

/// What attention's forward pass leaves for its backward pass.
pub struct AttentionSaved<O: Ops> {
    /// `[tokens, 3·width]`: all queries, then all keys, then all values, each head by head.
    /// The forward pass may rewrite it in place, with rotated queries and keys for example.
    pub qkv: O::Acts,
    /// `[tokens, width]`: the result.
    pub mixed: O::Acts,
    /// `[tokens, heads]`: the log-sum-exp of each query's scores, in any base the back end likes.
    pub log_sums: O::Stream,
}

/// The parameters, and their copies in the form that matrix products want.
pub struct Weights<O: Ops> {
    /// The master copy.
    pub flat: O::Flat,
    /// Derived from `flat` by [`Ops::pack`].
    pub packed: O::Packed,
}

/// Where a backward pass adds its result.
pub struct Gradient<'a, O: Ops> {
    /// The gradient of the parameters.
    pub flat: &'a mut O::Flat,
    /// The objective is `scale` times the sum of the tokens' losses.
    pub scale: f64,
}

/// The gradients that flow through [`Ops::add_norm_backward`].
pub struct NormGradients<'a, O: Ops> {
    /// In: the gradient of the normalised output.
    pub normed: &'a O::Acts,
    /// Out: the gradient of the sum, and so of the residual. Also in, if `from_above`.
    pub stream: &'a mut O::Stream,
    /// Whether `stream` already holds the gradient from later uses of the sum.
    pub from_above: bool,
    /// Out: the gradient of the branch.
    pub branch: &'a mut O::Acts,
}

/// One queue of work on a device, with whatever scratch memory it needs.
pub trait Ops: Sized + Send + 'static {
    /// The host type of full-precision numbers.
    type Real: Scalar;
    /// A full-precision buffer laid out by a [`ParamLayout`].
    type Flat: Send + Sync;
    /// Every [`Role::Product`](crate::Role::Product) matrix of a layout, ready for products.
    type Packed: Send + Sync;
    /// Full-precision activations: the residual stream and its gradient.
    type Stream: Send;
    /// Activations that only products and attention read, so they may be kept in bf16.
    type Acts: Send;
    /// A pass's token ids and dropout key, and its tokens' losses.
    type Batch: Send;

    /// The type in which products are formed.
    fn precision(&self) -> Precision;

    /// Copies values into a new flat buffer.
    fn new_flat(&mut self, values: &[Self::Real]) -> Result<Self::Flat>;
    /// Allocates the packed form of a layout's matrices; [`Ops::pack`] fills it.
    fn new_packed(&mut self, layout: &ParamLayout) -> Result<Self::Packed>;
    /// Allocates `[tokens, width]` full-precision activations.
    fn new_stream(&mut self, shape: BatchShape, width: usize) -> Result<Self::Stream>;
    /// Allocates `[tokens, width]` activations.
    fn new_acts(&mut self, shape: BatchShape, width: usize) -> Result<Self::Acts>;
    /// Allocates a batch.
    fn new_batch(&mut self, shape: BatchShape) -> Result<Self::Batch>;

    /// Overwrites activations with row-major values.
    fn write_stream(&mut self, to: &mut Self::Stream, values: &[Self::Real]) -> Result<()>;
    /// Overwrites activations with row-major values.
    fn write_acts(&mut self, to: &mut Self::Acts, values: &[Self::Real]) -> Result<()>;
    /// Overwrites a batch's tokens.
    fn write_batch(&mut self, to: &mut Self::Batch, batch: HostBatch<'_>) -> Result<()>;
    /// Copies a flat buffer to the host.
    fn read_flat(&mut self, from: &Self::Flat) -> Result<Vec<Self::Real>>;
    /// Copies activations to the host, row-major.
    fn read_stream(&mut self, from: &Self::Stream) -> Result<Vec<Self::Real>>;
    /// Copies activations to the host, row-major.
    fn read_acts(&mut self, from: &Self::Acts) -> Result<Vec<Self::Real>>;
    /// Copies each token's loss, as [`Ops::head_loss`] left it, to the host.
    fn read_losses(&mut self, from: &Self::Batch) -> Result<Vec<Self::Real>>;

    /// Makes every earlier operation's additions to `grads` visible. A back end may put off
    /// parameter gradients' final sums until this call, which ends every backward pass.
    fn finish_gradient(&mut self, _grads: &mut Self::Flat) -> Result<()> {
        Ok(())
    }

    /// Brings `weights.packed` up to date with `weights.flat`.
    fn pack(&mut self, weights: &mut Weights<Self>) -> Result<()>;

    /// `out[t] = tokens[id[t]] + positions[t mod context]`.
    fn embed(
        &mut self,
        weights: &Weights<Self>,
        tables: Embedding,
        batch: &Self::Batch,
        out: &mut Self::Acts,
    ) -> Result<()>;

    /// Adds each row of `d_out` to the gradients of the table rows that made it.
    fn embed_backward(
        &mut self,
        grads: &mut Self::Flat,
        tables: Embedding,
        batch: &Self::Batch,
        d_out: &Self::Acts,
    ) -> Result<()>;

    /// `sum = residual + dropout(branch)` and `normed = LayerNorm(sum)`. No residual means zero.
    fn add_norm(
        &mut self,
        weights: &Weights<Self>,
        norm: Norm,
        dropout: Option<(Dropout, &Self::Batch)>,
        residual_and_branch: (Option<&Self::Stream>, &Self::Acts),
        sum: &mut Self::Stream,
        normed: &mut Self::Acts,
    ) -> Result<()>;

    /// The backward form of [`Ops::add_norm`]. The mean and variance are computed again from `sum`.
    fn add_norm_backward(
        &mut self,
        weights: &Weights<Self>,
        grads: &mut Self::Flat,
        norm: Norm,
        dropout: Option<(Dropout, &Self::Batch)>,
        sum: &Self::Stream,
        flow: NormGradients<'_, Self>,
    ) -> Result<()>;

    /// `z = input·weightᵀ + bias`. Without `gelu_slope`, `out = z`. With it, `out = gelu(z)` in the
    /// tanh form and `gelu_slope = gelu′(z)`.
    fn linear(
        &mut self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Self::Acts,
        out: &mut Self::Acts,
        gelu_slope: Option<&mut Self::Acts>,
    ) -> Result<()>;

    /// Adds `d_outᵀ·input` and the column sums of `d_out` to the layer's gradients, and sets
    /// `d_input = d_out·weight`. Where a GELU made the input, pass its slope beside it: `d_input`
    /// is multiplied by that, element by element.
    fn linear_backward(
        &mut self,
        weights: &Weights<Self>,
        grads: &mut Self::Flat,
        layer: Linear,
        input_and_slope: (&Self::Acts, Option<&Self::Acts>),
        d_out: &Self::Acts,
        d_input: &mut Self::Acts,
    ) -> Result<()>;

    /// For each sequence and head, `mixed = softmax(causal(q·kᵀ / √head_size))·v`.
    fn attention(&mut self, attention: Attention, saved: &mut AttentionSaved<Self>) -> Result<()>;

    /// Sets `d_qkv` to the gradient of `qkv` as it was before the forward pass.
    fn attention_backward(
        &mut self,
        attention: Attention,
        saved: &AttentionSaved<Self>,
        d_mixed: &Self::Acts,
        d_qkv: &mut Self::Acts,
    ) -> Result<()>;

    /// Stores in `batch` each token's cross-entropy under `logits = input·tableᵀ`, without ever
    /// holding all the logits of a large batch. With `backward`, also adds to the table's gradient
    /// and sets the given activations to the input's gradient.
    fn head_loss(
        &mut self,
        weights: &Weights<Self>,
        table: Matrix,
        input: &Self::Acts,
        batch: &mut Self::Batch,
        backward: Option<(Gradient<'_, Self>, &mut Self::Acts)>,
    ) -> Result<()>;
}
