//! `mixed = softmax(causal(q·kᵀ / √head_size))·v`, one head of one sequence a task.
//!
//! Scores lie as `[key][query]` with a panel of queries in the lanes, and are formed only for panels
//! of keys up to the diagonal. The forward pass keeps the base-2 log-sum-exp, from which the backward
//! pass forms each tile of shares again.

use std::f32::consts::LOG2_E;

use scalelab_ops::{Attention, AttentionSaved};

use super::CpuOps;
use crate::{
    buffer::with_scratch,
    panels::Panels,
    simd::{Isa, Lhs, MAX_PANEL, Row, Start, Strided, flip, multiply, narrowed, paired, paired_panels},
    tasks::{Parts, Tasks},
};

/// One task's place in the activations.
struct Head {
    attention: Attention,
    index: usize,
    /// Its sequence's panels.
    first_panel: usize,
    panels: usize,
}

impl Head {
    fn new(attention: Attention, qkv: &Panels, task: usize) -> Self {
        let panels = qkv.tiling.panels_per_sequence();
        Self {
            attention,
            index: task % attention.heads,
            first_panel: task / attention.heads * panels,
            panels,
        }
    }

    /// Its `size` features in the `part`th run of heads: 0 for queries, 1 for keys, 2 for values.
    fn read<'a>(&self, from: &'a Panels, part: usize, size: usize) -> Strided<'a> {
        let first = (part * self.attention.heads + self.index) * size;
        from.features(first..first + size).slice(self.first_panel..self.first_panel + self.panels)
    }

    /// Likewise for one panel of an output that has `parts` runs of heads.
    ///
    /// # Safety
    /// Only this head's task asks, and it holds one slice of each place at a time.
    unsafe fn write<'a, I: Isa>(
        &self,
        to: &Parts<'a>,
        (part, parts): (usize, usize),
        size: usize,
        panel: usize,
    ) -> &'a mut [f32] {
        let place = ((self.first_panel + panel) * parts + part) * self.attention.heads + self.index;
        // SAFETY: places of different heads, parts and panels are disjoint.
        unsafe { to.get(place * size * I::PANEL, size * I::PANEL) }
    }

    fn scale(&self) -> f32 {
        (self.attention.head_size as f32).sqrt().recip()
    }
}

/// In a tile on the diagonal, hides each key from the queries before it.
#[inline(always)]
fn hide_future<I: Isa>(isa: I, tile: &mut [f32]) {
    static EDGE: [[f32; MAX_PANEL]; 2] = [[f32::NEG_INFINITY; MAX_PANEL], [0.0; MAX_PANEL]];
    for (key, scores) in tile[..I::PANEL * I::PANEL].chunks_exact_mut(I::PANEL).enumerate() {
        (Row::load(isa, scores) + Row::load(isa, &EDGE.as_flattened()[MAX_PANEL - key..])).store(scores);
    }
}

pub(super) fn forward<I: Isa>(
    isa: I,
    tasks: Tasks,
    attention: Attention,
    saved: &mut AttentionSaved<CpuOps>,
) {
    let (qkv, size, tile) = (&saved.qkv, attention.head_size, I::PANEL * I::PANEL);
    let (mixed, log_sums) = (Parts::new(&mut saved.mixed.data), Parts::new(&mut saved.log_sums.data));
    tasks.run(qkv.tiling.shape.sequences * attention.heads, &|task| {
        let head = Head::new(attention, qkv, task);
        let [q, k, v] = [0, 1, 2].map(|part| head.read(qkv, part, size));
        let (words, column) = (I::words(size) * I::PANEL, head.panels * tile);
        let lengths = [words, head.panels * words, head.panels * words, column, column / I::PER_WORD];
        with_scratch(lengths, |[q_words, k_words, v_words, scores, share_words]| {
            let (keys, values) = (paired_panels(isa, k, k_words), narrowed(isa, v, v_words));
            for panel in 0..head.panels {
                let queries = paired(isa, q.panel(panel), q_words);
                let scores = &mut scores[..(panel + 1) * tile];
                for (seen, scores) in scores.chunks_exact_mut(tile).enumerate() {
                    multiply(isa, Lhs::lanes::<I>(keys.panel(seen), I::PANEL), queries, Start::Zero, scores);
                }
                // SAFETY: this is the head's task, and these are its only slices.
                let (mixed, log_sums) = unsafe {
                    (
                        head.write::<I>(&mixed, (0, 1), size, panel),
                        head.write::<I>(&log_sums, (0, 1), 1, panel),
                    )
                };
                let totals = exponentiate(isa, scores, head.scale() * LOG2_E, log_sums);
                let shares = paired(isa, scores, share_words);
                multiply(isa, Lhs::features::<I>(values.slice(0..panel + 1)), shares, Start::Zero, mixed);
                isa.enter(
                    #[inline(always)]
                    || {
                        let factor = Row::load(isa, &totals).recip();
                        for mixed in mixed.chunks_exact_mut(I::PANEL) {
                            (Row::load(isa, mixed) * factor).store(mixed);
                        }
                    },
                );
            }
        });
    });
}

/// Replaces a column of scores, which ends on the diagonal, by `2^(factor·(score − largest))`. Gives each
/// query's total of those, and stores its log-sum-exp.
fn exponentiate<I: Isa>(isa: I, scores: &mut [f32], factor: f32, log_sums: &mut [f32]) -> [f32; MAX_PANEL] {
    let mut totals = [0.0; MAX_PANEL];
    isa.enter(
        #[inline(always)]
        || {
            let diagonal = scores.len() - I::PANEL * I::PANEL;
            hide_future(isa, &mut scores[diagonal..]);
            let mut largest = Row::splat(isa, f32::NEG_INFINITY);
            for scores in scores.chunks_exact(2 * I::PANEL) {
                largest = Row::load(isa, scores).max(Row::load(isa, &scores[I::PANEL..])).max(largest);
            }
            let mut total = Row::splat(isa, 0.0);
            for scores in scores.chunks_exact_mut(I::PANEL) {
                let share = ((Row::load(isa, scores) - largest) * factor).exp2();
                share.store(scores);
                total = total + share;
            }
            total.store(&mut totals);
            largest.mul_add(factor, total.log2()).store(log_sums);
        },
    );
    totals
}

pub(super) fn backward<I: Isa>(
    isa: I,
    tasks: Tasks,
    attention: Attention,
    saved: &AttentionSaved<CpuOps>,
    d_mixed: &Panels,
    d_qkv: &mut Panels,
) {
    let (size, tile) = (attention.head_size, I::PANEL * I::PANEL);
    let d_qkv = Parts::new(&mut d_qkv.data);
    tasks.run(saved.qkv.tiling.shape.sequences * attention.heads, &|task| {
        let head = Head::new(attention, &saved.qkv, task);
        let [q, k, v] = [0, 1, 2].map(|part| head.read(&saved.qkv, part, size));
        let (mixed, d_mixed) = (head.read(&saved.mixed, 0, size), head.read(d_mixed, 0, size));
        let log_sums = head.read(&saved.log_sums, 0, 1);
        let (one, all) = (I::words(size) * I::PANEL, head.panels * I::words(size) * I::PANEL);
        let lengths = [all, all, all, one, one, one, one, tile, tile, tile];
        with_scratch(
            lengths,
            |[k_words, v_words, k_narrow, q_words, d_words, q_narrow, d_narrow, shares, d_scores, words]| {
                let (keys, values) = (paired_panels(isa, k, k_words), paired_panels(isa, v, v_words));
                let keys_by_feature = narrowed(isa, k, k_narrow);
                for panel in 0..head.panels {
                    let (queries, d_out) =
                        (paired(isa, q.panel(panel), q_words), paired(isa, d_mixed.panel(panel), d_words));
                    let queries_by_feature =
                        Lhs::features::<I>(narrowed(isa, q.slice(panel..panel + 1), q_narrow));
                    let d_out_by_feature =
                        Lhs::features::<I>(narrowed(isa, d_mixed.slice(panel..panel + 1), d_narrow));
                    let mean_d_share = dot_features(isa, mixed.panel(panel), d_mixed.panel(panel));
                    for seen in 0..=panel {
                        multiply(
                            isa,
                            Lhs::lanes::<I>(keys.panel(seen), I::PANEL),
                            queries,
                            Start::Zero,
                            shares,
                        );
                        multiply(
                            isa,
                            Lhs::lanes::<I>(values.panel(seen), I::PANEL),
                            d_out,
                            Start::Zero,
                            d_scores,
                        );
                        let queries = [log_sums.panel(panel), &mean_d_share];
                        softmax_gradient(isa, head.scale(), seen == panel, queries, [shares, d_scores]);

                        // SAFETY: this is the head's task, and the three parts differ.
                        let [d_q, d_k, d_v] = [(0, panel), (1, seen), (2, seen)]
                            .map(|(part, panel)| unsafe { head.write::<I>(&d_qkv, (part, 3), size, panel) });
                        let keys = Lhs::features::<I>(keys_by_feature.slice(seen..seen + 1));
                        multiply(isa, keys, paired(isa, d_scores, words), Start::zero_if(seen == 0), d_q);
                        multiply(
                            isa,
                            queries_by_feature,
                            flip(isa, d_scores, words),
                            Start::zero_if(seen == panel),
                            d_k,
                        );
                        multiply(
                            isa,
                            d_out_by_feature,
                            flip(isa, shares, words),
                            Start::zero_if(seen == panel),
                            d_v,
                        );
                    }
                }
            },
        );
    });
}

/// Each token's dot product of two panels.
pub(super) fn dot_features<I: Isa>(isa: I, a: &[f32], b: &[f32]) -> [f32; MAX_PANEL] {
    let mut dots = [0.0; MAX_PANEL];
    isa.enter(
        #[inline(always)]
        || {
            let mut total = Row::splat(isa, 0.0);
            for (a, b) in a.chunks_exact(I::PANEL).zip(b.chunks_exact(I::PANEL)) {
                total = Row::load(isa, a).mul_add(Row::load(isa, b), total);
            }
            total.store(&mut dots);
        },
    );
    dots
}

/// Turns a tile of scores into shares, and the tile of the shares' gradients into that of `q·kᵀ`.
fn softmax_gradient<I: Isa>(
    isa: I,
    scale: f32,
    diagonal: bool,
    [log_sums, mean_d_share]: [&[f32]; 2],
    [scores, gradients]: [&mut [f32]; 2],
) {
    isa.enter(
        #[inline(always)]
        || {
            if diagonal {
                hide_future(isa, scores);
            }
            let (minus_log_sum, offset) =
                (Row::load(isa, log_sums) * -1.0, Row::load(isa, mean_d_share) * -scale);
            for (scores, gradients) in
                scores.chunks_exact_mut(I::PANEL).zip(gradients.chunks_exact_mut(I::PANEL))
            {
                let share = Row::load(isa, scores).mul_add(scale * LOG2_E, minus_log_sum).exp2();
                share.store(scores);
                (share * Row::load(isa, gradients).mul_add(scale, offset)).store(gradients);
            }
        },
    );
}
