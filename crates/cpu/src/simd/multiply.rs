//! The one matrix product: `out[row][lane] = Σ lhs[row][word] · rhs[word][lane]`.
//!
//! The right side is at most a panel wide and is read as vectors. The left side is broadcast a word
//! at a time, so it may lie in memory any way round.

use std::slice;

use fearless_simd::prelude::*;

use super::{Isa, Strided, isa::Vector, prefetch};

/// The left side. Its depth comes in equal segments, one for each panel that the product sums over.
#[derive(Clone, Copy)]
pub(crate) struct Lhs<'a> {
    data: &'a [f32],
    rows: usize,
    row_stride: usize,
    /// Words in each segment.
    words: usize,
    word_stride: usize,
    segments: usize,
    segment_stride: usize,
}

impl<'a> Lhs<'a> {
    /// `[rows][words]`.
    #[inline(always)]
    pub fn row_major(data: &'a [f32], words: usize) -> Self {
        let rows = data.len() / words;
        Self { data, rows, row_stride: words, words, word_stride: 1, segments: 1, segment_stride: 0 }
    }

    /// A [paired](super::pair) panel: its first `rows` lanes are the rows, and its features the depth.
    pub fn lanes<I: Isa>(data: &'a [f32], rows: usize) -> Self {
        let words = data.len() / I::PANEL;
        Self { data, rows, row_stride: 1, words, word_stride: I::PANEL, segments: 1, segment_stride: 0 }
    }

    /// [Narrowed](super::narrow) panels: their features are the rows, and their tokens the depth.
    #[inline(always)]
    pub fn features<I: Isa>(panels: Strided<'a>) -> Self {
        let first = Self::row_major(panels.panel(0), I::PANEL_WORDS);
        Self { data: panels.data, segments: panels.panels, segment_stride: panels.stride, ..first }
    }

    #[inline(always)]
    fn depth(&self) -> usize {
        self.segments * self.words
    }
}

/// What a product's sums start from.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    Zero,
    /// One value for each row.
    Bias(&'a [f32]),
    /// What the output already holds.
    Output,
}

impl Start<'_> {
    /// Overwrites the output the first time, and adds to it afterwards.
    pub fn zero_if(first: bool) -> Self {
        if first { Self::Zero } else { Self::Output }
    }
}

/// Multiplies by `[depth][PANEL]` words into the panel `out`.
#[inline(never)]
pub(crate) fn multiply<I: Isa>(isa: I, lhs: Lhs, rhs: &[f32], start: Start, out: &mut [f32]) {
    isa.enter(
        #[inline(always)]
        || {
            Product { lhs, rhs, start, out, out_stride: I::PANEL, columns: I::PANEL, cold: false }
                .run::<I, 2>(isa)
        },
    );
}

/// Multiplies [narrowed](super::narrow) panels by `[strips][token words][PANEL]`, and adds to the
/// row-major `[features][columns]` matrix `out`.
#[inline(never)]
pub(crate) fn multiply_strips<I: Isa>(
    isa: I,
    panels: Strided,
    strips: &[f32],
    out: &mut [f32],
    columns: usize,
) {
    isa.enter(
        #[inline(always)]
        move || {
            let (lhs, out_stride) = (Lhs::features::<I>(panels), columns);
            for (first, rhs) in
                (0..columns).step_by(I::PANEL).zip(strips.chunks_exact(lhs.depth() * I::PANEL))
            {
                let (out, columns) = (&mut out[first..], I::PANEL.min(columns - first));
                let product =
                    Product { lhs, rhs, start: Start::Output, out, out_stride, columns, cold: true };
                if columns > I::LANES { product.run::<I, 2>(isa) } else { product.run::<I, 1>(isa) }
            }
        },
    );
}

struct Product<'a> {
    lhs: Lhs<'a>,
    rhs: &'a [f32],
    start: Start<'a>,
    out: &'a mut [f32],
    out_stride: usize,
    columns: usize,
    /// Whether the output's rows are far apart and far from the cache, as a gradient's are.
    cold: bool,
}

impl Product<'_> {
    /// Covers the output with tiles that are `VECTORS` wide.
    #[inline(always)]
    fn run<I: Isa, const VECTORS: usize>(mut self, isa: I) {
        let lhs = self.lhs;
        assert!(lhs.rows > 0 && lhs.depth() > 0 && self.columns <= VECTORS * I::LANES);
        let last_word = (lhs.segments - 1) * lhs.segment_stride + (lhs.words - 1) * lhs.word_stride;
        assert!((lhs.rows - 1) * lhs.row_stride + last_word < lhs.data.len());
        assert!(lhs.depth() * I::PANEL == self.rhs.len());
        assert!((lhs.rows - 1) * self.out_stride + self.columns <= self.out.len());

        let mut row = 0;
        while row < lhs.rows {
            // SAFETY: the operands were checked above, and each arm's rows remain.
            row += unsafe {
                match lhs.rows - row {
                    // A narrow tile needs more rows to hide the latency of its sums.
                    12.. if VECTORS == 1 => self.tile::<I, 12, VECTORS>(isa, row),
                    8.. if I::TILE_ROWS == 8 => self.tile::<I, 8, VECTORS>(isa, row),
                    6..8 | 9.. if I::TILE_ROWS == 6 => self.tile::<I, 6, VECTORS>(isa, row),
                    4.. => self.tile::<I, 4, VECTORS>(isa, row),
                    2.. => self.tile::<I, 2, VECTORS>(isa, row),
                    _ => self.tile::<I, 1, VECTORS>(isa, row),
                }
            };
        }
    }

    /// The micro-kernel: `ROWS` rows from `first` on, summed in registers. Returns `ROWS`.
    ///
    /// # Safety
    /// The rows exist, and the operands hold every element that their sizes and strides name.
    #[inline(always)]
    unsafe fn tile<I: Isa, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        isa: I,
        first: usize,
    ) -> usize {
        let Lhs { data, rows, row_stride, words, word_stride, segments, segment_stride } = self.lhs;
        let out = self.out[first * self.out_stride..].as_mut_ptr();
        let mut sums = [[isa.splat(0.0); VECTORS]; ROWS];
        if let Start::Bias(bias) = self.start {
            for (sums, &bias) in sums.iter_mut().zip(&bias[first..first + ROWS]) {
                *sums = [isa.splat(bias); VECTORS];
            }
        }
        if self.cold {
            for i in 0..ROWS * VECTORS {
                prefetch(out.wrapping_add(i / VECTORS * self.out_stride + i % VECTORS * I::LANES));
            }
        }

        let mut right = self.rhs.as_ptr();
        for segment in 0..segments {
            let mut left = data.as_ptr().wrapping_add(first * row_stride + segment * segment_stride);
            // What follows the left side in memory is usually the next one. Each tile asks for its share.
            let mut ahead = data.as_ptr().wrapping_add(segment * segment_stride + (rows + first) * words);
            for _ in 0..words {
                // SAFETY: this word of the right side exists, by the contract.
                let lanes = unsafe { slice::from_raw_parts(right, I::PANEL) };
                for (row, sums) in sums.iter_mut().enumerate() {
                    // SAFETY: so does this word of the left side.
                    let word = isa.splat(unsafe { *left.add(row * row_stride) });
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        *sum = isa.dot(*sum, word, isa.load(&lanes[vector * I::LANES..]));
                    }
                }
                prefetch(ahead);
                ahead = ahead.wrapping_add(ROWS);
                (left, right) = (left.wrapping_add(word_stride), right.wrapping_add(I::PANEL));
            }
        }

        let add = matches!(self.start, Start::Output);
        if self.columns == VECTORS * I::LANES {
            for (row, sums) in sums.iter().enumerate() {
                // SAFETY: so does this row of the output.
                let to =
                    unsafe { slice::from_raw_parts_mut(out.add(row * self.out_stride), VECTORS * I::LANES) };
                for (to, &sum) in to.chunks_exact_mut(I::LANES).zip(sums) {
                    (if add { sum + isa.load(to) } else { sum }).store_slice(to);
                }
            }
        } else {
            // The copy lets `sums` itself stay in registers.
            let (spilled, rows) = (sums, self.out[first * self.out_stride..].chunks_mut(self.out_stride));
            store_ragged::<I, VECTORS>(&spilled, rows, self.columns, add);
        }
        ROWS
    }
}

#[inline(never)]
fn store_ragged<I: Isa, const VECTORS: usize>(
    sums: &[[Vector<I>; VECTORS]],
    rows: slice::ChunksMut<f32>,
    columns: usize,
    add: bool,
) {
    for (to, sums) in rows.zip(sums) {
        for (to, sum) in to[..columns].chunks_mut(I::LANES).zip(sums) {
            to.iter_mut().zip(sum.as_slice()).for_each(|(to, &sum)| *to = if add { *to + sum } else { sum });
        }
    }
}
