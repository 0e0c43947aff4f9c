//! Rotary positions, applied in place to queries and keys, or undone on their gradients.

use scalelab_ops::Attention;

use crate::{
    buffer::Buffer,
    panels::{Panels, Tiling},
    simd::{Isa, Row},
    tasks::Tasks,
};

/// The angles of the last attention seen, as `[panel of a sequence][pair][cos, sin][PANEL]`.
#[derive(Debug, Default)]
pub(super) struct Rotary {
    made_for: Option<(Attention, Tiling)>,
    table: Buffer,
}

impl Rotary {
    fn table(&mut self, attention: Attention, tiling: Tiling) -> &[f32] {
        let (pairs, lanes) = (attention.head_size / 2, tiling.lanes);
        if self.made_for.replace((attention, tiling)) != Some((attention, tiling)) {
            self.table = Buffer::zeros(tiling.panels_per_sequence() * pairs * 2 * lanes);
            for (i, entry) in self.table.chunks_exact_mut(2 * lanes).enumerate() {
                for lane in 0..lanes {
                    let (sin, cos) = attention.rotary_angle(i / pairs * lanes + lane, i % pairs).sin_cos();
                    (entry[lane], entry[lanes + lane]) = (cos as f32, sin as f32);
                }
            }
        }
        &self.table
    }

    /// Turns the queries and keys of `qkv`, forward for a `direction` of 1 and back for −1.
    pub fn turn<I: Isa>(
        &mut self,
        isa: I,
        tasks: Tasks,
        attention: Attention,
        qkv: &mut Panels,
        direction: f32,
    ) {
        if attention.rotary_base.is_none() {
            return;
        }
        let (tiling, half) = (qkv.tiling, attention.head_size / 2 * I::PANEL);
        let table = self.table(attention, tiling);
        tasks.run_on(tiling.panels(), [&mut qkv.data], &|panel, [qkv]| {
            let angles = &table[panel % tiling.panels_per_sequence() * 2 * half..][..2 * half];
            isa.enter(
                #[inline(always)]
                || {
                    for head in qkv.chunks_exact_mut(attention.head_size * I::PANEL).take(2 * attention.heads)
                    {
                        let (xs, ys) = head.split_at_mut(half);
                        let pairs = xs.chunks_exact_mut(I::PANEL).zip(ys.chunks_exact_mut(I::PANEL));
                        for ((xs, ys), angle) in pairs.zip(angles.chunks_exact(2 * I::PANEL)) {
                            let (cos, sin) =
                                (Row::load(isa, angle), Row::load(isa, &angle[I::PANEL..]) * direction);
                            let (x, y) = (Row::load(isa, xs), Row::load(isa, ys));
                            (x * cos - y * sin).store(xs);
                            x.mul_add(sin, y * cos).store(ys);
                        }
                    }
                },
            );
        });
    }
}
