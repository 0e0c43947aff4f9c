//! `out = gelu?(input·weightᵀ + bias)`, and its three gradients.

use std::f32::consts::{FRAC_2_PI, LOG2_E};

use super::{Work, pack::Weight};
use crate::{
    buffer::with_scratch,
    panels::Panels,
    simd::{Isa, Row, Start, flip, multiply, multiply_strips, narrowed, paired},
    tasks::{Parts, piece},
};

/// Words of a weight that stay in the L2 cache while every panel passes them.
const CACHED_WORDS: usize = 64 << 10;
/// Rows of a panel that stay in the L1 cache between a product and the pass over its result.
/// Every tile height divides it.
pub(super) const HOT_ROWS: usize = 96;

/// How many rows of this many words a task takes: a multiple of `unit`.
fn rows_per_task(words: usize, unit: usize) -> usize {
    (CACHED_WORDS / words).max(1).next_multiple_of(unit)
}

pub(super) fn forward<I: Isa>(
    work: Work<I>,
    (weight, bias): (Weight, &[f32]),
    input: &Panels,
    out: &mut Panels,
    slopes: Option<&mut Panels>,
) {
    let (isa, panels, outputs) = (work.isa, input.tiling.panels(), out.width);
    let block = rows_per_task(I::words(input.width), HOT_ROWS);
    let (out, slopes) = (Parts::new(&mut out.data), slopes.map(|slopes| Parts::new(&mut slopes.data)));
    work.tasks.run(outputs.div_ceil(block) * panels, &|task| {
        let (block, panel) = (piece(task / panels, block, outputs), task % panels);
        with_scratch([I::words(input.width) * I::PANEL], |[words]| {
            let input = paired(isa, input.panel(panel), words);
            for first in block.clone().step_by(HOT_ROWS) {
                let rows = first..block.end.min(first + HOT_ROWS);
                let (start, len) = ((panel * outputs + first) * I::PANEL, rows.len() * I::PANEL);
                // SAFETY: these rows of this panel are this task's alone.
                let (out, slopes) =
                    unsafe { (out.get(start, len), slopes.as_ref().map(|all| all.get(start, len))) };
                multiply(isa, weight.rows::<I>(rows.clone()), input, Start::Bias(&bias[rows]), out);
                if let Some(slopes) = slopes {
                    gelu(isa, out, slopes);
                }
            }
        });
    });
}

/// GELU's tanh form is `z·σ(u)` with `u = 2√(2/π)·(z + 0.044715·z³)`.
fn gelu<I: Isa>(isa: I, values: &mut [f32], slopes: &mut [f32]) {
    let linear = 2.0 * FRAC_2_PI.sqrt();
    let cubic = linear * 0.044715;
    isa.enter(
        #[inline(always)]
        || {
            for (values, slopes) in values.chunks_exact_mut(I::PANEL).zip(slopes.chunks_exact_mut(I::PANEL)) {
                let z = Row::load(isa, values);
                let square = z * z;
                // The cap keeps σ and its products far from subnormal numbers, which are slow.
                let exp_minus_u = (square.mul_add(-LOG2_E * cubic, -LOG2_E * linear) * z).min(50.0).exp2();
                let sigmoid = (exp_minus_u + 1.0).recip();
                let value = z * sigmoid;
                value.store(values);
                (value * sigmoid.mul_add(-1.0, 1.0))
                    .mul_add(square.mul_add(3.0 * cubic, linear), sigmoid)
                    .store(slopes);
            }
        },
    );
}

/// `d_input = d_out·weight`, times the GELU's slopes if there are any.
pub(super) fn input_gradient<I: Isa>(
    work: Work<I>,
    weight: Weight,
    slopes: Option<&Panels>,
    d_out: &Panels,
    d_input: &mut Panels,
) {
    let (isa, panels, inputs) = (work.isa, d_out.tiling.panels(), d_input.width);
    let block = rows_per_task(I::words(d_out.width), 4 * I::PANEL);
    let d_input = Parts::new(&mut d_input.data);
    work.tasks.run(inputs.div_ceil(block) * panels, &|task| {
        let (block, panel) = (piece(task / panels, block, inputs), task % panels);
        with_scratch([I::words(d_out.width) * I::PANEL], |[words]| {
            let words = paired(isa, d_out.panel(panel), words);
            for strip in block.start / I::PANEL..block.end.div_ceil(I::PANEL) {
                let rows = piece(strip, I::PANEL, inputs);
                // SAFETY: these rows of this panel are this task's alone.
                let out =
                    unsafe { d_input.get((panel * inputs + rows.start) * I::PANEL, rows.len() * I::PANEL) };
                multiply(isa, weight.transposed::<I>(strip, 0..d_out.width), words, Start::Zero, out);
                let Some(slopes) = slopes.map(|slopes| slopes.features(rows).panel(panel)) else { continue };
                isa.enter(
                    #[inline(always)]
                    || out.iter_mut().zip(slopes).for_each(|(out, slope)| *out *= slope),
                );
            }
        });
    });
}

/// Adds `d_outᵀ·input` to `d_weight`, and the sums of `d_out` over tokens to `d_bias`.
pub(super) fn weight_gradient<I: Isa>(
    work: Work<I>,
    input: &Panels,
    d_out: &Panels,
    [d_weight, d_bias]: [&mut [f32]; 2],
) {
    let (isa, panels, inputs) = (work.isa, input.tiling.panels(), input.width);
    let (strip_count, flipped) = (inputs.div_ceil(I::PANEL), I::PANEL_WORDS * I::PANEL);
    let [strips] = work.shared.carve([strip_count * panels * flipped]);
    work.tasks.run_on(strip_count, [strips], &|strip, [to]| {
        let features = input.features(piece(strip, I::PANEL, inputs));
        for (panel, to) in to.chunks_exact_mut(flipped).enumerate() {
            flip(isa, features.panel(panel), to);
        }
    });

    let (strips, d_weight, d_bias) = (&*strips, Parts::new(d_weight), Parts::new(d_bias));
    work.tasks.run(d_out.width.div_ceil(HOT_ROWS), &|task| {
        let rows = piece(task, HOT_ROWS, d_out.width);
        // SAFETY: these rows are this task's alone.
        let (d_weight, d_bias) = unsafe {
            (d_weight.get(rows.start * inputs, rows.len() * inputs), d_bias.get(rows.start, rows.len()))
        };
        let d_out = d_out.features(rows);
        with_scratch([panels * d_out.len / I::PER_WORD], |[words]| {
            let words = narrowed(isa, d_out, words);
            isa.enter(
                #[inline(always)]
                || {
                    for (row, d_bias) in d_bias.iter_mut().enumerate() {
                        let mut total = Row::splat(isa, 0.0);
                        for panel in 0..panels {
                            total =
                                total + Row::load(isa, &d_out.data[panel * d_out.stride + row * I::PANEL..]);
                        }
                        *d_bias += total.sum();
                    }
                },
            );
            multiply_strips(isa, words, strips, d_weight, inputs);
        });
    });
}
