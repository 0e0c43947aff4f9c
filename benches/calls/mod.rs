//! Each operation with its buffers, ready to be timed on any back end.

use scalelab_ops::{
    Attention, AttentionSaved, BatchShape, Embedding, Gradient, HostBatch, NormGradients, Ops, ParamLayout,
    Result, Role, Weights, dropout::combine,
};

/// Runs or queues one call of an operation on buffers that it owns.
pub type Call<O> = Box<dyn FnMut(&mut O) -> Result<()>>;

/// Values of variance `deviation²`. Zeros would run faster than real data does.
pub fn noise(count: usize, deviation: f32) -> Vec<f32> {
    let scale = deviation * 3f32.sqrt() / 2f32.powi(31);
    (0..count).map(|index| combine(count as u32, index as u32) as i32 as f32 * scale).collect()
}

fn acts<O: Ops<Real = f32>>(ops: &mut O, shape: BatchShape, width: usize) -> Result<O::Acts> {
    let mut acts = ops.new_acts(shape, width)?;
    ops.write_acts(&mut acts, &noise(shape.tokens() * width, 1.0))?;
    Ok(acts)
}

fn batch<O: Ops>(ops: &mut O, shape: BatchShape, vocabulary: usize) -> Result<O::Batch> {
    let windows: Vec<u32> =
        (0..shape.ids() as u32).map(|index| combine(0, index) % vocabulary as u32).collect();
    let mut batch = ops.new_batch(shape)?;
    ops.write_batch(&mut batch, HostBatch { windows: &windows, dropout_key: 0, first_token: 0 })?;
    Ok(batch)
}

fn weights<O: Ops<Real = f32>>(ops: &mut O, layout: &ParamLayout) -> Result<(Weights<O>, O::Flat)> {
    let mut values = vec![0.0; layout.len()];
    let gradient = ops.new_flat(&values)?;
    for tensor in layout.tensors() {
        values[tensor.matrix.range()].copy_from_slice(&noise(tensor.matrix.range().len(), 0.02));
    }
    let mut weights = Weights { flat: ops.new_flat(&values)?, packed: ops.new_packed(layout)? };
    ops.pack(&mut weights)?;
    Ok((weights, gradient))
}

pub fn linear<O: Ops<Real = f32>>(
    ops: &mut O,
    [tokens, inputs, outputs]: [usize; 3],
    backward: bool,
) -> Result<Call<O>> {
    let (shape, mut layout) = (BatchShape { sequences: 1, context: tokens }, ParamLayout::default());
    let layer = layout.push_linear("layer", inputs, outputs);
    let (weights, mut grads) = weights(ops, &layout)?;
    let (input, mut out, mut d_input) =
        (acts(ops, shape, inputs)?, acts(ops, shape, outputs)?, ops.new_acts(shape, inputs)?);
    Ok(Box::new(move |ops| {
        if !backward {
            return ops.linear(&weights, layer, &input, &mut out, None);
        }
        ops.linear_backward(&weights, &mut grads, layer, (&input, None), &out, &mut d_input)?;
        ops.finish_gradient(&mut grads)
    }))
}

pub fn attention<O: Ops<Real = f32>>(
    ops: &mut O,
    [sequences, heads, context, head_size]: [usize; 4],
    both_ways: bool,
) -> Result<Call<O>> {
    let (shape, width) = (BatchShape { sequences, context }, heads * head_size);
    let attention = Attention { heads, head_size, rotary_base: None };
    let mut saved = AttentionSaved {
        qkv: acts(ops, shape, 3 * width)?,
        mixed: ops.new_acts(shape, width)?,
        log_sums: ops.new_stream(shape, heads)?,
    };
    let (d_mixed, mut d_qkv) = (acts(ops, shape, width)?, ops.new_acts(shape, 3 * width)?);
    Ok(Box::new(move |ops| {
        ops.attention(attention, &mut saved)?;
        if both_ways { ops.attention_backward(attention, &saved, &d_mixed, &mut d_qkv) } else { Ok(()) }
    }))
}

pub fn head_loss<O: Ops<Real = f32>>(
    ops: &mut O,
    [tokens, width, vocabulary]: [usize; 3],
) -> Result<Call<O>> {
    let (shape, mut layout) = (BatchShape { sequences: 1, context: tokens }, ParamLayout::default());
    let table = layout.push("table", Role::Product, vocabulary, width);
    let (weights, mut grads) = weights(ops, &layout)?;
    let (input, mut d_input, mut batch) =
        (acts(ops, shape, width)?, ops.new_acts(shape, width)?, batch(ops, shape, vocabulary)?);
    Ok(Box::new(move |ops| {
        let gradient = Gradient { flat: &mut grads, scale: 1.0 / tokens as f64 };
        ops.head_loss(&weights, table, &input, &mut batch, Some((gradient, &mut d_input)))?;
        ops.finish_gradient(&mut grads)
    }))
}

pub fn add_norm<O: Ops<Real = f32>>(ops: &mut O, [tokens, width]: [usize; 2]) -> Result<Call<O>> {
    let (shape, mut layout) = (BatchShape { sequences: 1, context: tokens }, ParamLayout::default());
    let norm = layout.push_norm("norm", width);
    let (weights, mut grads) = weights(ops, &layout)?;
    let (branch, mut normed, mut d_branch) =
        (acts(ops, shape, width)?, ops.new_acts(shape, width)?, ops.new_acts(shape, width)?);
    let (mut stream, mut sum) = (ops.new_stream(shape, width)?, ops.new_stream(shape, width)?);
    ops.write_stream(&mut stream, &noise(tokens * width, 1.0))?;
    Ok(Box::new(move |ops| {
        ops.add_norm(&weights, norm, None, (Some(&stream), &branch), &mut sum, &mut normed)?;
        let flow =
            NormGradients { normed: &normed, stream: &mut stream, from_above: true, branch: &mut d_branch };
        ops.add_norm_backward(&weights, &mut grads, norm, None, &sum, flow)?;
        ops.finish_gradient(&mut grads)
    }))
}

/// The embedding with learned positions, forward and backward.
pub fn embed<O: Ops<Real = f32>>(ops: &mut O, [tokens, width, vocabulary]: [usize; 3]) -> Result<Call<O>> {
    let (shape, mut layout) = (BatchShape { sequences: 1, context: tokens }, ParamLayout::default());
    let tables = Embedding {
        tokens: layout.push("tokens", Role::Product, vocabulary, width),
        positions: Some(layout.push("positions", Role::Lookup, tokens, width)),
    };
    let (weights, mut grads) = weights(ops, &layout)?;
    let (batch, mut out) = (batch(ops, shape, vocabulary)?, ops.new_acts(shape, width)?);
    Ok(Box::new(move |ops| {
        ops.embed(&weights, tables, &batch, &mut out)?;
        ops.embed_backward(&mut grads, tables, &batch, &out)?;
        ops.finish_gradient(&mut grads)
    }))
}
