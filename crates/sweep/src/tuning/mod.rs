//! The search for the best learning rate and batch, on short runs of two small sizes.
//!
//! Probes lie on a lattice of doublings. Each round tries the untried neighbours of the best probe of every
//! size and budget, so the search ends when each best probe has a worse one on all four sides.

#[cfg(test)]
mod tests;
mod trend;

use scalelab_train::{RunSpec, default_rate};
use serde::Serialize;
pub use trend::{PowerLaw, Trend};

use crate::{
    JobResult, Result, RunMaker, Stage, Study,
    maker::{most_batch, size, two_digits},
};

/// The search gives up after this many rounds, which reach a factor of 32 from the first guess.
pub(crate) const MOST_ROUNDS: usize = 5;
/// The sizes that are probed, by their place in the ladder, and each one's number of budgets.
const SITES: [(usize, u32); 2] = [(1, 3), (3, 2)];
/// The shortest probe has the ladder's longest budget over this, and at least so many sequences.
const SHORTEST_SHARE: u64 = 16;
const FEWEST_SEQUENCES: u64 = 32;
/// Probes have smaller batches than the untuned rule is for, and so want this share of its rate.
const RATE_SHARE: f64 = 0.8;

/// What the search found.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuning {
    /// The best rate and batch for any run.
    #[serde(flatten)]
    pub trend: Trend,
    /// The share of their loss that the shortest and the longest model of a size would lose, at worst, by
    /// sharing one trunk's rate and batch with all its budgets.
    pub unsplit_loss: [f64; 2],
    /// The most that any model loses with the trunks split as they are.
    pub split_loss: f64,
    /// The probes.
    pub maps: Vec<Map>,
}

/// The probes of one size and budget.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Map {
    /// Their parameters.
    pub params: u64,
    /// Their tokens.
    pub tokens: u64,
    /// Whether the best has a worse one on every side that can be tried.
    pub bracketed: bool,
    /// By rising rate, then batch.
    pub probes: Vec<Probe>,
}

/// One rate and batch, and the loss that they gave.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Probe {
    /// The peak learning rate.
    pub rate: f64,
    /// Tokens in a step.
    pub batch_tokens: u64,
    /// `None` if it diverged.
    pub loss: Option<f64>,
}

impl Map {
    /// The probe with the lowest loss, or with the lowest rate if all diverged.
    pub fn best(&self) -> Option<&Probe> {
        let loss = |probe: &Probe| probe.loss.unwrap_or(f64::INFINITY);
        self.probes.iter().min_by(|a, b| loss(a).total_cmp(&loss(b)))
    }

    /// The rates and batches beside the best probe that have not been tried.
    fn gaps(&self, site: &RunSpec) -> Vec<(f64, usize)> {
        let context = site.model.context as u64;
        let tried = |&(rate, batch): &(f64, usize)| {
            self.probes.iter().any(|probe| probe.rate == rate && probe.batch_tokens == batch as u64 * context)
        };
        let best = self.best().map(|best| around(site, best.rate, (best.batch_tokens / context) as usize));
        best.into_iter().flatten().filter(|setting| !tried(setting)).collect()
    }
}

/// A rate and batch, and their neighbours on the lattice.
fn around(site: &RunSpec, rate: f64, batch: usize) -> Vec<(f64, usize)> {
    let cross =
        [(rate, batch), (rate / 2.0, batch), (rate * 2.0, batch), (rate, batch / 2), (rate, batch * 2)];
    cross.into_iter().filter(|(_, batch)| (1..=most_batch(site)).contains(batch)).collect()
}

/// The search for one ladder.
pub(crate) struct Search<'a> {
    maker: &'a RunMaker,
    /// The probed models, each with all its budgets.
    sites: Vec<RunSpec>,
}

impl<'a> Search<'a> {
    /// `ladder` is not empty.
    pub fn new(maker: &'a RunMaker, ladder: &[RunSpec]) -> Self {
        let mut sizes: Vec<&RunSpec> = ladder.iter().collect();
        sizes.sort_by_key(|run| run.model.params().body_head);
        let longest = ladder.iter().flat_map(|run| &run.budgets).copied().max().unwrap_or(0);
        let site = |(place, count): (usize, u32)| {
            let run = sizes[place.min(sizes.len() - 1)];
            let context = run.model.context as u64;
            let shortest = (longest / SHORTEST_SHARE).max(FEWEST_SEQUENCES * context).min(longest);
            let mut site = RunSpec { budgets: vec![shortest], seed: maker.seed, ..run.clone() };
            // Whole steps of every batch on the lattice, so that all probes see the same tokens.
            let step = context << most_batch(&site).ilog2();
            let budgets = (0..count).map(|doublings| (shortest / step * step) << doublings);
            site.budgets = budgets.filter(|&budget| budget <= longest).collect();
            site.validation_windows = run.validation_windows.div_ceil(2);
            site
        };
        let mut sites: Vec<RunSpec> = SITES.map(site).into();
        sites.dedup_by_key(|site| site.model);
        Self { maker, sites }
    }

    /// The trend before any probe.
    pub fn expected(&self) -> Trend {
        let middle = |of: fn(&RunSpec) -> f64| {
            (self.sites.iter().map(|site| of(site).ln()).sum::<f64>() / self.sites.len() as f64).exp()
        };
        let (family, tokens) = (&self.maker.family, middle(middle_budget));
        let batch_tokens =
            (family.batch * family.context) as f64 * (tokens / family.max_tokens as f64).sqrt();
        let rate = RATE_SHARE * middle(|site| default_rate(site.model.d_model));
        Trend::expected(middle(|site| size(&site.model)), tokens, rate, batch_tokens)
    }

    /// A cross of probes about the expected best, for each size.
    pub fn first_round(&self) -> Vec<RunSpec> {
        let trend = self.expected();
        let cross = |site: &RunSpec| -> Vec<RunSpec> {
            let (params, tokens, context) =
                (size(&site.model), middle_budget(site), site.model.context as f64);
            let doublings = (trend.best_batch(params, tokens) / context).log2().round() as u32;
            let batch = 1usize << doublings.min(most_batch(site).ilog2());
            let rate = two_digits(trend.best_rate(params, tokens, batch as f64 * context));
            around(site, rate, batch)
                .into_iter()
                .map(|(rate, batch)| self.maker.set(site, rate, batch))
                .collect()
        };
        self.sites.iter().flat_map(cross).collect()
    }

    /// The probes that would bracket each best one. Each stops at the last budget that needs it.
    pub fn next_round(&self, results: &[JobResult]) -> Vec<RunSpec> {
        let mut round: Vec<RunSpec> = Vec::new();
        for site in &self.sites {
            for (index, &budget) in site.budgets.iter().enumerate().rev() {
                let shortened = RunSpec { budgets: site.budgets[..=index].to_vec(), ..site.clone() };
                for (rate, batch) in map(site, budget, results).gaps(site) {
                    if !round.iter().any(|run| (run.model, run.rate, run.batch) == (site.model, rate, batch))
                    {
                        round.push(self.maker.set(&shortened, rate, batch));
                    }
                }
            }
        }
        round
    }

    pub fn maps(&self, results: &[JobResult]) -> Vec<Map> {
        let maps =
            self.sites.iter().flat_map(|site| site.budgets.iter().map(move |&d| map(site, d, results)));
        maps.filter(|map| !map.probes.is_empty()).collect()
    }

    pub fn trend(&self, results: &[JobResult]) -> Trend {
        self.expected().fitted(&self.maps(results))
    }
}

fn middle_budget(site: &RunSpec) -> f64 {
    (site.budgets[0] as f64 * site.budgets[site.budgets.len() - 1] as f64).sqrt()
}

fn map(site: &RunSpec, budget: u64, results: &[JobResult]) -> Map {
    let probe = |result: &JobResult| {
        let outcome = result.outcomes.iter().find(|outcome| outcome.budget == budget)?;
        Some(Probe { rate: result.spec.rate, batch_tokens: result.spec.batch_tokens(), loss: outcome.loss })
    };
    let mut probes: Vec<Probe> =
        results.iter().filter(|result| result.spec.model == site.model).filter_map(probe).collect();
    probes.sort_by(|a, b| a.rate.total_cmp(&b.rate).then(a.batch_tokens.cmp(&b.batch_tokens)));
    probes.dedup_by_key(|probe| (probe.rate, probe.batch_tokens));
    let map = Map { params: site.model.params().body_head, tokens: budget, bracketed: false, probes };
    Map { bracketed: map.gaps(site).is_empty(), ..map }
}

impl Study {
    /// The results of the tuning probes so far.
    pub fn probes(&self) -> Result<Vec<JobResult>> {
        self.results_of(Stage::is_tuning)
    }

    /// What the probes so far say. `None` if the study has none.
    pub fn tuning(&self) -> Result<Option<Tuning>> {
        let (maker, probes) = (self.maker()?, self.probes()?);
        let (Some(outline), Some(trend), false) = (&self.plan().outline, maker.trend, probes.is_empty())
        else {
            return Ok(None);
        };
        let (mut unsplit_loss, mut split_loss) = ([0.0f64; 2], 0.0f64);
        for run in &outline.ladder {
            let losses = maker.sharing_losses(&maker.tuned(run));
            unsplit_loss = [unsplit_loss[0].max(losses[0]), unsplit_loss[1].max(losses[losses.len() - 1])];
            let trunks = maker.trunks(run);
            split_loss =
                trunks.iter().flat_map(|trunk| maker.sharing_losses(trunk)).fold(split_loss, f64::max);
        }
        let maps = Search::new(&maker, &outline.ladder).maps(&probes);
        Ok(Some(Tuning { trend, unsplit_loss, split_loss, maps }))
    }
}
