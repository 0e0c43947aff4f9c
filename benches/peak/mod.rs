//! The most FLOPs that one x86 core can do: independent multiply-adds that never leave the registers.

use std::{arch::x86_64::*, hint::black_box};

const SUMS: usize = 12;
const ROUNDS: usize = 10_000;

macro_rules! multiply_adds {
    ($name:ident, $features:literal, $zero:expr, $operand:expr, $step:expr) => {
        #[target_feature(enable = $features)]
        fn $name() {
            let (mut sums, operand) = (black_box([$zero; SUMS]), black_box($operand));
            for _ in 0..ROUNDS {
                for sum in &mut sums {
                    *sum = $step(*sum, operand);
                }
            }
            black_box(sums);
        }
    };
}
multiply_adds!(avx2, "avx2,fma", _mm256_setzero_ps(), _mm256_set1_ps(0.5), |sum, x| _mm256_fmadd_ps(
    x, x, sum
));
multiply_adds!(avx512, "avx512f", _mm512_setzero_ps(), _mm512_set1_ps(0.5), |sum, x| _mm512_fmadd_ps(
    x, x, sum
));
multiply_adds!(
    avx512_bf16,
    "avx512f,avx512bf16",
    _mm512_setzero_ps(),
    _mm512_cvtne2ps_pbh(_mm512_set1_ps(0.5), _mm512_set1_ps(0.5)),
    |sum, x| _mm512_dpbf16_ps(sum, x, x)
);

/// The name, the FLOPs and the code of each loop that this processor can run.
pub fn loops() -> impl Iterator<Item = (&'static str, usize, impl Fn() + Copy)> {
    let all: [(_, _, _, unsafe fn()); 3] = [
        ("avx2", is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"), 8, avx2),
        ("f32", is_x86_feature_detected!("avx512f"), 16, avx512),
        ("bf16", is_x86_feature_detected!("avx512bf16"), 32, avx512_bf16),
    ];
    all.into_iter().filter(|&(_, present, ..)| present).map(|(name, _, products, run)| {
        // SAFETY: the processor has the loop's features.
        (name, 2 * products * SUMS * ROUNDS, move || unsafe { run() })
    })
}
