//! Turns panels into the words that products read. There are three ways, by what the product sums over
//! and which side the panel stands on:
//!
//! | Function | Sums over | From `[features][PANEL]` to | Side |
//! |---|---|---|---|
//! | [`pair`] | features | `[feature words][PANEL]` | either |
//! | [`narrow`] | tokens | `[features][token words]` | left |
//! | [`flip`] | tokens | `[token words][PANEL features]` | right |
//!
//! In f32 the first two change nothing, so [`paired`] and [`narrowed`] skip the copy.

use fearless_simd::prelude::*;

use super::{Isa, MAX_PANEL, Row, prefetch};
use crate::buffer::LINE;

/// How many values ahead of its reading a pass asks for memory.
const AHEAD: usize = 1024;

/// The same few features of several panels.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a> {
    /// From the first panel's first feature on.
    pub data: &'a [f32],
    /// The values of each panel.
    pub len: usize,
    /// From one panel to the next.
    pub stride: usize,
    pub panels: usize,
}

impl<'a> Strided<'a> {
    pub fn panel(&self, index: usize) -> &'a [f32] {
        &self.data[index * self.stride..][..self.len]
    }

    /// Only the given panels.
    pub fn slice(self, panels: std::ops::Range<usize>) -> Self {
        Self { data: &self.data[panels.start * self.stride..], panels: panels.len(), ..self }
    }

    /// Converts each panel into `len` words of `scratch`.
    fn convert<'b>(
        self,
        len: usize,
        scratch: &'b mut [f32],
        convert: impl Fn(&[f32], &mut [f32]),
    ) -> Strided<'b> {
        for (index, to) in scratch[..self.panels * len].chunks_exact_mut(len).enumerate() {
            convert(self.panel(index), to);
        }
        Strided { data: scratch, len, stride: len, panels: self.panels }
    }
}

/// The start of a slice, with zeros past its end.
#[inline(always)]
fn load_padded<I: Isa>(isa: I, from: &[f32]) -> Row<I> {
    if from.len() >= I::PANEL {
        return Row::load(isa, from);
    }
    let mut padded = [0.0; MAX_PANEL];
    padded[..from.len()].copy_from_slice(from);
    Row::load(isa, &padded)
}

/// Fills `to` with the words of rows that start `stride` apart, taking the first [`Isa::PANEL`] values
/// of each. An odd last row pairs with zeros.
pub(crate) fn pair<I: Isa>(isa: I, from: &[f32], stride: usize, to: &mut [f32]) {
    isa.enter(
        #[inline(always)]
        || {
            for (rows, to) in from.chunks(I::PER_WORD * stride).zip(to.chunks_exact_mut(I::PANEL)) {
                // The first to read a panel often finds it outside the cache.
                for line in (0..I::PER_WORD * I::PANEL).step_by(LINE) {
                    prefetch(rows.as_ptr().wrapping_add(AHEAD + line));
                }
                let next = load_padded(isa, rows.get(stride..).unwrap_or_default());
                load_padded(isa, rows).paired(isa, next).store(to);
            }
        },
    );
}

/// A panel as words along its features, in `scratch` if they differ from it.
pub(crate) fn paired<'a, I: Isa>(isa: I, panel: &'a [f32], scratch: &'a mut [f32]) -> &'a [f32] {
    if I::PER_WORD == 1 {
        return panel;
    }
    let words = &mut scratch[..I::words(panel.len() / I::PANEL) * I::PANEL];
    pair(isa, panel, I::PANEL, words);
    words
}

/// [`paired`] for several panels.
pub(crate) fn paired_panels<'a, I: Isa>(isa: I, panels: Strided<'a>, scratch: &'a mut [f32]) -> Strided<'a> {
    if I::PER_WORD == 1 {
        return panels;
    }
    panels.convert(I::words(panels.len / I::PANEL) * I::PANEL, scratch, |from, to| {
        pair(isa, from, I::PANEL, to)
    })
}

/// Fills `to` with the words of consecutive values. An odd last value pairs with zero.
pub(crate) fn narrow<I: Isa>(isa: I, from: &[f32], to: &mut [f32]) {
    if I::PER_WORD == 1 {
        return to.copy_from_slice(from);
    }
    isa.enter(
        #[inline(always)]
        || {
            let (whole, rest) = from.split_at(from.len() / I::PANEL * I::PANEL);
            let (to_whole, to_rest) = to.split_at_mut(whole.len() / 2);
            for (from, to) in whole.chunks_exact(I::PANEL).zip(to_whole.chunks_exact_mut(I::LANES)) {
                Row::load(isa, from).store_narrowed(isa, to);
            }
            if !rest.is_empty() {
                let [low, high] = load_padded(isa, rest).0;
                to_rest.copy_from_slice(&isa.pair_lanes(low, high).as_slice()[..to_rest.len()]);
            }
        },
    );
}

/// Panels as words along their tokens, in `scratch` if they differ from them.
pub(crate) fn narrowed<'a, I: Isa>(isa: I, panels: Strided<'a>, scratch: &'a mut [f32]) -> Strided<'a> {
    if I::PER_WORD == 1 {
        return panels;
    }
    panels.convert(panels.len / 2, scratch, |from, to| narrow(isa, from, to))
}

/// Transposes at most [`Isa::PANEL`] features of a panel into `[PANEL_WORDS][PANEL]`. The lanes of
/// missing features hold anything.
pub(crate) fn flip<'a, I: Isa>(isa: I, from: &[f32], to: &'a mut [f32]) -> &'a [f32] {
    let to = &mut to[..I::PANEL_WORDS * I::PANEL];
    isa.enter(
        #[inline(always)]
        || {
            for (half, features) in from.chunks(I::LANES * I::PANEL).take(2).enumerate() {
                for (part, to) in to.chunks_exact_mut(I::LANES * I::PANEL).enumerate() {
                    let mut square = [isa.splat(0.0); MAX_PANEL / 2];
                    for (feature, vector) in square[..I::LANES].iter_mut().enumerate() {
                        if let Some(row) = features.get(feature * I::PANEL..(feature + 1) * I::PANEL) {
                            *vector = match I::PER_WORD {
                                1 => isa.load(&row[part * I::LANES..]),
                                _ => isa.pair_lanes(isa.load(row), isa.load(&row[I::LANES..])),
                            };
                        }
                    }
                    // Each perfect shuffle moves one bit of the index from the row to the column.
                    for _ in 0..I::LANES.ilog2() {
                        let before = square;
                        for i in 0..I::LANES / 2 {
                            (square[2 * i], square[2 * i + 1]) =
                                before[i].interleave(before[i + I::LANES / 2]);
                        }
                    }
                    for (word, vector) in square[..I::LANES].iter().enumerate() {
                        vector.store_slice(&mut to[word * I::PANEL + half * I::LANES..][..I::LANES]);
                    }
                }
            }
        },
    );
    to
}

/// Overwrites the `index`th value of a run of words.
pub(crate) fn set_word_value<I: Isa>(words: &mut [f32], index: usize, value: f32) {
    let word = &mut words[index / I::PER_WORD];
    *word = if I::PER_WORD == 1 {
        value
    } else {
        let (rounded, shift) = (value.to_bits().saturating_add(0x8000) >> 16, index % 2 * 16);
        f32::from_bits(word.to_bits() & !(0xffff << shift) | rounded << shift)
    };
}
