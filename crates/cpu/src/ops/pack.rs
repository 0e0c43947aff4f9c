//! Weights as the words that products read, remade once a step.

use std::ops::Range;

use scalelab_ops::{Matrix, ParamLayout, Role};

use crate::{
    buffer::{Buffer, LINE},
    simd::{Engine, Isa, Lhs, narrow, pair},
    tasks::Parts,
};

/// Where one matrix's two packed forms lie.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub matrix: Matrix,
    /// `[rows][column words]`, for the forward product. In f32 that is the master copy itself.
    forward: usize,
    /// `[strips of PANEL columns][row words][PANEL]`, for the product with the transpose.
    backward: usize,
}

/// Every product's weights, ready for both directions.
#[derive(Debug)]
pub struct Packed {
    /// By tensor; `None` for those that no product reads.
    pub(crate) places: Vec<Option<Place>>,
    pub(crate) words: Buffer,
    /// The engine whose layout this is.
    pub(crate) engine: Engine,
}

impl Packed {
    /// Each tensor's place, and the number of words in all.
    pub(crate) fn plan(engine: Engine, layout: &ParamLayout) -> (Vec<Option<Place>>, usize) {
        let (panel, per_word) = (engine.panel(), engine.per_word());
        let mut len = 0;
        let places = layout.tensors().iter().map(|tensor| {
            let matrix @ Matrix { rows, cols, .. } = tensor.matrix;
            (tensor.role == Role::Product).then(|| {
                let forward_len = if per_word == 1 { 0 } else { rows * cols.div_ceil(per_word) };
                let place =
                    Place { matrix, forward: len, backward: len + forward_len.next_multiple_of(LINE) };
                len = place.backward + cols.next_multiple_of(panel) * rows.div_ceil(per_word);
                place
            })
        });
        (places.collect(), len)
    }

    pub(crate) fn new(engine: Engine, layout: &ParamLayout) -> Self {
        let (places, len) = Self::plan(engine, layout);
        Self { places, words: Buffer::zeros(len), engine }
    }
}

impl Place {
    fn strip<I: Isa>(&self, strip: usize, rows: &Range<usize>) -> Range<usize> {
        let start = self.backward + strip * I::words(self.matrix.rows) * I::PANEL;
        start + rows.start / I::PER_WORD * I::PANEL..start + I::words(rows.end) * I::PANEL
    }

    /// Packs `rows`, which start at an even row and whose master copy is `values`.
    ///
    /// # Safety
    /// Nothing else uses these rows of this matrix in `words` meanwhile.
    pub unsafe fn pack<I: Isa>(&self, isa: I, rows: Range<usize>, values: &[f32], words: &Parts) {
        let cols = self.matrix.cols;
        if I::PER_WORD > 1 {
            // SAFETY: these words belong to `rows`.
            let forward =
                unsafe { words.get(self.forward + rows.start * I::words(cols), rows.len() * I::words(cols)) };
            // Rows of even length end on a word, so they convert as one.
            let run = if cols.is_multiple_of(2) { values.len() } else { cols };
            values
                .chunks(run)
                .zip(forward.chunks_mut(I::words(run)))
                .for_each(|(from, to)| narrow(isa, from, to));
        }
        for (strip, first) in (0..cols).step_by(I::PANEL).enumerate() {
            let range = self.strip::<I>(strip, &rows);
            // SAFETY: as above. Lanes past the last column take the next row's values, and are never read.
            pair(isa, &values[first..], cols, unsafe { words.get(range.start, range.len()) });
        }
    }
}

/// One matrix, for the products that read it.
#[derive(Clone, Copy)]
pub(crate) struct Weight<'a> {
    pub place: Place,
    /// Row-major.
    pub master: &'a [f32],
    pub words: &'a [f32],
}

impl<'a> Weight<'a> {
    /// These rows, to multiply a panel of inputs.
    pub fn rows<I: Isa>(&self, rows: Range<usize>) -> Lhs<'a> {
        let words = I::words(self.place.matrix.cols);
        let all = if I::PER_WORD == 1 { self.master } else { &self.words[self.place.forward..] };
        Lhs::row_major(&all[rows.start * words..rows.end * words], words)
    }

    /// The transpose of these rows, which start at an even one, within one strip of columns.
    pub fn transposed<I: Isa>(&self, strip: usize, rows: Range<usize>) -> Lhs<'a> {
        let columns = I::PANEL.min(self.place.matrix.cols - strip * I::PANEL);
        Lhs::lanes::<I>(&self.words[self.place.strip::<I>(strip, &rows)], columns)
    }
}
