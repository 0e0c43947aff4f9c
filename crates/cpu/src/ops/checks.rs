//! Turns operands that do not fit together into errors, before a kernel sees them.

use scalelab_ops::{
    Attention, AttentionSaved, Embedding, Error, Matrix, NO_TARGET, Result, Weights, dropout::Dropout,
};

use super::{
    CpuOps,
    pack::{Packed, Weight},
};
use crate::{
    buffer::Buffer,
    panels::{Panels, Tokens},
};

impl CpuOps {
    pub(super) fn expect_own(&self, packed: &Packed) -> Result<()> {
        if packed.engine.sizes() == self.engine.sizes() {
            return Ok(());
        }
        Err(Error::Unsupported("these weights were allocated for another SIMD level or precision".into()))
    }

    /// A product's matrix, if `weights` holds it packed for this engine.
    pub(super) fn weight<'a>(&self, weights: &'a Weights<Self>, matrix: Matrix) -> Result<Weight<'a>> {
        self.expect_own(&weights.packed)?;
        let place =
            weights.packed.places.get(matrix.index).copied().flatten().filter(|place| place.matrix == matrix);
        let place = place
            .ok_or_else(|| Error::Unsupported(format!("{matrix:?} is not a product of the packed layout")))?;
        Ok(Weight { place, master: values(&weights.flat, matrix)?, words: &weights.packed.words })
    }

    pub(super) fn expect_embedding(
        &self,
        flat: &Buffer,
        tables: Embedding,
        batch: &Tokens,
        panels: &Panels,
    ) -> Result<()> {
        for table in [tables.tokens].into_iter().chain(tables.positions) {
            values(flat, table)?;
            panels.expect("embed", self.tiling(batch.tiling.shape), table.cols)?;
        }
        let context = batch.tiling.shape.context;
        let covered = tables.positions.map_or(context, |table| table.rows.min(context));
        Error::expect_count("embed", "learned positions", context, covered)?;
        expect_ids("embed", &batch.inputs, tables.tokens)
    }

    /// Fails unless each of `operands` has the given width, and the first one's batch.
    pub(super) fn expect<'a>(
        &self,
        operation: &'static str,
        operands: impl IntoIterator<Item = (Option<&'a Panels>, usize)>,
    ) -> Result<()> {
        let mut shape = None;
        let mut present = operands.into_iter().filter_map(|(panels, width)| Some((panels?, width)));
        present.try_for_each(|(panels, width)| {
            panels.expect(operation, self.tiling(*shape.get_or_insert(panels.tiling.shape)), width)
        })
    }

    pub(super) fn expect_attention(
        &self,
        attention: Attention,
        saved: &AttentionSaved<Self>,
        more: [Option<&Panels>; 2],
    ) -> Result<()> {
        let width = attention.heads * attention.head_size;
        let saved = [
            (Some(&saved.qkv), 3 * width),
            (Some(&saved.mixed), width),
            (Some(&saved.log_sums), attention.heads),
        ];
        self.expect("attention", saved.into_iter().chain(more.into_iter().zip([width, 3 * width])))
    }
}

pub(super) fn expect_ids(operation: &'static str, ids: &[u32], table: Matrix) -> Result<()> {
    match ids.iter().find(|&&id| id != NO_TARGET && id as usize >= table.rows) {
        Some(id) => Err(Error::Mismatch {
            operation,
            expected: format!("ids below {}", table.rows),
            got: id.to_string(),
        }),
        None => Ok(()),
    }
}

pub(super) fn expect_masks(dropout: Option<(Dropout, &Tokens)>, sum: &Panels) -> Result<()> {
    dropout.map_or(Ok(()), |(_, batch)| sum.expect("dropout", batch.tiling, sum.width))
}

pub(super) fn values(flat: &Buffer, matrix: Matrix) -> Result<&[f32]> {
    flat.get(matrix.range())
        .ok_or_else(|| Error::Unsupported(format!("{matrix:?} ends past the flat buffer")))
}

pub(super) fn gradients<const N: usize>(
    grads: &mut Buffer,
    matrices: [Matrix; N],
) -> Result<[&mut [f32]; N]> {
    let parts = grads.get_disjoint_mut(matrices.map(|matrix| matrix.range()));
    parts.map_err(|cause| Error::Unsupported(format!("the gradients of {matrices:?}: {cause}")))
}
