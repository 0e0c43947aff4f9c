//! One suite for every back end: each operation, forward and backward, against the f64 reference.
//!
//! Inputs are exact in bf16, outputs start as NaN, and gradients start at random values so that
//! overwriting them shows. Whole sessions are compared by `scalelab_model::compare_step`.
//!
//! ```
//! use scalelab_ops::{conformance, reference::Reference};
//!
//! conformance::cases()[0].check(&mut Reference)?;
//! # Ok::<(), scalelab_ops::Error>(())
//! ```

mod rig;
mod run;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Attention, BatchShape, Error, Ops, Precision, Result, reference::Reference};

/// One operation with its sizes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are the operations' own sizes and switches")]
pub enum Operation {
    Embed {
        vocabulary: usize,
        width: usize,
        positions: bool,
    },
    AddNorm {
        width: usize,
        residual: bool,
        dropout: bool,
    },
    Linear {
        inputs: usize,
        outputs: usize,
        gelu: bool,
    },
    /// Queries are multiplied by `sharpness`, a power of two; large ones overflow a careless softmax.
    Attention {
        attention: Attention,
        sharpness: f64,
    },
    /// The input is multiplied by `sharpness`, likewise.
    HeadLoss {
        vocabulary: usize,
        width: usize,
        sharpness: f64,
    },
}

/// One test of the suite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// The batch.
    pub shape: BatchShape,
    /// What is run on it.
    pub operation: Operation,
}

/// The fixed suite: sizes of one, whole tiles, ragged tiles, and sizes that span several tiles.
pub fn cases() -> Vec<Case> {
    let embed = |vocabulary, width, positions| Operation::Embed { vocabulary, width, positions };
    let norm = |width, residual, dropout| Operation::AddNorm { width, residual, dropout };
    let linear = |inputs, outputs, gelu| Operation::Linear { inputs, outputs, gelu };
    let head = |vocabulary, width, sharpness| Operation::HeadLoss { vocabulary, width, sharpness };
    let attend = |heads, head_size, rotary: bool, sharpness| Operation::Attention {
        attention: Attention { heads, head_size, rotary_base: rotary.then_some(1000.0) },
        sharpness,
    };
    let table = [
        (1, 1, embed(1, 1, true)),
        (3, 37, embed(11, 21, true)),
        (2, 64, embed(300, 64, false)),
        (1, 1, norm(1, true, false)),
        (3, 37, norm(21, true, true)),
        (2, 64, norm(64, false, false)),
        (1, 19, norm(520, true, false)),
        (1, 1, linear(1, 1, true)),
        (3, 37, linear(21, 51, true)),
        (3, 37, linear(51, 21, false)),
        (2, 64, linear(16, 64, true)),
        (1, 150, linear(136, 264, false)),
        (9, 130, linear(24, 40, false)),
        (1, 9, linear(1030, 33, true)),
        (1, 1, attend(1, 1, true, 1.0)),
        (2, 37, attend(3, 7, true, 1.0)),
        (2, 64, attend(2, 16, true, 1.0)),
        (1, 70, attend(2, 8, false, 64.0)),
        (1, 150, attend(1, 24, true, 1.0)),
        (1, 130, attend(2, 64, false, 1.0)),
        (1, 66, attend(1, 128, true, 1.0)),
        (1, 1, head(1, 1, 1.0)),
        (3, 37, head(101, 21, 1.0)),
        (2, 64, head(512, 32, 1.0)),
        (1, 40, head(75, 16, 128.0)),
        (1, 35, head(4501, 8, 1.0)),
        (1, 70, head(261, 136, 1.0)),
    ];
    table
        .map(|(sequences, context, operation)| Case { shape: BatchShape { sequences, context }, operation })
        .into()
}

/// One result of a case.
struct Output {
    name: &'static str,
    values: Vec<f64>,
    /// How many roundings to the back end's precision it may pass through.
    roundings: f64,
    /// The length of its longest sum.
    reduction: usize,
}

impl Case {
    /// A small case of random sizes, for property tests.
    pub fn random(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let shape = BatchShape { sequences: rng.random_range(1..4), context: rng.random_range(1..80) };
        let (width, other) = (rng.random_range(3..70), rng.random_range(1..140));
        let operation = match seed % 5 {
            0 => Operation::Embed { vocabulary: other, width, positions: rng.random() },
            1 => Operation::AddNorm { width, residual: rng.random(), dropout: rng.random() },
            2 => Operation::Linear { inputs: width, outputs: other, gelu: rng.random() },
            3 => {
                let rotary_base = rng.random::<bool>().then_some(1e4);
                let attention = Attention { heads: 1 + other % 3, head_size: width / 2, rotary_base };
                Operation::Attention { attention, sharpness: 1.0 }
            }
            _ => Operation::HeadLoss { vocabulary: other, width, sharpness: 1.0 },
        };
        Self { shape, operation }
    }

    /// Runs the case on `ops` and on the reference. Gives the largest error as a share of its
    /// tolerance, or fails with the place where one is passed.
    pub fn check<O: Ops>(&self, ops: &mut O) -> Result<f64> {
        let precision = ops.precision();
        let (got, expected) = (run::outputs(self, ops)?, run::outputs(self, &mut Reference)?);
        got.iter().zip(&expected).try_fold(0f64, |worst, (got, expected)| {
            let share = compare(got, expected, precision)
                .map_err(|fault| Error::Device(format!("{self:?}: {} {fault}", got.name)))?;
            Ok(worst.max(share))
        })
    }
}

fn compare(got: &Output, expected: &Output, precision: Precision) -> std::result::Result<f64, String> {
    if got.values.len() != expected.values.len() {
        return Err(format!("has {} values, not {}", got.values.len(), expected.values.len()));
    }
    // Inputs are of order one, which bounds the error of a result that cancels to nothing.
    let size = expected.values.iter().fold(0.25, |size, value| value.abs().max(size));
    let sums = (32.0 + 2.0 * (got.reduction as f64).sqrt()) * Precision::F32.unit_roundoff();
    let tolerance = size * (got.roundings * precision.unit_roundoff() + sums);
    got.values.iter().zip(&expected.values).enumerate().try_fold(0f64, |worst, (i, (got, expected))| {
        let share = (got - expected).abs() / tolerance;
        if share <= 1.0 {
            Ok(worst.max(share))
        } else {
            Err(format!("[{i}] is {got}, not {expected} within {tolerance:.1e}"))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_leaves_no_output_unwritten() {
        for case in (0..20).map(Case::random) {
            assert_eq!(case.check(&mut Reference).unwrap(), 0.0);
        }
    }

    #[test]
    fn nan_and_errors_past_the_precision_fail() {
        let output = |value| Output { name: "x", values: vec![1.0, value], roundings: 1.0, reduction: 16 };
        let passes = |value, precision| compare(&output(value), &output(0.5), precision).is_ok();
        assert!(passes(0.501, Precision::Bf16));
        assert!(!passes(0.501, Precision::F32));
        assert!(!passes(0.51, Precision::Bf16));
        assert!(!passes(f64::NAN, Precision::Bf16));
    }
}
