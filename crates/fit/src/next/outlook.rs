//! How wide the recommendation is now, and how wide the fitter makes it once simulated runs are added.

use rand::Rng;
use rand_distr::StandardNormal;
use serde::Serialize;

use super::{Adviser, Candidate};
use crate::bootstrap::stream;
use crate::design::Support;
use crate::{FitError, Reason, Run, Verdict, recommend};

/// Odd, so that there is a middle one.
const SIMULATIONS: usize = 9;

/// How firm a recommendation is. A refusal has no widths.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outlook {
    /// The recommendation's verdict.
    pub verdict: Verdict,
    /// Why it is not `supported`.
    pub reasons: Vec<Reason>,
    /// Half the width of the forecast loss's 90% interval, as a fraction of the loss.
    pub loss_half_width: Option<f64>,
    /// The upper end of the best size's 90% interval over the lower.
    pub size_factor: Option<f64>,
}

impl Adviser<'_> {
    /// The recommendation as the table gives it.
    pub fn now(&self) -> Result<Outlook, FitError> {
        self.outlook(self.runs)
    }

    /// The median of several recommendations, each with losses for `added` drawn from the law and its errors.
    /// `None` if the table's own losses follow no law, since then nothing says what further ones will be.
    pub fn expected(&self, added: &[Candidate]) -> Result<Option<Outlook>, FitError> {
        if added.is_empty() {
            return self.now().map(Some);
        }
        if !self.belief.is_fitted && !self.belief.lacks_runs() {
            return Ok(None);
        }
        let simulations = (0..SIMULATIONS).map(|index| self.outlook(&self.simulated(added, index)));
        let mut outlooks = simulations.collect::<Result<Vec<_>, _>>()?;
        let median = |of: fn(&Outlook) -> Option<f64>| {
            let mut widths: Vec<f64> = outlooks.iter().filter_map(of).collect();
            widths.sort_by(f64::total_cmp);
            // Refusals count as the widest.
            widths.get(SIMULATIONS / 2).copied()
        };
        let loss_half_width = median(|outlook| outlook.loss_half_width);
        let size_factor = median(|outlook| outlook.size_factor);
        outlooks.sort_by_key(|outlook| outlook.verdict);
        Ok(Some(Outlook { loss_half_width, size_factor, ..outlooks.swap_remove(SIMULATIONS / 2) }))
    }

    /// The table with `added`. A typical law would not match the table's losses, so it replaces them too.
    fn simulated(&self, added: &[Candidate], index: usize) -> Vec<Run> {
        let belief = &self.belief;
        let support = Support::of(&belief.rows);
        // The bootstrap counts its streams up from 0.
        let mut rng = stream(self.options.seed, usize::MAX - index);
        let mut draw = |run: Run| {
            let deviation = belief.errors.deviation(&belief.curve, &support, &run);
            let error = deviation * rng.sample::<f64, _>(StandardNormal);
            Run { loss: belief.surface.loss(run.params, run.tokens) * error.exp(), ..run }
        };
        let mut table: Vec<Run> = match belief.is_fitted {
            true => self.runs.to_vec(),
            false => belief.rows.iter().map(|&run| draw(run.clone())).collect(),
        };
        table.extend(added.iter().map(|candidate| draw(candidate.as_run())));
        table
    }

    fn outlook(&self, runs: &[Run]) -> Result<Outlook, FitError> {
        let advice = recommend(runs, &self.options, &self.request)?;
        let run = advice.allocation.as_ref();
        Ok(Outlook {
            verdict: advice.verdict,
            loss_half_width: run.map(|run| (run.loss_interval.high - run.loss_interval.low) / 2.0 / run.loss),
            size_factor: run.map(|run| run.params_interval.high / run.params_interval.low),
            reasons: advice.reasons,
        })
    }
}
