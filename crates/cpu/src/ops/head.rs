//! The output head, cross-entropy and their gradients in one sweep over the vocabulary.
//!
//! Logits exist a few rows at a time. Each becomes `e = exp(logit − shift)`, where the shift is the
//! target's logit: unlike the largest, it is known beforehand. With `rest` the sum of `e` over the other
//! ids and `total` the sum over all, the gradient of a logit is `e / total`, or `−rest / total` for the
//! target. Division by `total` commutes with both products, so the input's gradient accumulates during
//! the sweep. Only the table's gradient must wait, and for it a block of tokens keeps its `e` as words.

use std::{f32::consts::LOG2_E, ops::Range};

use scalelab_ops::NO_TARGET;

use super::{Work, attention::dot_features, embed::gather, linear::HOT_ROWS, pack::Weight};
use crate::{
    buffer::{LINE, with_scratch},
    panels::{Panels, Tokens},
    simd::{
        Isa, MAX_PANEL, Row, Start, Strided, flip, multiply, multiply_strips, paired_panels, prefetch,
        set_word_value,
    },
    tasks::{Parts, Tasks, piece},
};

/// If a logit exceeds its shift by more, the block is swept again with the largest logit as the shift.
const MOST_EXCESS: f32 = 40.0;
/// The most slabs that the vocabulary is cut into for threads.
const MOST_SLABS: usize = 32;

/// How many tokens share one pass over the table and its gradient. A wider table needs more to repay
/// that traffic, and a small vocabulary keeps more of them in cache.
pub(crate) fn block_tokens(vocabulary: usize, width: usize) -> usize {
    (4 * width).max((128 << 10) / vocabulary).clamp(64, 256)
}

/// Where the gradients go.
pub(super) struct Backward<'a> {
    pub scale: f32,
    pub d_table: &'a mut [f32],
    pub d_input: &'a mut Panels,
}

/// What one slab of the vocabulary finds for one panel. The input's gradient follows these rows.
const REST: usize = 0;
const LARGEST: usize = 1;
const TARGET: usize = 2;
const FINDINGS: usize = 3;

/// A block of panels on its way through the vocabulary.
struct Sweep<'a, I> {
    isa: I,
    table: Weight<'a>,
    /// Rows of the table in each slab.
    slab: usize,
    inputs: Strided<'a>,
    targets: &'a [u32],
    training: bool,
}

pub(super) fn loss<I: Isa>(
    work: Work<I>,
    table: Weight,
    input: &Panels,
    batch: &mut Tokens,
    mut backward: Option<Backward>,
) {
    let Work { isa, tasks, shared } = work;
    let (vocabulary, width, training) = (table.place.matrix.rows, input.width, backward.is_some());
    let slab = vocabulary.div_ceil(MOST_SLABS).max(1024).next_multiple_of(HOT_ROWS);
    let slabs = vocabulary.div_ceil(slab);
    let block = block_tokens(vocabulary, width).div_ceil(I::PANEL);
    let (len, flipped) = (width * I::PANEL, I::PANEL_WORDS * I::PANEL);

    for index in 0..input.tiling.panels().div_ceil(block) {
        let panels = piece(index, block, input.tiling.panels());
        let (count, slots) = (panels.len(), panels.start * I::PANEL..panels.end * I::PANEL);
        let [words, target_rows, shifts, findings, kept, strips] = shared.carve([
            count * I::words(width) * I::PANEL,
            count * len,
            count * I::PANEL,
            count * slabs * (FINDINGS * I::PANEL + len),
            usize::from(training) * count * kept_stride::<I>(vocabulary),
            width.div_ceil(I::PANEL) * count * flipped,
        ]);
        let (inputs, targets) =
            (input.features(0..width).slice(panels.clone()), &batch.targets[slots.clone()]);
        for (panel, (rows, shifts)) in
            target_rows.chunks_mut(len).zip(shifts.chunks_mut(I::PANEL)).enumerate()
        {
            let ids =
                targets[panel * I::PANEL..].iter().map(|&id| if id == NO_TARGET { 0 } else { id as usize });
            gather::<I>(table.master, ids, rows);
            shifts.copy_from_slice(&dot_features(isa, inputs.panel(panel), rows)[..I::PANEL]);
        }

        let sweep = Sweep { isa, table, slab, inputs: paired_panels(isa, inputs, words), targets, training };
        if !sweep.run(tasks, shifts, findings, kept) {
            sweep.run(tasks, shifts, findings, kept);
        }

        for (panel, findings) in findings.chunks_mut(findings.len() / count).enumerate() {
            let lanes = piece(panel, I::PANEL, targets.len());
            let (rests, losses) =
                (&findings[REST * I::PANEL..], &mut batch.losses[slots.clone()][lanes.clone()]);
            let totals = score(isa, findings, &shifts[lanes.clone()], &targets[lanes.clone()], losses);
            let Some(Backward { scale, d_input, .. }) = &mut backward else { continue };

            let mut factors = [0.0; MAX_PANEL];
            for (lane, &target) in targets[lanes].iter().enumerate().filter(|&(_, &id)| id != NO_TARGET) {
                factors[lane] = *scale / totals[lane];
                let row = panel * kept_stride::<I>(vocabulary) + target as usize * I::PANEL_WORDS;
                set_word_value::<I>(&mut kept[row..], lane, -rests[lane]);
            }
            let (d_input, rows) = (
                &mut d_input.data[(panels.start + panel) * len..][..len],
                &mut target_rows[panel * len..][..len],
            );
            finish_input(isa, [findings, &factors, inputs.panel(panel)], rows, d_input);
            for (strip, features) in rows.chunks(I::PANEL * I::PANEL).enumerate() {
                flip(isa, features, &mut strips[(strip * count + panel) * flipped..]);
            }
        }

        let Some(Backward { d_table, .. }) = &mut backward else { continue };
        let (d_table, kept, strips) = (Parts::new(d_table), &*kept, &*strips);
        tasks.run(vocabulary.div_ceil(HOT_ROWS), &|task| {
            let rows = piece(task, HOT_ROWS, vocabulary);
            let (data, stride) = (&kept[rows.start * I::PANEL_WORDS..], kept_stride::<I>(vocabulary));
            let kept = Strided { data, len: rows.len() * I::PANEL_WORDS, stride, panels: count };
            // SAFETY: these rows are this task's alone.
            let d_table = unsafe { d_table.get(rows.start * width, rows.len() * width) };
            multiply_strips(isa, kept, strips, d_table, width);
        });
    }
}

/// Words between the kept `e` of two panels. The extra lines keep them out of each other's cache sets.
fn kept_stride<I: Isa>(vocabulary: usize) -> usize {
    vocabulary * I::PANEL_WORDS + 8 * LINE
}

impl<I: Isa> Sweep<'_, I> {
    /// Fills `findings`, which is `[panel][slab]`, and leaves each panel's sums in its first slab's.
    /// If a shift was too low for that, raises it and returns `false`.
    fn run(&self, tasks: Tasks, shifts: &mut [f32], findings: &mut [f32], kept: &mut [f32]) -> bool {
        let (vocabulary, panels) = (self.table.place.matrix.rows, self.inputs.panels);
        let slabs = vocabulary.div_ceil(self.slab);
        let found = findings.len() / (panels * slabs);
        // Panels never mix, so their grouping may follow the threads. Together they share the table's rows.
        let group = if tasks == Tasks::Spread && slabs < MOST_SLABS { 2 } else { panels };
        let (all_findings, all_kept, current) = (Parts::new(findings), Parts::new(kept), &*shifts);
        tasks.run(slabs * panels.div_ceil(group), &|task| {
            let (slab, group) = (task % slabs, piece(task / slabs, group, panels));
            let ids = piece(slab, self.slab, vocabulary);
            with_scratch([HOT_ROWS * I::PANEL], |[logits]| {
                for first in ids.clone().step_by(HOT_ROWS) {
                    let rows = first..ids.end.min(first + HOT_ROWS);
                    for panel in group.clone() {
                        // SAFETY: this slab of this panel is this task's alone.
                        let findings = unsafe { all_findings.get((panel * slabs + slab) * found, found) };
                        let logits = &mut logits[..rows.len() * I::PANEL];
                        let start = panel * kept_stride::<I>(vocabulary) + first * I::PANEL_WORDS;
                        // SAFETY: as above.
                        let kept = self
                            .training
                            .then(|| unsafe { all_kept.get(start, rows.len() * I::PANEL_WORDS) });
                        self.form_logits(panel, rows.clone(), logits, findings);
                        let words =
                            exponentiate(self.isa, &current[panel * I::PANEL..], logits, kept, findings);
                        if !self.training {
                            continue;
                        }
                        for (strip, out) in
                            findings[FINDINGS * I::PANEL..].chunks_mut(I::PANEL * I::PANEL).enumerate()
                        {
                            let table = self.table.transposed::<I>(strip, rows.clone());
                            multiply(self.isa, table, words, Start::zero_if(first == ids.start), out);
                        }
                    }
                }
            });
        });

        let mut settled = true;
        for (findings, shifts) in findings.chunks_mut(slabs * found).zip(shifts.chunks_mut(I::PANEL)) {
            let (sums, others) = findings.split_at_mut(found);
            others.chunks(found).for_each(|slab| merge(self.isa, slab, sums, self.training));
            for (shift, &largest) in shifts.iter_mut().zip(&sums[LARGEST * I::PANEL..]) {
                if largest - *shift > MOST_EXCESS {
                    (*shift, settled) = (largest, false);
                }
            }
        }
        settled
    }

    /// Fills `logits` for these rows of the table. The targets' go to the findings instead, leaving −∞.
    fn form_logits(&self, panel: usize, rows: Range<usize>, logits: &mut [f32], findings: &mut [f32]) {
        let isa = self.isa;
        multiply(isa, self.table.rows::<I>(rows.clone()), self.inputs.panel(panel), Start::Zero, logits);
        isa.enter(
            #[inline(always)]
            || {
                if rows.start.is_multiple_of(self.slab) {
                    findings[..FINDINGS * I::PANEL].fill(0.0);
                    findings[LARGEST * I::PANEL..][..I::PANEL].fill(f32::NEG_INFINITY);
                }
                let targets = &self.targets[panel * I::PANEL..][..I::PANEL];
                let mut here = 0u32;
                for (lane, &target) in targets.iter().enumerate() {
                    here |= u32::from(target.wrapping_sub(rows.start as u32) < rows.len() as u32) << lane;
                }
                while here != 0 {
                    let lane = here.trailing_zeros() as usize;
                    let logit = &mut logits[(targets[lane] as usize - rows.start) * I::PANEL + lane];
                    findings[TARGET * I::PANEL + lane] = std::mem::replace(logit, f32::NEG_INFINITY);
                    here &= here - 1;
                }
            },
        );
    }
}

/// Adds some rows' `e` to the findings. In training, also narrows them into `kept`, and gives them
/// [paired](crate::simd::pair) in place of the logits.
fn exponentiate<'a, I: Isa>(
    isa: I,
    shifts: &[f32],
    logits: &'a mut [f32],
    mut kept: Option<&mut [f32]>,
    findings: &mut [f32],
) -> &'a [f32] {
    let rows = logits.len() / I::PANEL;
    isa.enter(
        #[inline(always)]
        || {
            let offset = Row::load(isa, shifts) * -LOG2_E;
            let (mut rest, mut largest) =
                (Row::splat(isa, 0.0), Row::load(isa, &findings[LARGEST * I::PANEL..]));
            for word in 0..I::words(rows) {
                let mut pair = [Row::splat(isa, 0.0); 2];
                for (i, e) in pair[..I::PER_WORD].iter_mut().enumerate() {
                    let row = word * I::PER_WORD + i;
                    let Some(logit) = logits.get(row * I::PANEL..(row + 1) * I::PANEL) else { break };
                    let logit = Row::load(isa, logit);
                    *e = logit.mul_add(LOG2_E, offset).exp2();
                    (rest, largest) = (rest + *e, logit.max(largest));
                    if let Some(kept) = &mut kept {
                        let to = &mut kept[row * I::PANEL_WORDS..];
                        prefetch(to.as_ptr().wrapping_add(HOT_ROWS * I::PANEL_WORDS));
                        e.store_narrowed(isa, to);
                    }
                }
                if kept.is_some() {
                    pair[0].paired(isa, pair[1]).store(&mut logits[word * I::PANEL..]);
                }
            }
            (rest + Row::load(isa, &findings[REST * I::PANEL..])).store(&mut findings[REST * I::PANEL..]);
            largest.store(&mut findings[LARGEST * I::PANEL..]);
        },
    );
    &logits[..I::words(rows) * I::PANEL]
}

/// Adds one slab's findings to the sums.
fn merge<I: Isa>(isa: I, slab: &[f32], sums: &mut [f32], training: bool) {
    let rows = if training { usize::MAX } else { FINDINGS };
    isa.enter(
        #[inline(always)]
        || {
            for (row, (from, to)) in
                slab.chunks_exact(I::PANEL).zip(sums.chunks_exact_mut(I::PANEL)).enumerate().take(rows)
            {
                let (found, sum) = (Row::load(isa, from), Row::load(isa, to));
                (if row == LARGEST { sum.max(found) } else { sum + found }).store(to);
            }
        },
    );
}

/// Stores a panel's losses, and gives its totals.
fn score<I: Isa>(
    isa: I,
    findings: &[f32],
    shifts: &[f32],
    targets: &[u32],
    losses: &mut [f32],
) -> [f32; MAX_PANEL] {
    let mut totals = [0.0; MAX_PANEL];
    isa.enter(
        #[inline(always)]
        || {
            let excess = (Row::load(isa, &findings[TARGET * I::PANEL..]) - Row::load(isa, shifts)) * LOG2_E;
            let total = Row::load(isa, &findings[REST * I::PANEL..]) + excess.exp2();
            total.store(&mut totals);
            ((total.log2() - excess) * LOG2_E.recip()).store(losses);
        },
    );
    losses.iter_mut().zip(targets).filter(|&(_, &id)| id == NO_TARGET).for_each(|(loss, _)| *loss = 0.0);
    totals
}

/// Sets `d_input = factor·(Σ e·table − rest·target_row)`, then reuses `target_rows` for `factor·input`.
fn finish_input<I: Isa>(
    isa: I,
    [findings, factors, input]: [&[f32]; 3],
    target_rows: &mut [f32],
    d_input: &mut [f32],
) {
    isa.enter(
        #[inline(always)]
        || {
            let (factor, minus_rest) =
                (Row::load(isa, factors), Row::load(isa, &findings[REST * I::PANEL..]) * -1.0);
            let from =
                findings[FINDINGS * I::PANEL..].chunks_exact(I::PANEL).zip(input.chunks_exact(I::PANEL));
            let to = target_rows.chunks_exact_mut(I::PANEL).zip(d_input.chunks_exact_mut(I::PANEL));
            for ((others, input), (target_row, d_input)) in from.zip(to) {
                (Row::load(isa, target_row).mul_add(minus_rest, Row::load(isa, others)) * factor)
                    .store(d_input);
                (Row::load(isa, input) * factor).store(target_row);
            }
        },
    );
}
