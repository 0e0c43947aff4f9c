//! Each operation's test body, the same on every back end.

use super::{Case, Operation, Output, rig::Rig};
use crate::{
    Attention, AttentionSaved, Embedding, Gradient, NormGradients, Ops, ParamLayout, Result, Role,
    dropout::Dropout,
};

const INPUT: f64 = 1.0;
const OUTPUT: f64 = f64::NAN;

pub(super) fn outputs<O: Ops>(case: &Case, ops: &mut O) -> Result<Vec<Output>> {
    let mut rig = Rig::new(ops, case.shape);
    // An unrelated tensor comes first, so that offsets and indices matter.
    let mut layout = ParamLayout::default();
    layout.push("other", Role::Product, 3, 5);
    match case.operation {
        Operation::Embed { vocabulary, width, positions } => {
            embed(&mut rig, layout, vocabulary, width, positions)
        }
        Operation::AddNorm { width, residual, dropout } => {
            add_norm(&mut rig, layout, width, residual, dropout)
        }
        Operation::Linear { inputs, outputs, gelu } => linear(&mut rig, layout, inputs, outputs, gelu),
        Operation::Attention { attention, sharpness } => attend(&mut rig, attention, sharpness),
        Operation::HeadLoss { vocabulary, width, sharpness } => {
            head(&mut rig, layout, vocabulary, width, sharpness)
        }
    }?;
    Ok(rig.outputs)
}

fn embed<O: Ops>(
    rig: &mut Rig<O>,
    mut layout: ParamLayout,
    vocabulary: usize,
    width: usize,
    positions: bool,
) -> Result<()> {
    let tables = Embedding {
        tokens: layout.push("tokens", Role::Product, vocabulary, width),
        positions: positions.then(|| layout.push("positions", Role::Lookup, rig.shape.context + 2, width)),
    };
    let (weights, mut grads, batch) = (rig.weights(&layout)?, rig.flat(&layout)?, rig.batch(vocabulary)?);
    let (mut out, d_out) = (rig.acts(width, OUTPUT)?, rig.acts(width, INPUT)?);
    rig.ops.embed(&weights, tables, &batch, &mut out)?;
    rig.record_acts("out", &out, (1.0, 2))?;
    rig.ops.embed_backward(&mut grads, tables, &batch, &d_out)?;
    rig.record_gradient(grads, (0.0, rig.shape.tokens()))
}

fn add_norm<O: Ops>(
    rig: &mut Rig<O>,
    mut layout: ParamLayout,
    width: usize,
    residual: bool,
    dropout: bool,
) -> Result<()> {
    let norm = layout.push_norm("norm", width);
    let (weights, mut grads, batch) = (rig.weights(&layout)?, rig.flat(&layout)?, rig.batch(1)?);
    let dropout = dropout.then_some((Dropout { rate: 0.3, site: 5 }, &batch));
    let (below, branch) = (rig.stream(width, INPUT)?, rig.acts(width, INPUT)?);
    let (mut sum, mut normed) = (rig.stream(width, OUTPUT)?, rig.acts(width, OUTPUT)?);
    rig.ops.add_norm(
        &weights,
        norm,
        dropout,
        (residual.then_some(&below), &branch),
        &mut sum,
        &mut normed,
    )?;
    rig.record_stream("sum", &sum, (0.0, 2))?;
    rig.record_acts("normed", &normed, (1.0, width))?;

    let (d_normed, mut d_branch) = (rig.acts(width, INPUT)?, rig.acts(width, OUTPUT)?);
    let mut d_stream = rig.stream(width, if residual { INPUT } else { OUTPUT })?;
    let flow = NormGradients {
        normed: &d_normed,
        stream: &mut d_stream,
        from_above: residual,
        branch: &mut d_branch,
    };
    rig.ops.add_norm_backward(&weights, &mut grads, norm, dropout, &sum, flow)?;
    rig.record_gradient(grads, (0.0, rig.shape.tokens()))?;
    rig.record_stream("d_stream", &d_stream, (0.0, width))?;
    rig.record_acts("d_branch", &d_branch, (1.0, width))
}

fn linear<O: Ops>(
    rig: &mut Rig<O>,
    mut layout: ParamLayout,
    inputs: usize,
    outputs: usize,
    gelu: bool,
) -> Result<()> {
    let layer = layout.push_linear("layer", inputs, outputs);
    let (weights, mut grads) = (rig.weights(&layout)?, rig.flat(&layout)?);
    let (input, mut out, mut slope) =
        (rig.acts(inputs, INPUT)?, rig.acts(outputs, OUTPUT)?, rig.acts(outputs, OUTPUT)?);
    rig.ops.linear(&weights, layer, &input, &mut out, gelu.then_some(&mut slope))?;
    rig.record_acts("out", &out, (1.5, inputs))?;
    if gelu {
        rig.record_acts("gelu_slope", &slope, (2.0, inputs))?;
    }

    let (d_out, slope_below) = (rig.acts(outputs, INPUT)?, rig.acts(inputs, INPUT)?);
    let mut d_input = rig.acts(inputs, OUTPUT)?;
    rig.ops.linear_backward(
        &weights,
        &mut grads,
        layer,
        (&input, gelu.then_some(&slope_below)),
        &d_out,
        &mut d_input,
    )?;
    rig.record_gradient(grads, (0.0, rig.shape.tokens()))?;
    rig.record_acts("d_input", &d_input, (1.5, outputs))
}

fn attend<O: Ops>(rig: &mut Rig<O>, attention: Attention, sharpness: f64) -> Result<()> {
    let width = attention.heads * attention.head_size;
    let mut saved = AttentionSaved {
        qkv: rig.scaled_acts(3 * width, |feature| if feature < width { sharpness } else { INPUT })?,
        mixed: rig.acts(width, OUTPUT)?,
        log_sums: rig.stream(attention.heads, OUTPUT)?,
    };
    let reduction = score_reduction(rig.shape.context + attention.head_size, sharpness);
    rig.ops.attention(attention, &mut saved)?;
    rig.record_acts("mixed", &saved.mixed, (3.0, reduction))?;

    let (d_mixed, mut d_qkv) = (rig.acts(width, INPUT)?, rig.acts(3 * width, OUTPUT)?);
    rig.ops.attention_backward(attention, &saved, &d_mixed, &mut d_qkv)?;
    // A sharp softmax's gradient is a small difference of terms that were rounded at full size.
    rig.record_acts("d_qkv", &d_qkv, (if sharpness > 1.0 { 12.0 } else { 4.0 }, reduction))
}

fn head<O: Ops>(
    rig: &mut Rig<O>,
    mut layout: ParamLayout,
    vocabulary: usize,
    width: usize,
    sharpness: f64,
) -> Result<()> {
    let table = layout.push("table", Role::Product, vocabulary, width);
    let (weights, mut grads, mut batch) = (rig.weights(&layout)?, rig.flat(&layout)?, rig.batch(vocabulary)?);
    let (input, mut d_input) = (rig.acts(width, sharpness)?, rig.acts(width, OUTPUT)?);
    let reduction = score_reduction(vocabulary + width, sharpness);

    let gradient = Gradient { flat: &mut grads, scale: 4.0 };
    rig.ops.head_loss(&weights, table, &input, &mut batch, Some((gradient, &mut d_input)))?;
    let losses = rig.ops.read_losses(&batch)?;
    rig.record("the training losses", losses, (0.5, reduction));
    rig.record_gradient(grads, (3.0, score_reduction(rig.shape.tokens(), sharpness)))?;
    rig.record_acts("d_input", &d_input, (3.0, reduction))?;

    let mut batch = rig.batch(vocabulary)?;
    rig.ops.head_loss(&weights, table, &input, &mut batch, None)?;
    let losses = rig.ops.read_losses(&batch)?;
    rig.record("the evaluation losses", losses, (0.5, reduction));
    Ok(())
}

/// An exponential turns a score's absolute error into a relative one, so scores `sharpness` times
/// larger err like a sum `sharpness²` times longer.
fn score_reduction(length: usize, sharpness: f64) -> usize {
    length * (sharpness * sharpness) as usize
}
