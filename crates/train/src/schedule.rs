//! The learning rate over a run.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

/// How the learning rate falls from its peak. Both kinds first rise linearly through the warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Schedule {
    /// Constant, then `1 − √t` as `t` goes from 0 to 1 (Hägele et al. 2024). Budgets share the constant part.
    Cooldown {
        /// The part of a budget's steps that cools down.
        fraction: f64,
    },
    /// Half a cosine wave. Budgets share only the warm-up.
    Cosine {
        /// Where it ends, as a part of the peak.
        floor: f64,
    },
}

impl Default for Schedule {
    fn default() -> Self {
        Self::Cooldown { fraction: 0.2 }
    }
}

impl Schedule {
    /// How many of a run's `steps` are the same in every longer run.
    pub(crate) fn trunk_steps(self, warmup: u64, steps: u64) -> u64 {
        match self {
            Self::Cooldown { fraction } => steps.saturating_sub((fraction * steps as f64).round() as u64),
            Self::Cosine { .. } => warmup.min(steps),
        }
    }

    /// The part of the peak rate at `step`, counted from 0, in a run of `steps`.
    pub(crate) fn factor(self, warmup: u64, steps: u64, step: u64) -> f64 {
        let rise = ((step + 1) as f64 / warmup.max(1) as f64).min(1.0);
        let trunk = self.trunk_steps(warmup, steps);
        if step < trunk {
            return rise;
        }
        let t = (step - trunk) as f64 / (steps - trunk) as f64;
        rise * match self {
            Self::Cooldown { .. } => 1.0 - t.sqrt(),
            Self::Cosine { floor } => floor + (1.0 - floor) * (1.0 + (PI * t).cos()) / 2.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn rates_follow_their_formulas() {
        let cooldown = [0, 39, 799, 800, 850].map(|step| Schedule::default().factor(40, 1000, step));
        assert_eq!(cooldown, [0.025, 1.0, 1.0, 1.0, 0.5]);
        let cosine = |step| Schedule::Cosine { floor: 0.1 }.factor(100, 1100, step);
        assert_eq!([cosine(49), cosine(100)], [0.5, 1.0]);
        assert!((cosine(600) - 0.55).abs() < 1e-12 && (cosine(1099) - 0.1).abs() < 1e-5);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_trunk_is_the_start_of_every_longer_trunk(
            cosine: bool, part in 0.0..=1.0, warmup in 0..60u64, steps in 1..200u64, more in 1..50u64,
        ) {
            let schedule = if cosine { Schedule::Cosine { floor: part } } else { Schedule::Cooldown { fraction: part } };
            let trunk = schedule.trunk_steps(warmup, steps);
            prop_assert!(trunk <= schedule.trunk_steps(warmup, steps + more));
            for step in 0..steps {
                let factor = schedule.factor(warmup, steps, step);
                prop_assert!(factor > 0.0 && factor <= 1.0);
                prop_assert!(step >= trunk || factor == schedule.factor(warmup, steps + more, step));
            }
        }
    }
}
