//! `out[t] = tokens[id[t]] + positions[t mod context]`, and its gradient.

use scalelab_ops::{Embedding, Matrix};

use crate::{
    panels::{Panels, Tokens},
    simd::Isa,
    tasks::Tasks,
};

fn row(table: Matrix, index: usize) -> std::ops::Range<usize> {
    let start = table.offset + index * table.cols;
    start..start + table.cols
}

/// Fills a panel with the rows that `ids` name in a row-major table.
pub(super) fn gather<I: Isa>(table: &[f32], ids: impl Iterator<Item = usize>, panel: &mut [f32]) {
    let width = panel.len() / I::PANEL;
    for (lane, id) in ids.enumerate().take(I::PANEL) {
        for (to, &value) in panel.chunks_exact_mut(I::PANEL).zip(&table[id * width..][..width]) {
            to[lane] = value;
        }
    }
}

pub(super) fn forward<I: Isa>(
    _: I,
    tasks: Tasks,
    params: &[f32],
    tables: Embedding,
    batch: &Tokens,
    out: &mut Panels,
) {
    let tiling = batch.tiling;
    tasks.run_on(tiling.panels(), [&mut out.data], &|panel, [out]| {
        let ids = batch.inputs[panel * I::PANEL..].iter().map(|&id| id as usize);
        gather::<I>(&params[tables.tokens.range()], ids, out);
        let Some(positions) = tables.positions else { return };
        for lane in 0..tiling.tokens(panel).len().min(I::PANEL) {
            let values = &params[row(positions, tiling.first_position(panel) + lane)];
            out.chunks_exact_mut(I::PANEL).zip(values).for_each(|(to, value)| to[lane] += value);
        }
    });
}

/// Tokens repeat, so this runs on one thread; it is a tiny share of the work.
pub(super) fn backward<I: Isa>(_: I, grads: &mut [f32], tables: Embedding, batch: &Tokens, d_out: &Panels) {
    let tiling = batch.tiling;
    for panel in 0..tiling.panels() {
        for lane in 0..tiling.tokens(panel).len().min(I::PANEL) {
            let token = row(tables.tokens, batch.inputs[panel * I::PANEL + lane] as usize);
            let position = tables.positions.map(|table| row(table, tiling.first_position(panel) + lane));
            for row in [token].into_iter().chain(position) {
                let features = d_out.panel(panel).chunks_exact(I::PANEL);
                grads[row].iter_mut().zip(features).for_each(|(grad, from)| *grad += from[lane]);
            }
        }
    }
}
