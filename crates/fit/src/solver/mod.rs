//! Minimises a robust penalty on log residuals, within bounds, from many starts.

mod data;
mod descent;
mod elementary;
mod objective;

use rayon::prelude::*;

use crate::laws::Form;
use crate::stats::evenly_spaced;
pub(crate) use data::{Centre, Data, Inputs};
pub(crate) use elementary::{exp, ln};
pub(crate) use objective::{Derivatives, Pass, Penalty, Prior, accumulate};

/// No law has more constants than this.
pub(crate) const MAX_CONSTANTS: usize = 6;

/// Starts are tried on at most this many rows, and only the best go on to the whole table.
const SCOUTING_ROWS: usize = 1024;
const FINALISTS: usize = 4;

/// The solver's variables, which a law chooses to be of order one. Unused places hold 0.
pub(crate) type Theta = [f64; MAX_CONSTANTS];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Minimum {
    pub theta: Theta,
    pub objective: f64,
}

/// How exactly a minimum is wanted.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Precision {
    /// Enough to rank starts, or for one resample among many.
    Rough,
    Full,
}

#[derive(Clone)]
pub(crate) struct Problem<'a> {
    pub form: &'static dyn Form,
    pub data: &'a Data,
    pub penalty: Penalty,
    pub priors: Vec<Prior>,
    pub bounds: [(f64, f64); MAX_CONSTANTS],
    weights: Vec<f64>,
}

impl<'a> Problem<'a> {
    /// The law's own problem: equal weights and no priors.
    pub fn new(form: &'static dyn Form, data: &'a Data) -> Self {
        let limits = form.bounds(data);
        let bounds = std::array::from_fn(|i| limits.get(i).copied().unwrap_or_default());
        let mut weights = vec![1.0; data.rows];
        weights.resize(data.blocks.len() * data::LANES, 0.0);
        Self { form, data, penalty: form.penalty(), priors: Vec::new(), bounds, weights }
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights[..self.data.rows]
    }

    /// Multiplies each row's weight by a factor, and brings their mean back to 1.
    pub fn reweight(&mut self, factors: impl Iterator<Item = f64>) {
        self.weights.iter_mut().zip(factors).for_each(|(weight, factor)| *weight *= factor);
        let scale = self.data.rows as f64 / self.weights.iter().sum::<f64>();
        self.weights.iter_mut().for_each(|weight| *weight *= scale);
    }

    fn clamp(&self, theta: Theta) -> Theta {
        std::array::from_fn(|i| theta[i].clamp(self.bounds[i].0, self.bounds[i].1))
    }

    fn derivatives(&self, theta: Theta, caution: f64) -> Derivatives {
        let pass = Pass { data: self.data, weights: &self.weights, theta, penalty: self.penalty, caution };
        let mut sums = self.form.pass(&pass);
        self.priors.iter().for_each(|prior| sums.add_prior(prior, &theta));
        sums
    }

    pub fn objective(&self, theta: Theta) -> f64 {
        self.derivatives(theta, 1.0).value
    }

    /// The minimum nearest a start that is already close.
    pub fn refine(&self, start: Theta, precision: Precision) -> Minimum {
        match precision {
            Precision::Rough => descent::descend(self, start, 0.2, 1e-6),
            Precision::Full => {
                // A fresh descent frees variables that left their bounds, and tightens the tolerance as the objective falls.
                let mut best = descent::descend(self, start, 0.1, 1e-9);
                for _ in 0..20 {
                    let last = best;
                    best = descent::descend(self, last.theta, 0.01, 1e-12);
                    if best.objective >= last.objective * (1.0 - 1e-9) {
                        break;
                    }
                }
                best
            }
        }
    }

    /// The minima that the law's starts lead to, lowest first. There is at least one.
    pub fn search(&self) -> Vec<Minimum> {
        let scouted = evenly_spaced(self.data.rows, SCOUTING_ROWS);
        let sample = self.data.subset(&scouted);
        let mut scout =
            Problem { penalty: self.penalty, bounds: self.bounds, ..Problem::new(self.form, &sample) };
        scout.reweight(scouted.iter().map(|&row| self.weights[row]));
        let share = scouted.len() as f64 / self.data.rows as f64;
        scout.priors = self.priors.iter().map(|p| Prior { stiffness: p.stiffness * share, ..*p }).collect();

        let lowest_first = |minima: &mut Vec<Minimum>| {
            minima.sort_by(|a, b| a.objective.total_cmp(&b.objective));
            minima.dedup_by(|a, b| a.theta.iter().zip(b.theta).all(|(a, b)| (a - b).abs() < 0.01));
        };
        let explore =
            |start| scout.refine(descent::descend(&scout, start, 1.0, 1e-4).theta, Precision::Rough);
        let mut minima: Vec<_> = self.form.starts(self.data).into_par_iter().map(explore).collect();
        lowest_first(&mut minima);
        minima.truncate(FINALISTS);
        minima = minima.into_par_iter().map(|found| self.refine(found.theta, Precision::Full)).collect();
        lowest_first(&mut minima);
        minima
    }
}
