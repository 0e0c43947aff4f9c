//! Two tables as a compute multiplier: how many times B's compute A needs for the same loss.

mod envelope;

use serde::Serialize;

use crate::stats::{Estimate, Interval, Z90, mean};
use crate::verdict::worst;
use crate::{FitError, Options, Reason, Run, Verdict};
use envelope::Envelope;

/// The shared range of losses is cut into this many steps, and every `SHOWN_EVERY`th level is reported.
const STEPS: usize = 32;
const SHOWN_EVERY: usize = 8;
/// A shared range of less than this factor in compute says little about either curve.
const NARROW: f64 = 3.0;

/// One side of a comparison. Both sides' losses must be in one unit, on the same held-out text.
#[derive(Debug, Clone, Copy)]
pub struct Contender<'a> {
    /// Its runs. Those of the same N and D count as different seeds.
    pub runs: &'a [Run],
    /// The expected standard deviation of log loss between seeds. The runs' own seeds correct it.
    pub seed_noise: f64,
    /// The standard error of log loss from scoring on a sample of the text that the other side does not share.
    pub scoring_noise: f64,
}

impl<'a> Contender<'a> {
    /// The noise between seeds of small language models. Larger ones have less.
    pub const SEED_NOISE: f64 = 0.004;

    /// With the usual seed noise, and scored on the very tokens that the other side was.
    pub fn new(runs: &'a [Run]) -> Self {
        Self { runs, seed_noise: Self::SEED_NOISE, scoring_noise: 0.0 }
    }
}

/// Which side needs less compute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    /// The multiplier's interval lies below 1.
    A,
    /// It lies above 1.
    B,
    /// It includes 1.
    Neither,
    /// Each side is clearly ahead in a part of the range.
    Depends,
}

/// What two tables say of each other.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    /// How far the tables support it.
    pub verdict: Verdict,
    /// Why the verdict is not `supported`.
    pub reasons: Vec<Reason>,
    /// `None` when refused.
    pub better: Option<Better>,
    /// A's compute over B's for the same loss, as a geometric mean over the losses that both reach.
    pub multiplier: Option<Estimate>,
    /// Evenly spaced losses across that range, highest first.
    pub levels: Vec<Level>,
    /// Where the curves cross within it.
    pub crossings: Vec<Crossing>,
    /// What was allowed for the seeds of A and of B.
    pub seeds: [Seeds; 2],
}

/// What each side needs to reach one loss.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Level {
    /// The loss.
    pub loss: f64,
    /// A's FLOPs, as its table counts them.
    pub flops_a: f64,
    /// B's FLOPs.
    pub flops_b: f64,
    /// A's over B's.
    pub multiplier: Estimate,
}

/// A budget at which the lead changes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Crossing {
    /// The budget.
    pub flops: f64,
    /// The loss of both there.
    pub loss: f64,
    /// The budgets around it at which neither side is clearly ahead. `None` unless each is clearly ahead on
    /// its own side of them, for then the crossing may be noise.
    pub flops_interval: Option<Interval>,
    /// The side that is ahead at larger budgets.
    pub then: Better,
}

/// The seeds behind one side.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Seeds {
    /// The mean number of runs for each N and D.
    pub count: f64,
    /// The standard deviation of log loss between seeds.
    pub noise: f64,
}

/// Compares the best loss that each side's law gives for a budget, over the losses that both tables reach.
///
/// ```
/// use scalelab_fit::{Better, Contender, Options, Run, compare};
///
/// // B makes as much of one token as A does of four.
/// let ladder = |worth: f64| -> Vec<Run> {
///     let cells = (0..25).map(|i| (2e7 * 2f64.powi(i / 5), 4e8 * 2f64.powi(i % 5)));
///     cells.map(|(n, d)| Run::new(n, d, 1.8 + 480.0 / n.powf(0.35) + 2100.0 / (worth * d).powf(0.37))).collect()
/// };
/// let found = compare(Contender::new(&ladder(0.5)), Contender::new(&ladder(2.0)), &Options::default())?;
/// assert_eq!(found.better, Some(Better::B));
/// assert_eq!(found.multiplier.map(|multiplier| multiplier.value.round()), Some(4.0));
/// # Ok::<(), scalelab_fit::FitError>(())
/// ```
pub fn compare(a: Contender, b: Contender, options: &Options) -> Result<Comparison, FitError> {
    let (a, b) = (Envelope::new("A", a, options)?, Envelope::new("B", b, options)?);
    let mut found = Comparison {
        verdict: Verdict::Refused,
        reasons: [a.reasons.as_slice(), b.reasons.as_slice()].concat(),
        better: None,
        multiplier: None,
        levels: Vec::new(),
        crossings: Vec::new(),
        seeds: [a.seeds, b.seeds],
    };
    if worst(&found.reasons) == Verdict::Refused {
        return Ok(found);
    }
    let (of_a, of_b) = (a.log_losses(), b.log_losses());
    let (lowest, highest) = (of_a.low.max(of_b.low), of_a.high.min(of_b.high));
    if lowest >= highest {
        let ends = |range: Interval| format!("{:.4} to {:.4}", range.low.exp(), range.high.exp());
        let (behind, ahead) = if of_a.low > of_b.low { ("A", "B") } else { ("B", "A") };
        let message = format!(
            "No loss is reached by both: A covers {}, and B {}. Add larger runs to {behind} or smaller ones to {ahead}.",
            ends(of_a),
            ends(of_b)
        );
        found.reasons.push(Reason::refused("no-overlap", message));
        return Ok(found);
    }

    let log_losses: Vec<f64> =
        (0..=STEPS).map(|step| highest + (lowest - highest) * step as f64 / STEPS as f64).collect();
    let levels: Vec<Level> = log_losses.iter().map(|&log_loss| level(&a, &b, &[log_loss])).collect();
    let span = levels[STEPS].flops() / levels[0].flops();
    if span < NARROW {
        let message = format!("The losses that both reach span only a factor of {span:.1} in compute.");
        found.reasons.push(Reason::weak("narrow-overlap", message));
    }
    let multiplier = level(&a, &b, &log_losses).multiplier;
    found.crossings = crossings(&levels);
    let changes_hands = found.crossings.iter().any(|crossing| crossing.flops_interval.is_some());
    found.better = Some(if changes_hands { Better::Depends } else { leader(multiplier) });
    found.multiplier = Some(multiplier);
    found.levels = levels.into_iter().step_by(SHOWN_EVERY).collect();
    found.verdict = worst(&found.reasons);
    Ok(found)
}

impl Level {
    fn flops(&self) -> f64 {
        (self.flops_a * self.flops_b).sqrt()
    }
}

/// The geometric mean over some losses.
fn level(a: &Envelope, b: &Envelope, log_losses: &[f64]) -> Level {
    let ((cost_a, deviation_a), (cost_b, deviation_b)) = (a.log_cost(log_losses), b.log_cost(log_losses));
    let (value, reach) = ((cost_a - cost_b).exp(), (Z90 * deviation_a.hypot(deviation_b)).exp());
    Level {
        loss: mean(log_losses.iter().copied()).exp(),
        flops_a: cost_a.exp(),
        flops_b: cost_b.exp(),
        multiplier: Estimate { value, low: value / reach, high: value * reach },
    }
}

fn leader(multiplier: Estimate) -> Better {
    match multiplier {
        Estimate { low, .. } if low > 1.0 => Better::B,
        Estimate { high, .. } if high < 1.0 => Better::A,
        _ => Better::Neither,
    }
}

fn crossings(levels: &[Level]) -> Vec<Crossing> {
    let is_clear = |level: &&Level| leader(level.multiplier) != Better::Neither;
    let crossing = |index: usize| {
        let (before, after) = (&levels[index - 1], &levels[index]);
        let (from, to) = (before.multiplier.value.ln(), after.multiplier.value.ln());
        let between = |first: f64, second: f64| first * (second / first).powf(from / (from - to));
        let (first, then) = if to > 0.0 { (Better::A, Better::B) } else { (Better::B, Better::A) };
        let below = levels[..index].iter().rfind(is_clear).filter(|level| leader(level.multiplier) == first);
        let above = levels[index..].iter().find(is_clear).filter(|level| leader(level.multiplier) == then);
        ((from > 0.0) != (to > 0.0)).then(|| Crossing {
            flops: between(before.flops(), after.flops()),
            loss: between(before.loss, after.loss),
            flops_interval: below
                .zip(above)
                .map(|(low, high)| Interval { low: low.flops(), high: high.flops() }),
            then,
        })
    };
    (1..levels.len()).filter_map(crossing).collect()
}
