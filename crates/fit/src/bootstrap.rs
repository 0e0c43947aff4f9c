//! Refits under random weights, one for each run or group of rows.
//!
//! Continuous weights (the Bayesian bootstrap) keep every size in every resample. Drawing five sizes with
//! replacement would often leave two, which cannot identify a law.

use std::collections::HashMap;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Gamma, StandardNormal};
use rayon::prelude::*;

use crate::Run;
use crate::fitting::{Curve, Sample, Solution};
use crate::solver::Precision;
use crate::stats::{Z90, effective_count, student_95};
use crate::weighted::Method;

/// The priors are tighter than real tables' constants are spread, to make up for a law's misfit. Each resample
/// moves their centres by this many of their own spreads, so that the intervals do not inherit that tightness.
const PRIOR_DOUBT: f64 = 2.0;

/// The generator for one of many independent tasks, so that threads cannot change a result.
pub(crate) fn stream(seed: u64, task: usize) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(task as u64);
    rng
}

/// Each row's unit of resampling, numbered by first appearance.
fn units(rows: &[&Run]) -> Vec<usize> {
    // With one or two groups there is no spread between groups to measure.
    const FEWEST_GROUPS: usize = 3;
    let mut numbers = HashMap::new();
    let mut number = |(index, run): (usize, &&Run)| {
        let next = numbers.len();
        *numbers.entry(run.group.clone().ok_or(index)).or_insert(next)
    };
    let grouped: Vec<usize> = rows.iter().enumerate().map(&mut number).collect();
    if numbers.len() >= FEWEST_GROUPS { grouped } else { (0..rows.len()).collect() }
}

/// The first `count` resampled fits for `seed`; `None` for any whose constants overflow.
pub(crate) fn resample(sample: &Sample, solution: &Solution, count: usize, seed: u64) -> Vec<Option<Curve>> {
    let units = units(&sample.rows);
    let mut unit_weights = vec![0.0; units.iter().max().map_or(0, |last| last + 1)];
    units.iter().zip(solution.problem.weights()).for_each(|(&unit, weight)| unit_weights[unit] += weight);

    // A bootstrap of few units is too narrow, as a normal interval is beside Student's. Wider weights make up for it.
    let effective = effective_count(&unit_weights);
    let freedom = (effective - solution.curve.values().len() as f64 / 2.0).max(2.0);
    let variance = ((effective + 1.0) / freedom * (student_95(freedom) / Z90).powi(2)).clamp(1.0, 3.0);
    let gamma = Gamma::new(1.0 / variance, variance).expect("the variance lies between 1 and 3");

    let refit = |index| {
        let mut rng = stream(seed, index);
        let factors: Vec<f64> = unit_weights.iter().map(|_| rng.sample(gamma).max(1e-9)).collect();
        let mut problem = solution.problem.clone();
        problem.reweight(units.iter().map(|&unit| factors[unit]));
        for (prior, spread) in problem.priors.iter_mut().zip(Method::DEFAULT.spreads()) {
            prior.centre += PRIOR_DOUBT * spread * rng.sample::<f64, _>(StandardNormal);
        }
        sample.curve(&problem.refine(solution.best().theta, Precision::Rough).theta)
    };
    (0..count).into_par_iter().map(refit).collect()
}
