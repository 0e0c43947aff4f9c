//! The best run on one loss surface, under a limit on unique tokens and a cost of serving.

use crate::Point;
use crate::laws::Surface;
use crate::stats::{Interval, argmin, boundary};

/// A target loss is sought between these budgets.
const BUDGETS: (f64, f64) = (1e-20, 1e39);

#[derive(Debug, Clone, Copy)]
pub(super) struct Planner {
    pub surface: Surface,
    pub unique_tokens: Option<f64>,
    pub served_tokens: f64,
}

impl Planner {
    /// The run of this size that spends `flops` = 6ND + 2N·served.
    fn run(&self, params: f64, flops: f64) -> Point {
        let tokens = (flops / params - 2.0 * self.served_tokens) / 6.0;
        Point { unique_tokens: self.unique_tokens, ..Point::new(params, tokens) }
    }

    fn loss(&self, run: Point) -> f64 {
        if run.tokens > 0.0 {
            self.surface.loss_within(run.params, run.tokens, run.unique_tokens)
        } else {
            f64::INFINITY
        }
    }

    pub fn best(&self, flops: f64) -> Point {
        let free = self.surface.best_params(flops);
        if self.served_tokens == 0.0 && self.unique_tokens.is_none_or(|unique| 6.0 * free * unique >= flops) {
            return self.run(free, flops);
        }
        // Serving only ever shrinks the best model, and so do repeats under the published discounts.
        let ceiling = if self.surface.repeats.is_some() { free * 1e3 } else { free };
        let largest = ceiling.min(flops / (2.0 * self.served_tokens)).ln();
        self.run(argmin(largest - 16.0, largest, |n| self.loss(self.run(n.exp(), flops))).exp(), flops)
    }

    pub fn best_loss(&self, flops: f64) -> f64 {
        self.loss(self.best(flops))
    }

    /// The lowest loss that any budget reaches.
    pub fn limit(&self) -> f64 {
        self.best_loss(BUDGETS.1)
    }

    /// The fewest FLOPs that reach `loss`, if any do.
    pub fn flops_for(&self, loss: f64) -> Option<f64> {
        let reaches = |log_flops: f64| self.best_loss(log_flops.exp()) <= loss;
        (self.limit() <= loss).then(|| boundary(BUDGETS.1.ln(), BUDGETS.0.ln(), reaches).exp())
    }

    /// The sizes that match the best loss of `flops` when given `allowance` times as much.
    pub fn sizes_within(&self, flops: f64, allowance: f64) -> Interval {
        let best = self.best(flops);
        let matches = |n: f64| self.loss(self.run(n.exp(), flops * allowance)) <= self.loss(best);
        let centre = best.params.ln();
        Interval::spanning([-12.0, 12.0].map(|reach| boundary(centre, centre + reach, matches).exp()))
    }
}
