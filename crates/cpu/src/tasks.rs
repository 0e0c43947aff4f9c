//! Splits one operation over threads. Tasks write disjoint outputs and are cut by shape alone, so
//! running them in turn or side by side gives the same bits.

use std::{marker::PhantomData, ops::Range, slice};

use rayon::prelude::*;

/// Where an operation's tasks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tasks {
    /// In order, on the calling thread.
    InTurn,
    /// On the current rayon pool.
    Spread,
}

impl Tasks {
    pub fn on(threads: usize) -> Self {
        if threads > 1 { Self::Spread } else { Self::InTurn }
    }

    /// Calls `task` once for each index below `count`.
    pub fn run(self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        match self {
            Self::Spread if count > 1 => (0..count).into_par_iter().for_each(task),
            _ => (0..count).for_each(task),
        }
    }

    /// Cuts each of `outputs` into `count` equal chunks, and hands each task its own.
    pub fn run_on<const N: usize>(
        self,
        count: usize,
        outputs: [&mut [f32]; N],
        task: &(dyn Fn(usize, [&mut [f32]; N]) + Sync),
    ) {
        let outputs = outputs.map(|output| (output.len() / count, Parts::new(output)));
        self.run(count, &|index| {
            // SAFETY: each index comes once, and has its own chunk.
            task(index, outputs.each_ref().map(|(len, parts)| unsafe { parts.get(index * len, *len) }));
        });
    }
}

/// The `index`th piece of `0..total`, cut every `size`.
pub(crate) fn piece(index: usize, size: usize, total: usize) -> Range<usize> {
    index * size..total.min((index + 1) * size)
}

/// An output that tasks divide among themselves in a way that `chunks_mut` cannot express.
pub(crate) struct Parts<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it stands for a `&mut [f32]`, and `get` leaves disjointness to its caller.
unsafe impl Sync for Parts<'_> {}

impl<'a> Parts<'a> {
    pub fn new(whole: &'a mut [f32]) -> Self {
        Self { start: whole.as_mut_ptr(), len: whole.len(), borrow: PhantomData }
    }

    /// # Safety
    /// No other part that overlaps this one is in use while it is.
    pub unsafe fn get(&self, start: usize, len: usize) -> &'a mut [f32] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: it is in bounds, and the caller rules out overlap.
        unsafe { slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}
