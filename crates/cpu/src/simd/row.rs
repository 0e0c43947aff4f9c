//! One feature of a panel's tokens, so that kernels read as scalar arithmetic on one token.

use std::{
    f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E},
    ops::{Add, Div, Mul, Sub},
};

use fearless_simd::prelude::*;

use super::isa::{Isa, Vector};

/// [`Isa::PANEL`] values in two registers.
#[derive(Clone, Copy)]
pub(crate) struct Row<I: Isa>(pub [Vector<I>; 2]);

impl<I: Isa> Row<I> {
    #[inline(always)]
    pub fn splat(isa: I, value: f32) -> Self {
        Self([isa.splat(value); 2])
    }

    /// Reads the start of a slice.
    #[inline(always)]
    pub fn load(isa: I, from: &[f32]) -> Self {
        Self([isa.load(from), isa.load(&from[I::LANES..])])
    }

    /// Overwrites the start of a slice.
    #[inline(always)]
    pub fn store(self, to: &mut [f32]) {
        self.0[0].store_slice(&mut to[..I::LANES]);
        self.0[1].store_slice(&mut to[I::LANES..I::PANEL]);
    }

    /// Overwrites the start of a slice with the words of neighbouring lanes.
    #[inline(always)]
    pub fn store_narrowed(self, isa: I, to: &mut [f32]) {
        match I::PER_WORD {
            1 => self.store(to),
            _ => isa.pair_lanes(self.0[0], self.0[1]).store_slice(&mut to[..I::LANES]),
        }
    }

    /// The words of this row and the next. In f32 that is this row alone.
    #[inline(always)]
    pub fn paired(self, isa: I, next: Self) -> Self {
        match I::PER_WORD {
            1 => self,
            _ => Self([isa.pair_vectors(self.0[0], next.0[0]), isa.pair_vectors(self.0[1], next.0[1])]),
        }
    }

    /// Another row, full of `value`.
    #[inline(always)]
    fn filled(self, value: f32) -> Self {
        Self([Vector::<I>::splat(self.0[0].token(), value); 2])
    }

    /// `self · factor + addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: impl Operand<I>, addend: impl Operand<I>) -> Self {
        let (factor, addend) = (factor.like(self).0, addend.like(self).0);
        Self([self.0[0].mul_add(factor[0], addend[0]), self.0[1].mul_add(factor[1], addend[1])])
    }

    /// On x86 a NaN in `self` is kept.
    #[inline(always)]
    pub fn max(self, other: impl Operand<I>) -> Self {
        let other = other.like(self).0;
        Self([other[0].max(self.0[0]), other[1].max(self.0[1])])
    }

    /// On x86 a NaN in `self` is kept.
    #[inline(always)]
    pub fn min(self, other: impl Operand<I>) -> Self {
        let other = other.like(self).0;
        Self([other[0].min(self.0[0]), other[1].min(self.0[1])])
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self([self.0[0].sqrt(), self.0[1].sqrt()])
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        self.filled(1.0) / self
    }

    /// The sum of all lanes.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        (self.0[0] + self.0[1]).reduce_sum()
    }

    /// `2^self`, for values up to 127. It is exactly 0 from −127 down. The relative error is under 3e-7 in
    /// f32, and 1.1e-4 where products round to bf16 anyway.
    #[inline(always)]
    pub fn exp2(self) -> Self {
        // Minimax coefficients of (2^x − 1)/x on [−½, ½], highest first.
        const FINE: [f32; 5] = [0.001_326_473_1, 0.009_671_513, 0.055_507_336, 0.240_222_42, LN_2];
        const COARSE: [f32; 3] = [0.055_008_948, 0.242_210_95, 0.693_282_9];
        // Adding this rounds to an integer, and leaves that plus the exponent's bias in the low bits.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;

        let x = self.max(-127.0);
        let rounded = x + ROUNDER;
        let fraction = x - (rounded - ROUNDER);
        let coefficients: &[f32] = if I::PER_WORD == 1 { &FINE } else { &COARSE };
        let mut series = self.filled(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            series = series.mul_add(fraction, coefficient);
        }
        let [low, high] = rounded.0;
        let power =
            Self([Vector::<I>::from_bits(low.to_bits() << 23), Vector::<I>::from_bits(high.to_bits() << 23)]);
        series.mul_add(fraction, 1.0) * power
    }

    /// The base-2 logarithm of positive, normal values; infinity and NaN give NaN.
    #[inline(always)]
    pub fn log2(self) -> Self {
        let (mut mantissa, mut exponent) = (self, self);
        for half in 0..2 {
            // The offset puts the mantissa between √½ and √2.
            let bits = self.0[half].to_bits() + (1f32.to_bits() - FRAC_1_SQRT_2.to_bits());
            mantissa.0[half] = Vector::<I>::from_bits((bits & 0x007f_ffff) + FRAC_1_SQRT_2.to_bits());
            exponent.0[half] = (bits >> 23).to_float::<Vector<I>>() - 127.0;
        }
        // ln m = 2·atanh((m − 1)/(m + 1)).
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let mut series = self.filled(1.0 / 9.0);
        for coefficient in [1.0 / 7.0, 0.2, 1.0 / 3.0, 1.0] {
            series = series.mul_add(ratio * ratio, coefficient);
        }
        (series * ratio).mul_add(2.0 * LOG2_E, self.mul_add(0.0, exponent))
    }
}

/// A row, or one number for every lane.
pub(crate) trait Operand<I: Isa> {
    fn like(self, row: Row<I>) -> Row<I>;
}

impl<I: Isa> Operand<I> for Row<I> {
    #[inline(always)]
    fn like(self, _: Row<I>) -> Row<I> {
        self
    }
}

impl<I: Isa> Operand<I> for f32 {
    #[inline(always)]
    fn like(self, row: Row<I>) -> Row<I> {
        row.filled(self)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl<I: Isa, T: Operand<I>> $trait<T> for Row<I> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                let other = other.like(self).0;
                Self([self.0[0].$method(other[0]), self.0[1].$method(other[1])])
            }
        }
    };
}
operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

#[cfg(test)]
mod tests {
    use fearless_simd::Fallback;

    use super::{super::isa::Plain, *};

    fn worst_exp2_error<I: Isa>(isa: I) -> f64 {
        let exp2 = |x: f32| Row::splat(isa, x).exp2().0[0][0];
        assert_eq!([exp2(f32::NEG_INFINITY), exp2(0.0)], [0.0, 1.0]);
        let points = (-12_000..12_000).map(|i| i as f32 * 0.010_007);
        points.map(|x| (f64::from(exp2(x)) / f64::from(x).exp2() - 1.0).abs()).fold(0.0, f64::max)
    }

    #[test]
    fn exp2_is_as_accurate_as_stated() {
        assert!(worst_exp2_error(Plain::<_, 6, 1>(Fallback::new())) < 3e-7);
        assert!(worst_exp2_error(Plain::<_, 6, 2>(Fallback::new())) < 1.1e-4);
    }

    #[test]
    fn log2_matches_the_library() {
        let log2 = |x: f32| Row::splat(Plain::<_, 6>(Fallback::new()), x).log2().0[0][0];
        for x in (-4000..4000).map(|i| 1.02f32.powi(i)) {
            assert!((log2(x) - x.log2()).abs() <= 3e-7 * x.log2().abs().max(1.0), "{x}");
        }
        assert!(log2(f32::INFINITY).is_nan() && log2(f32::NAN).is_nan());
    }
}
