//! One pass over the rows: the objective, its gradient and its Gauss-Newton curvature.

use multiversion::multiversion;

use super::data::{Data, LANES};
use super::{MAX_CONSTANTS, Theta};
use crate::laws::Form;

/// The cost of a log residual `r`.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Penalty {
    /// r²/2 within δ, and δ(|r| − δ/2) beyond.
    Huber(f64),
    /// δ²(√(1 + r²/δ²) − 1).
    SmoothHuber(f64),
}

/// A Gaussian prior on a product of powers of the solver's variables.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prior {
    pub powers: Theta,
    /// The logarithm of the product's expected value.
    pub centre: f64,
    /// The prior costs `stiffness`/2 times the squared distance from its centre.
    pub stiffness: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Derivatives {
    pub value: f64,
    pub gradient: Theta,
    /// The lower triangle.
    pub curvature: [Theta; MAX_CONSTANTS],
}

impl Derivatives {
    pub fn add_prior(&mut self, prior: &Prior, theta: &Theta) {
        let mut distance = -prior.centre;
        let mut slope = Theta::default();
        for i in (0..MAX_CONSTANTS).filter(|&i| prior.powers[i] != 0.0) {
            let variable = theta[i].max(1e-9);
            distance += prior.powers[i] * variable.ln();
            slope[i] = prior.powers[i] / variable;
        }
        self.value += 0.5 * prior.stiffness * distance * distance;
        for i in 0..MAX_CONSTANTS {
            self.gradient[i] += prior.stiffness * distance * slope[i];
            for j in 0..=i {
                self.curvature[i][j] += prior.stiffness * slope[i] * slope[j];
            }
        }
    }
}

/// The arguments of one pass.
pub(crate) struct Pass<'a> {
    pub data: &'a Data,
    /// One a row, padded with zeros to whole blocks.
    pub weights: &'a [f64],
    pub theta: Theta,
    pub penalty: Penalty,
    /// A Huber penalty has no curvature beyond δ. At 1 each row gets that of the parabola that bounds it from
    /// above, which is safe and slow; near 0 it gets its own, which converges in a few steps from close by.
    pub caution: f64,
}

#[multiversion(targets("x86_64+avx512f+avx512dq", "x86_64+avx2"))]
pub(crate) fn accumulate<F: Form + ?Sized>(form: &F, pass: &Pass) -> Derivatives {
    let caution = pass.caution;
    match pass.penalty {
        Penalty::Huber(delta) => sum_rows(form, pass, |r| {
            let slope = r.max(-delta).min(delta);
            let curvature = if r.abs() <= delta { 1.0 } else { caution * delta / r.abs() };
            (slope * (r - 0.5 * slope), slope, curvature)
        }),
        Penalty::SmoothHuber(delta) => sum_rows(form, pass, |r| {
            let root = (1.0 + r * r * (1.0 / (delta * delta))).sqrt();
            let inverse = 1.0 / root;
            (r * r / (root + 1.0), r * inverse, inverse * (caution + (1.0 - caution) * inverse * inverse))
        }),
    }
}

/// `penalty` gives a residual's cost, slope and curvature.
#[inline(always)]
fn sum_rows<F: Form + ?Sized>(
    form: &F,
    pass: &Pass,
    penalty: impl Fn(f64) -> (f64, f64, f64),
) -> Derivatives {
    type Lanes = [f64; LANES];
    const ZERO: Lanes = [0.0; LANES];
    let theta = pass.theta;
    let mut value = ZERO;
    let mut gradient = [ZERO; MAX_CONSTANTS];
    let mut curvature = [[ZERO; MAX_CONSTANTS]; MAX_CONSTANTS];
    let add_products = |sum: &mut Lanes, a: &Lanes, b: &Lanes| {
        for lane in 0..LANES {
            sum[lane] += a[lane] * b[lane];
        }
    };
    for (block, weights) in pass.data.blocks.iter().zip(pass.weights.as_chunks::<LANES>().0) {
        let (mut slopes, mut curvatures, mut jacobian) = (ZERO, ZERO, [ZERO; MAX_CONSTANTS]);
        for lane in 0..LANES {
            let inputs = [block.inputs[0][lane], block.inputs[1][lane], block.inputs[2][lane]];
            let (predicted, row) = form.log_value(&theta, inputs);
            let (cost, slope, bend) = penalty(predicted - block.target[lane]);
            value[lane] += weights[lane] * cost;
            slopes[lane] = weights[lane] * slope;
            curvatures[lane] = weights[lane] * bend;
            for i in 0..MAX_CONSTANTS {
                jacobian[i][lane] = row[i];
            }
        }
        for i in 0..MAX_CONSTANTS {
            add_products(&mut gradient[i], &slopes, &jacobian[i]);
            let mut scaled = ZERO;
            add_products(&mut scaled, &curvatures, &jacobian[i]);
            for j in 0..=i {
                add_products(&mut curvature[i][j], &scaled, &jacobian[j]);
            }
        }
    }
    let mut sums = Derivatives { value: value.iter().sum(), ..Derivatives::default() };
    for i in 0..MAX_CONSTANTS {
        sums.gradient[i] = gradient[i].iter().sum();
        for (sum, lanes) in sums.curvature[i].iter_mut().zip(&curvature[i]).take(i + 1) {
            *sum = lanes.iter().sum();
        }
    }
    sums
}
