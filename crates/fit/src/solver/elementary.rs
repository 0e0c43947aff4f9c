//! `exp` and `ln` without branches or calls, so that loops over rows vectorise.
//!
//! They use no fused multiply-add, so every instruction set gives the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this rounds to a whole number, which lands in the low bits of the mantissa.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
const MANTISSA: u64 = (1 << 52) - 1;

#[inline(always)]
fn polynomial<const N: usize>(x: f64, falling_coefficients: [f64; N]) -> f64 {
    let mut sum = falling_coefficients[0];
    let mut index = 1;
    while index < N {
        sum = sum * x + falling_coefficients[index];
        index += 1;
    }
    sum
}

/// e^x, with x held within ±300 so that sums and squares of the result stay finite.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    const TAYLOR: [f64; 12] = {
        let mut terms = [1.0; 12];
        let mut power = 1;
        while power < 12 {
            terms[11 - power] = terms[12 - power] / power as f64;
            power += 1;
        }
        terms
    };
    let x = x.clamp(-300.0, 300.0);
    let rounded = x * LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * LN_2;
    polynomial(rest, TAYLOR) * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}

/// ln x, for positive normal x.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    const ATANH: [f64; 9] = {
        let mut terms = [0.0; 9];
        let mut power = 0;
        while power < 9 {
            terms[8 - power] = 2.0 / (2 * power + 1) as f64;
            power += 1;
        }
        terms
    };
    // x = 2^exponent · mantissa, with the mantissa in [√½, √2).
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = f64::from_bits(ROUNDER.to_bits() | (shifted >> 52)) - (ROUNDER + 1023.0);
    let mantissa = f64::from_bits((shifted & MANTISSA).wrapping_add(FRAC_1_SQRT_2.to_bits()));
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    exponent * LN_2 + s * polynomial(s * s, ATANH)
}

#[cfg(test)]
mod tests {
    #[test]
    fn agree_with_the_standard_library() {
        for step in -29_000..29_000 {
            let x = f64::from(step) * 0.0103;
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 2e-14 * (1.0 + x.abs()), "exp({x})");
            assert!((super::ln(x.exp()) - x).abs() < 1e-15 * (1.0 + x.abs()), "ln(e^{x})");
        }
    }
}
