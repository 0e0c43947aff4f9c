//! Sums over tokens are split between blocks. Each block writes its part to memory of its own, and one
//! kernel at the end of the backward pass adds them all up, so results never depend on timing.

use scalelab_ops::{ParamLayout, Result};

use super::CudaOps;
use crate::{
    driver::Address,
    kernel::{Launch, device_struct},
};

const THREADS: usize = 256;

device_struct! {
    /// See `sum_partials.cu`.
    struct Span { from: Address, to: Address, parts: i32, stride: i32, count: i32, ways: i32 }
}

/// Parts of one tensor's gradient that are yet to be added to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Partials {
    from: Address,
    to: Address,
    parts: usize,
    stride: usize,
}

impl Partials {
    fn spans(self) -> impl Iterator<Item = Span> {
        // A thread adds about four parts before the teams meet.
        let ways = self.parts.div_ceil(4).next_power_of_two().min(32);
        let length = 4 * THREADS / ways;
        (0..self.stride).step_by(length).map(move |first| Span {
            from: self.from + 4 * first as u64,
            to: self.to + 4 * first as u64,
            parts: self.parts as i32,
            stride: self.stride as i32,
            count: length.min(self.stride - first) as i32,
            ways: ways as i32,
        })
    }
}

impl CudaOps {
    /// Where the next launch is to write each gradient, given as (address, length, number of parts).
    /// With no parts, that is the gradient itself.
    pub(super) fn partials<const N: usize>(
        &mut self,
        wanted: [(Address, usize, usize); N],
    ) -> Result<[Address; N]> {
        // A tensor that is used twice in a pass would overwrite its first parts.
        if self.pending.iter().any(|pending| wanted.iter().any(|&(to, ..)| to == pending.to)) {
            self.sum_partials()?;
        }
        let mut addresses = wanted.map(|(to, ..)| to);
        for (address, (to, count, parts)) in addresses.iter_mut().zip(wanted) {
            if to != 0 && parts > 0 {
                let stride = count.next_multiple_of(ParamLayout::ALIGN);
                *address = self.queue.scratch::<f32>("partial sums", [to, count as u64], parts * stride)?;
                self.pending.push(Partials { from: *address, to, parts, stride });
            }
        }
        Ok(addresses)
    }

    pub(super) fn sum_partials(&mut self) -> Result<()> {
        let spans: Vec<_> = self.pending.drain(..).flat_map(Partials::spans).collect();
        if !spans.is_empty() {
            let table = self.queue.constant(&spans)?;
            self.queue
                .push(Launch::new("sum_partials", THREADS, table).grid(spans.len(), 1).shared(16 * THREADS));
        }
        Ok(())
    }
}

/// How many parts a `GradientShare` leaves: none if it is not split, for then it adds to the gradient itself.
pub(super) fn parts_of(splits: usize) -> usize {
    if splits > 1 { splits } else { 0 }
}
