//! The building blocks of every kernel, written once and generic over the instruction set.
//!
//! Activations lie in *panels*: `[feature][PANEL tokens]`, where `PANEL` is two vectors. With tokens in
//! the lanes, norms and softmaxes never sum across a vector, and any width fills the lanes.
//!
//! Matrix products read 32-bit *words*. A word is one f32, or two bf16 values that are neighbours along
//! the product's depth. Words are stored as `f32` bit patterns.

mod isa;
mod level;
mod multiply;
mod row;
mod words;

pub(crate) use isa::{Isa, MAX_PANEL};
pub use level::Level;
pub(crate) use level::{Engine, dispatch};
pub(crate) use multiply::{Lhs, Start, multiply, multiply_strips};
pub(crate) use row::Row;
pub(crate) use words::{Strided, flip, narrow, narrowed, pair, paired, paired_panels, set_word_value};

/// Asks for the cache line at any address, valid or not.
#[inline(always)]
pub(crate) fn prefetch(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}
