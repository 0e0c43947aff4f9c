//! The forward and backward pass, and the buffers between them.
//!
//! The residual stream passes `2·layers + 1` *joins*. Each adds the latest branch (first of all the
//! embedding) to the stream and normalises the sum for whatever reads it next.

use scalelab_ops::{
    AttentionSaved, BatchShape, Error, Gradient, Mode, Norm, NormGradients, Ops, Result, Weights, Workspace,
    dropout::Dropout,
};

use crate::{ModelConfig, Transformer};

/// What a join leaves for the backward pass.
struct Join<O: Ops> {
    sum: O::Stream,
    normed: O::Acts,
}

/// What a block leaves for the backward pass, besides its two joins.
struct BlockSaved<O: Ops> {
    attention: AttentionSaved<O>,
    hidden: O::Acts,
    gelu_slope: O::Acts,
}

/// The gradients in flight; every block reuses them.
struct Flow<O: Ops> {
    stream: O::Stream,
    normed: O::Acts,
    hidden: O::Acts,
    mixed: O::Acts,
    qkv: O::Acts,
}

pub(crate) struct Pass<O: Ops> {
    model: Transformer,
    joins: Vec<Join<O>>,
    blocks: Vec<BlockSaved<O>>,
    /// The latest branch going forward, and its gradient going backward.
    branch: O::Acts,
    flow: Option<Flow<O>>,
}

/// How many joins and blocks have buffers of their own. Evaluation takes a few in turn.
fn kept(config: &ModelConfig, mode: Mode) -> (usize, usize) {
    match mode {
        Mode::Evaluate => (2, 1),
        Mode::Train => (2 * config.layers + 1, config.layers),
    }
}

/// The summed widths of the streams and of the activations that [`Pass::new`] allocates.
pub(crate) fn widths(config: &ModelConfig, mode: Mode) -> (usize, usize) {
    let (width, mlp) = (config.d_model, config.d_mlp);
    let (joins, blocks) = kept(config, mode);
    let flows = usize::from(mode == Mode::Train);
    let streams = (joins + flows) * width + blocks * config.heads;
    let acts = (joins + 1) * width + blocks * (4 * width + 2 * mlp) + flows * (5 * width + mlp);
    (streams, acts)
}

fn dropout_at(model: &Transformer, join: usize) -> Option<Dropout> {
    let rate = model.config().dropout;
    (rate > 0.0).then_some(Dropout { rate, site: join as u32 })
}

impl<O: Ops> Pass<O> {
    pub fn new(model: Transformer, ops: &mut O, shape: BatchShape, mode: Mode) -> Result<Self> {
        let ModelConfig { d_model: width, d_mlp: mlp, heads, .. } = *model.config();
        let (joins, blocks) = kept(model.config(), mode);
        let joins = (0..joins)
            .map(|_| Ok(Join { sum: ops.new_stream(shape, width)?, normed: ops.new_acts(shape, width)? }))
            .collect::<Result<_>>()?;
        let blocks = (0..blocks)
            .map(|_| {
                let attention = AttentionSaved {
                    qkv: ops.new_acts(shape, 3 * width)?,
                    mixed: ops.new_acts(shape, width)?,
                    log_sums: ops.new_stream(shape, heads)?,
                };
                Ok(BlockSaved {
                    attention,
                    hidden: ops.new_acts(shape, mlp)?,
                    gelu_slope: ops.new_acts(shape, mlp)?,
                })
            })
            .collect::<Result<_>>()?;
        let flow = match mode {
            Mode::Evaluate => None,
            Mode::Train => Some(Flow {
                stream: ops.new_stream(shape, width)?,
                normed: ops.new_acts(shape, width)?,
                hidden: ops.new_acts(shape, mlp)?,
                mixed: ops.new_acts(shape, width)?,
                qkv: ops.new_acts(shape, 3 * width)?,
            }),
        };
        Ok(Self { branch: ops.new_acts(shape, width)?, model, joins, blocks, flow })
    }

    /// Runs everything below the head, and gives the place of the last join.
    fn forward(
        &mut self,
        ops: &mut O,
        weights: &Weights<O>,
        batch: &O::Batch,
        training: bool,
    ) -> Result<usize> {
        let Self { model, joins, blocks, branch, .. } = self;
        let (kept_joins, kept_blocks) = (joins.len(), blocks.len());
        let join = |ops: &mut O, joins: &mut [Join<O>], index: usize, norm: Norm, branch: &O::Acts| {
            let place = index % kept_joins;
            let [below, here] = joins
                .get_disjoint_mut([(index + kept_joins - 1) % kept_joins, place])
                .expect("at least two joins are kept");
            let dropout = dropout_at(model, index).filter(|_| training).map(|dropout| (dropout, batch));
            let residual = (index > 0).then_some(&below.sum);
            ops.add_norm(weights, norm, dropout, (residual, branch), &mut here.sum, &mut here.normed)?;
            Ok::<_, Error>(place)
        };

        ops.embed(weights, model.embedding, batch, branch)?;
        for (layer, block) in model.blocks.iter().enumerate() {
            let saved = &mut blocks[layer % kept_blocks];
            let place = join(ops, joins, 2 * layer, block.attention_norm, branch)?;
            ops.linear(weights, block.qkv, &joins[place].normed, &mut saved.attention.qkv, None)?;
            ops.attention(model.config().attention(), &mut saved.attention)?;
            ops.linear(weights, block.attention_out, &saved.attention.mixed, branch, None)?;

            let place = join(ops, joins, 2 * layer + 1, block.mlp_norm, branch)?;
            let slope = Some(&mut saved.gelu_slope);
            ops.linear(weights, block.mlp_in, &joins[place].normed, &mut saved.hidden, slope)?;
            ops.linear(weights, block.mlp_out, &saved.hidden, branch, None)?;
        }
        join(ops, joins, 2 * model.blocks.len(), model.final_norm, branch)
    }

    /// Scores the head and carries the gradient back down to the embedding.
    fn backward(
        &mut self,
        ops: &mut O,
        weights: &Weights<O>,
        batch: &mut O::Batch,
        gradient: Gradient<'_, O>,
    ) -> Result<()> {
        let Self { model, joins, blocks, branch, flow } = self;
        let flow =
            flow.as_mut().ok_or_else(|| Error::Unsupported("this workspace can only evaluate".into()))?;
        let Gradient { flat: grads, scale } = gradient;
        let last = joins.len() - 1;
        let from_head = Some((Gradient { flat: &mut *grads, scale }, &mut flow.normed));
        ops.head_loss(weights, model.embedding.tokens, &joins[last].normed, batch, from_head)?;

        let batch = &*batch;
        let unjoin = |ops: &mut O,
                      grads: &mut O::Flat,
                      index: usize,
                      norm,
                      flow: &mut Flow<O>,
                      branch: &mut O::Acts| {
            let dropout = dropout_at(model, index).map(|dropout| (dropout, batch));
            let flow = NormGradients {
                normed: &flow.normed,
                stream: &mut flow.stream,
                from_above: index < last,
                branch,
            };
            ops.add_norm_backward(weights, grads, norm, dropout, &joins[index].sum, flow)
        };
        unjoin(ops, grads, last, model.final_norm, flow, branch)?;
        for (layer, (block, saved)) in model.blocks.iter().zip(&*blocks).enumerate().rev() {
            let hidden = (&saved.hidden, Some(&saved.gelu_slope));
            ops.linear_backward(weights, grads, block.mlp_out, hidden, branch, &mut flow.hidden)?;
            let normed = (&joins[2 * layer + 1].normed, None);
            ops.linear_backward(weights, grads, block.mlp_in, normed, &flow.hidden, &mut flow.normed)?;
            unjoin(ops, grads, 2 * layer + 1, block.mlp_norm, flow, branch)?;

            let mixed = (&saved.attention.mixed, None);
            ops.linear_backward(weights, grads, block.attention_out, mixed, branch, &mut flow.mixed)?;
            ops.attention_backward(model.config().attention(), &saved.attention, &flow.mixed, &mut flow.qkv)?;
            let normed = (&joins[2 * layer].normed, None);
            ops.linear_backward(weights, grads, block.qkv, normed, &flow.qkv, &mut flow.normed)?;
            unjoin(ops, grads, 2 * layer, block.attention_norm, flow, branch)?;
        }
        ops.embed_backward(grads, model.embedding, batch, branch)?;
        ops.finish_gradient(grads)
    }
}

impl<O: Ops> Workspace<O> for Pass<O> {
    fn run(
        &mut self,
        ops: &mut O,
        weights: &Weights<O>,
        batch: &mut O::Batch,
        gradient: Option<Gradient<'_, O>>,
    ) -> Result<()> {
        let last = self.forward(ops, weights, batch, gradient.is_some())?;
        match gradient {
            Some(gradient) => self.backward(ops, weights, batch, gradient),
            None => {
                ops.head_loss(weights, self.model.embedding.tokens, &self.joins[last].normed, batch, None)
            }
        }
    }
}
