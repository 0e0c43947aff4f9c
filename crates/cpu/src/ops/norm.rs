//! `sum = residual + dropout(branch)` and `normed = (sum − mean) / deviation · gain + bias`, a panel a task.

use scalelab_ops::{Norm, NormGradients, dropout::Dropout};

use super::{CpuOps, Work};
use crate::{
    panels::{Panels, Tokens},
    simd::{Isa, MAX_PANEL, Row},
    tasks::{Parts, piece},
};

/// Panels whose shares of the parameters' gradient are summed by one task.
const GROUP: usize = 4;

/// One panel's dropout.
struct Mask {
    dropout: Dropout,
    keys: [u32; MAX_PANEL],
}

impl Mask {
    #[inline(always)]
    fn new(dropout: Option<(Dropout, &Tokens)>, panel: usize) -> Option<Self> {
        let (dropout, batch) = dropout?;
        let first = batch.first_token.wrapping_add(batch.tiling.tokens(panel).start as u32);
        let keys =
            std::array::from_fn(|lane| dropout.token_key(batch.dropout_key, first.wrapping_add(lane as u32)));
        Some(Self { dropout, keys })
    }

    #[inline(always)]
    fn apply<I: Isa>(mask: &Option<Self>, isa: I, feature: usize, values: Row<I>) -> Row<I> {
        let Some(Self { dropout, keys }) = mask else { return values };
        let mut factors = [0.0; MAX_PANEL];
        for (factor, &key) in factors[..I::PANEL].iter_mut().zip(keys) {
            *factor = if dropout.keeps(key, feature as u32) { dropout.gain() } else { 0.0 };
        }
        values * Row::load(isa, &factors)
    }
}

/// Each token's mean, and the reciprocal of its deviation.
#[inline(always)]
fn moments<I: Isa>(isa: I, panel: &[f32]) -> (Row<I>, Row<I>) {
    let share = ((panel.len() / I::PANEL) as f32).recip();
    let (mut total, mut squares) = (Row::splat(isa, 0.0), Row::splat(isa, 0.0));
    for values in panel.chunks_exact(I::PANEL) {
        total = total + Row::load(isa, values);
    }
    let mean = total * share;
    for values in panel.chunks_exact(I::PANEL) {
        let centred = Row::load(isa, values) - mean;
        squares = centred.mul_add(centred, squares);
    }
    (mean, squares.mul_add(share, Norm::EPSILON as f32).sqrt().recip())
}

pub(super) fn forward<I: Isa>(
    work: Work<I>,
    [gain, bias]: [&[f32]; 2],
    dropout: Option<(Dropout, &Tokens)>,
    (residual, branch): (Option<&Panels>, &Panels),
    [sum, normed]: [&mut Panels; 2],
) {
    let isa = work.isa;
    work.tasks.run_on(branch.tiling.panels(), [&mut sum.data, &mut normed.data], &|panel, [sum, normed]| {
        let (residual, branch) = (residual.map(|residual| residual.panel(panel)), branch.panel(panel));
        isa.enter(
            #[inline(always)]
            || {
                let mask = Mask::new(dropout, panel);
                for (i, (sum, branch)) in
                    sum.chunks_exact_mut(I::PANEL).zip(branch.chunks_exact(I::PANEL)).enumerate()
                {
                    let kept = Mask::apply(&mask, isa, i, Row::load(isa, branch));
                    match residual {
                        Some(residual) => (kept + Row::load(isa, &residual[i * I::PANEL..])).store(sum),
                        None => kept.store(sum),
                    }
                }
                let (mean, scale) = moments(isa, sum);
                let rows = normed.chunks_exact_mut(I::PANEL).zip(sum.chunks_exact(I::PANEL));
                for ((normed, sum), (&gain, &bias)) in rows.zip(gain.iter().zip(bias)) {
                    ((Row::load(isa, sum) - mean) * scale).mul_add(gain, bias).store(normed);
                }
            },
        );
    });
}

pub(super) fn backward<I: Isa>(
    work: Work<I>,
    (gain, [d_gain, d_bias]): (&[f32], [&mut [f32]; 2]),
    dropout: Option<(Dropout, &Tokens)>,
    sum: &Panels,
    flow: NormGradients<'_, CpuOps>,
) {
    let (isa, panels, len) = (work.isa, sum.tiling.panels(), sum.width * I::PANEL);
    let groups = panels.div_ceil(GROUP);
    let [shares] = work.shared.carve([groups * 2 * len]);
    let (d_stream, d_branch) = (Parts::new(&mut flow.stream.data), Parts::new(&mut flow.branch.data));
    work.tasks.run_on(groups, [shares], &|group, [shares]| {
        shares.fill(0.0);
        for panel in piece(group, GROUP, panels) {
            // SAFETY: a panel is in one group.
            let outputs = unsafe { [d_stream.get(panel * len, len), d_branch.get(panel * len, len), shares] };
            let inputs = [gain, sum.panel(panel), flow.normed.panel(panel)];
            isa.enter(
                #[inline(always)]
                || backward_panel(isa, inputs, Mask::new(dropout, panel), flow.from_above, outputs),
            );
        }
    });
    isa.enter(
        #[inline(always)]
        || {
            for (i, (d_gain, d_bias)) in d_gain.iter_mut().zip(d_bias).enumerate() {
                for (part, grad) in [d_gain, d_bias].into_iter().enumerate() {
                    let mut total = Row::splat(isa, 0.0);
                    for shares in shares.chunks_exact(2 * len) {
                        total = total + Row::load(isa, &shares[(2 * i + part) * I::PANEL..]);
                    }
                    *grad += total.sum();
                }
            }
        },
    );
}

/// `shares` is `[feature][gain, bias][PANEL]`, and is added to.
#[inline(always)]
fn backward_panel<I: Isa>(
    isa: I,
    [gain, sum, d_normed]: [&[f32]; 3],
    mask: Option<Mask>,
    from_above: bool,
    [d_stream, d_branch, shares]: [&mut [f32]; 3],
) {
    let (mean, scale) = moments(isa, sum);
    let inputs = sum.chunks_exact(I::PANEL).zip(d_normed.chunks_exact(I::PANEL)).zip(gain);
    let (mut along_ones, mut along_row) = (Row::splat(isa, 0.0), Row::splat(isa, 0.0));
    for (((sum, d_normed), &gain), shares) in inputs.clone().zip(shares.chunks_exact_mut(2 * I::PANEL)) {
        let (standard, d_normed) = ((Row::load(isa, sum) - mean) * scale, Row::load(isa, d_normed));
        let (d_gain, d_bias) = shares.split_at_mut(I::PANEL);
        d_normed.mul_add(standard, Row::load(isa, d_gain)).store(d_gain);
        (d_normed + Row::load(isa, d_bias)).store(d_bias);
        along_ones = d_normed.mul_add(gain, along_ones);
        along_row = (d_normed * gain).mul_add(standard, along_row);
    }
    let minus_share = -(gain.len() as f32).recip();
    let (offset, slope) = (along_ones * minus_share, along_row * scale * minus_share);
    let outputs = d_stream.chunks_exact_mut(I::PANEL).zip(d_branch.chunks_exact_mut(I::PANEL));
    for (i, (((sum, d_normed), &gain), (d_stream, d_branch))) in inputs.zip(outputs).enumerate() {
        let d_standard =
            Row::load(isa, d_normed).mul_add(gain, (Row::load(isa, sum) - mean).mul_add(slope, offset));
        let d_sum =
            if from_above { d_standard.mul_add(scale, Row::load(isa, d_stream)) } else { d_standard * scale };
        d_sum.store(d_stream);
        Mask::apply(&mask, isa, i, d_sum).store(d_branch);
    }
}
