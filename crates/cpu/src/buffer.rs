//! Aligned memory, and scratch space carved from it.

use std::{
    cell::RefCell,
    ops::{Deref, DerefMut},
};

/// Values in a cache line.
pub(crate) const LINE: usize = 16;

/// Zeroed f32 values that start on a cache line. Pages that are never touched take no memory.
#[derive(Debug, Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub(crate) fn zeros(len: usize) -> Self {
        let storage = vec![0.0; len + LINE];
        Self { start: storage.as_ptr().align_offset(4 * LINE).min(LINE), storage, len }
    }

    /// Aligned slices of these lengths, holding anything. The buffer grows if it must, which happens
    /// only on the first pass of a shape.
    pub(crate) fn carve<const N: usize>(&mut self, lengths: [usize; N]) -> [&mut [f32]; N] {
        let needed = lengths.iter().map(|len| len.next_multiple_of(LINE)).sum();
        if self.len < needed {
            *self = Self::zeros(needed);
        }
        let mut rest = &mut **self;
        lengths.map(|len| &mut rest.split_off_mut(..len.next_multiple_of(LINE)).expect("it has grown")[..len])
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.storage[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..self.start + self.len]
    }
}

/// Lends this thread's scratch space to a task, which must not start other tasks.
pub(crate) fn with_scratch<const N: usize>(lengths: [usize; N], task: impl FnOnce([&mut [f32]; N])) {
    thread_local!(static SCRATCH: RefCell<Buffer> = RefCell::default());
    SCRATCH.with_borrow_mut(|scratch| task(scratch.carve(lengths)));
}
