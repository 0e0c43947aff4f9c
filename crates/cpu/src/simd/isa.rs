//! What differs between instruction sets.

use fearless_simd::prelude::*;

/// One native vector of f32 values, or of words.
pub(crate) type Vector<I> = <<I as Isa>::Simd as Simd>::f32s;

/// The widest [`Isa::PANEL`].
pub(crate) const MAX_PANEL: usize = 32;

/// An instruction set and a precision. A value proves that the processor has the instructions.
///
/// The provided methods do bf16 in software, and so define what a processor's own instructions do.
pub(crate) trait Isa: Copy + Send + Sync {
    type Simd: Simd;
    /// Rows of the micro-kernel's tile: 8 with 32 vector registers, 6 with 16.
    const TILE_ROWS: usize;
    /// Values in a word: 1 in f32, 2 in bf16.
    const PER_WORD: usize;
    const LANES: usize = Vector::<Self>::LEN;
    /// Tokens in a panel.
    const PANEL: usize = 2 * Self::LANES;
    /// Words that hold one feature of a panel's tokens.
    const PANEL_WORDS: usize = Self::PANEL / Self::PER_WORD;

    fn simd(self) -> Self::Simd;

    /// Runs `kernel`, which must be `#[inline(always)]`, compiled for these instructions.
    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        self.simd().vectorize(kernel)
    }

    /// Words that hold this many values.
    #[inline(always)]
    fn words(values: usize) -> usize {
        values.div_ceil(Self::PER_WORD)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector<Self> {
        Vector::<Self>::splat(self.simd(), value)
    }

    #[inline(always)]
    fn load(self, from: &[f32]) -> Vector<Self> {
        Vector::<Self>::from_slice(self.simd(), &from[..Self::LANES])
    }

    /// Adds to each lane of `sum` the dot product of the words of `a` and `b`.
    #[inline(always)]
    fn dot(self, sum: Vector<Self>, a: Vector<Self>, b: Vector<Self>) -> Vector<Self> {
        if Self::PER_WORD == 1 {
            return a.mul_add(b, sum);
        }
        let (a, b, from_bits) = (a.to_bits(), b.to_bits(), Vector::<Self>::from_bits);
        let sum = from_bits(a & 0xffff_0000).mul_add(from_bits(b & 0xffff_0000), sum);
        from_bits(a << 16).mul_add(from_bits(b << 16), sum)
    }

    /// The bf16 words `(first[i], second[i])`.
    #[inline(always)]
    fn pair_vectors(self, first: Vector<Self>, second: Vector<Self>) -> Vector<Self> {
        let [first, second] =
            [first.to_bits(), second.to_bits()].map(|bits| bits + ((bits >> 16) & 1) + 0x7fff);
        Vector::<Self>::from_bits((first >> 16) | (second & 0xffff_0000))
    }

    /// The bf16 words of neighbouring lanes: those of `low`, then those of `high`.
    #[inline(always)]
    fn pair_lanes(self, low: Vector<Self>, high: Vector<Self>) -> Vector<Self> {
        let (even, odd) = low.deinterleave(high);
        self.pair_vectors(even, odd)
    }
}

/// An instruction set that needs nothing beyond the portable operations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plain<S, const TILE_ROWS: usize, const PER_WORD: usize = 1>(pub S);

impl<S: Simd, const TILE_ROWS: usize, const PER_WORD: usize> Isa for Plain<S, TILE_ROWS, PER_WORD> {
    type Simd = S;
    const TILE_ROWS: usize = TILE_ROWS;
    const PER_WORD: usize = PER_WORD;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) use avx512_bf16::Avx512Bf16;

#[cfg(target_arch = "x86_64")]
mod avx512_bf16 {
    use std::{arch::x86_64::*, mem::transmute};

    use fearless_simd::{Avx512, prelude::*};

    use super::{Isa, Vector};

    /// AVX-512 with its bf16 conversion and dot product.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Avx512Bf16(Avx512);

    impl Avx512Bf16 {
        pub fn new(avx512: Avx512) -> Option<Self> {
            is_x86_feature_detected!("avx512bf16").then_some(Self(avx512))
        }
    }

    // Everything that the `Avx512` token proves is listed, or its operations would not be inlined.
    #[target_feature(
        enable = "avx512bf16,adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma"
    )]
    #[target_feature(
        enable = "avx512vbmi,avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq,bmi1,bmi2,cmpxchg16b"
    )]
    #[target_feature(enable = "fma,fxsr,gfni,lzcnt,movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq")]
    #[target_feature(enable = "xsave,xsavec,xsaveopt,xsaves")]
    fn with_bf16<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    impl Isa for Avx512Bf16 {
        type Simd = Avx512;
        const TILE_ROWS: usize = 8;
        const PER_WORD: usize = 2;

        #[inline(always)]
        fn simd(self) -> Avx512 {
            self.0
        }

        #[inline(always)]
        fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
            // SAFETY: `self` proves the features.
            unsafe { with_bf16(kernel) }
        }

        #[inline(always)]
        fn dot(self, sum: Vector<Self>, a: Vector<Self>, b: Vector<Self>) -> Vector<Self> {
            // SAFETY: `self` proves the features, and any bits are a valid vector.
            unsafe {
                let (a, b) =
                    (transmute::<__m512, __m512bh>(a.into()), transmute::<__m512, __m512bh>(b.into()));
                _mm512_dpbf16_ps(sum.into(), a, b).simd_into(self.0)
            }
        }

        #[inline(always)]
        fn pair_vectors(self, first: Vector<Self>, second: Vector<Self>) -> Vector<Self> {
            const INTERLEAVE: [u16; 32] = {
                let (mut order, mut i) = ([0; 32], 0);
                while i < 32 {
                    order[i] = (i / 2 + i % 2 * 16) as u16;
                    i += 1;
                }
                order
            };
            // SAFETY: as in `dot`.
            unsafe {
                let halves = _mm512_castps_si512(self.pair_lanes(first, second).into());
                let words = _mm512_permutexvar_epi16(transmute::<[u16; 32], __m512i>(INTERLEAVE), halves);
                _mm512_castsi512_ps(words).simd_into(self.0)
            }
        }

        #[inline(always)]
        fn pair_lanes(self, low: Vector<Self>, high: Vector<Self>) -> Vector<Self> {
            // SAFETY: as in `dot`.
            unsafe {
                transmute::<__m512bh, __m512>(_mm512_cvtne2ps_pbh(high.into(), low.into())).simd_into(self.0)
            }
        }
    }
}
