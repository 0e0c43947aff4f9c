//! The results of a fit.
#![allow(unused_variables)]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{FitError, Law, Options, Point, Run};

fn unfinished<T>() -> Result<T, FitError> {
    Err(FitError::BadRequest("the solver is not in this revision".into()))
}

/// The version of the JSON that an [`Analysis`] is saved as.
pub const FORMAT_VERSION: u32 = 1;

/// One value for each constant of a law, by name, in the order of its formula.
pub type Named<T> = indexmap::IndexMap<String, T>;

/// A 90% interval, unless its field says otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// A value with its 90% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The best estimate.
    pub value: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// A law's best constants on a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// The law.
    pub law: Law,
    /// The rows that it was fitted on.
    pub rows: usize,
    /// The minimised objective: for a paper's law, the sum of Huber(1e-3) of the log residuals.
    pub objective: f64,
    /// The constants, by name.
    pub constants: Named<f64>,
}

/// Fits one law once, with no intervals and no back-test.
pub fn fit(runs: &[Run], law: Law) -> Result<Fit, FitError> {
    unfinished()
}

/// The range that a table covers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Support {
    /// The smallest and largest N.
    pub params: Interval,
    /// The smallest and largest D.
    pub tokens: Interval,
    /// The smallest and largest 6ND.
    pub flops: Interval,
}

/// A fitted or published law with all that forecasts and recommendations need.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The law.
    pub law: Law,
    /// The rows that it was fitted on; 0 for a published law.
    pub rows: usize,
    /// The minimised objective; 0 for a published law.
    pub objective: f64,
    /// The constants, by name.
    pub constants: Named<f64>,
    /// What a reader should know before trusting it, as sentences.
    pub warnings: Vec<String>,
    /// The range of the runs behind it.
    pub support: Support,
    /// How it predicts the table's larger runs from its smaller ones, where the table is wide enough.
    pub backtest: Option<Backtest>,
    /// The name of the published source, if it is one.
    pub published: Option<String>,
}

impl Model {
    /// The names that [`Model::published`] takes.
    pub const PUBLISHED: &[&str] = &["kaplan", "hoffmann", "besiroglu"];

    /// Fits one law with its intervals: all that `predict` and `recommend` need, and quicker than [`analyze`].
    pub fn fit(runs: &[Run], options: &Options) -> Result<Self, FitError> {
        unfinished()
    }

    /// A paper's law with the paper's constants. `name` comes without the `published:` prefix.
    pub fn published(name: &str) -> Result<Self, FitError> {
        unfinished()
    }

    /// The loss of a run, with its 90% interval.
    pub fn predict(&self, point: Point) -> Result<Prediction, FitError> {
        unfinished()
    }

    /// The split of `flops` = 6ND that gives the lowest loss, for drawing curves. `None` if the law has
    /// none, or the table cannot support one. Advice should come from [`Model::recommend`].
    pub fn optimum(&self, flops: f64) -> Option<Point> {
        None
    }

    /// How many times the compute a model `ratio` times the best size needs to reach the same loss.
    /// `None` if it never reaches it, or if there is no best size.
    pub fn size_cost(&self, ratio: f64) -> Option<f64> {
        None
    }

    /// The run that best meets `request`, or a refusal and the runs that would lift it.
    pub fn recommend(&self, request: &Request) -> Result<Recommendation, FitError> {
        unfinished()
    }
}

/// A forecast of one run's loss.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    /// Parameters, as asked.
    pub params: f64,
    /// Tokens, as asked.
    pub tokens: f64,
    /// The forecast.
    pub loss: f64,
    /// The lower end of the 90% interval.
    pub low: f64,
    /// The upper end of the 90% interval.
    pub high: f64,
    /// The run's compute over the largest fitted compute.
    pub extrapolation: f64,
}

/// How a law predicts a table's larger runs from its smaller ones.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Backtest {
    /// The mean absolute relative error, as a fraction. Each cut counts equally.
    pub mean_error: f64,
    /// The largest absolute relative error.
    pub max_error: f64,
    /// The largest multiple of the fitted compute that was tested.
    pub max_distance: f64,
    /// Each forecast. Empty in [`LawSummary`], and thinned on a huge table.
    pub points: Vec<BacktestPoint>,
}

/// One run, forecast from smaller ones.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BacktestPoint {
    /// Parameters.
    pub params: f64,
    /// Tokens.
    pub tokens: f64,
    /// The run's compute over the largest compute that the fit saw.
    pub distance: f64,
    /// The measured loss.
    pub measured: f64,
    /// The forecast loss.
    pub predicted: f64,
    /// predicted / measured − 1.
    pub error: f64,
}

/// All that a table says. It is saved as `fit.json`, with the fields of [`Model`] at the top level.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    /// [`FORMAT_VERSION`] when it was written.
    pub format_version: u32,
    /// The chosen law: `law`, `rows`, `objective`, `constants`, `warnings`, `backtest`.
    #[serde(flatten)]
    pub model: Model,
    /// The 90% bootstrap interval of each constant.
    pub intervals: Named<Interval>,
    /// The bootstrap standard error of each constant.
    pub standard_errors: Named<f64>,
    /// The resamples behind them.
    pub resamples: usize,
    /// The seed of the resampling.
    pub seed: u64,
    /// Every law that the table has the columns and rows for, the chosen one first.
    pub laws: Vec<LawSummary>,
    /// Each run beside the chosen law's value for it, by rising compute.
    pub residuals: Vec<Residual>,
    /// The first estimate of the best size: the runs that no cheaper run beats.
    pub frontier: Option<Frontier>,
    /// The second: the minimum of each slice of equal compute.
    pub isoflop: Option<IsoFlop>,
    /// The third: the chosen law's own optimum. `None` where the table cannot support one.
    pub parametric: Option<Scaling>,
    /// Whether the table supports a recommendation within its own range.
    pub verdict: Verdict,
    /// Why the verdict is not `supported`.
    pub reasons: Vec<Reason>,
    /// Where the rows came from. [`analyze`] leaves it for the caller to fill in.
    pub source: Option<Provenance>,
}

impl Analysis {
    /// Reads a saved fit, and refuses one from a later release.
    pub fn from_json(text: &str) -> Result<Self, FitError> {
        unfinished()
    }
}

/// Fits every law that applies, back-tests each, resamples the chosen one, and estimates the best size three ways.
pub fn analyze(runs: &[Run], options: &Options) -> Result<Analysis, FitError> {
    unfinished()
}

/// Where a fit's rows came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// The input, as the user named it.
    pub input: String,
    /// The SHA-256 of its bytes, in hexadecimal.
    pub sha256: String,
    /// The row filters.
    pub filters: Vec<String>,
    /// The columns within whose groups only the lowest loss was kept.
    pub best_per: Vec<String>,
    /// The column read for each field of [`Run`].
    pub columns: BTreeMap<String, String>,
}

/// One law on the table, for comparison with the others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LawSummary {
    /// The law.
    pub law: Law,
    /// The rows that it was fitted on.
    pub rows: usize,
    /// The minimised objective.
    pub objective: f64,
    /// The constants, by name.
    pub constants: Named<f64>,
    /// The mean absolute relative error on those rows, as a fraction.
    pub fit_error: f64,
    /// The `a` of N ∝ C^a, where the law has a best size.
    pub allocation_exponent: Option<f64>,
    /// How it predicts the larger runs from the smaller ones.
    pub backtest: Option<Backtest>,
}

/// A run beside the law's value for it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Residual {
    /// Parameters.
    pub params: f64,
    /// Tokens.
    pub tokens: f64,
    /// FLOPs, as the table gives them.
    pub flops: f64,
    /// The measured loss.
    pub loss: f64,
    /// The law's loss.
    pub predicted: f64,
    /// predicted / loss − 1.
    pub error: f64,
}

/// The best size as a power of compute: N = `coefficient`·C^`exponent`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    /// The allocation exponent `a`, with its 90% interval.
    pub exponent: Estimate,
    /// The factor in front.
    pub coefficient: f64,
    /// The `b` of D ∝ C^b: 1 − a wherever C = 6ND.
    pub tokens_exponent: f64,
}

impl Scaling {
    /// The best size for a budget.
    pub fn params_at(&self, flops: f64) -> f64 {
        self.coefficient * flops.powf(self.exponent.value)
    }
}

/// The best run for one amount of compute.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Optimum {
    /// Parameters.
    pub params: f64,
    /// Tokens.
    pub tokens: f64,
    /// FLOPs.
    pub flops: f64,
    /// The loss.
    pub loss: f64,
    /// It lies on the edge of what was tried, so the true best may lie beyond. Regressions leave it out.
    pub on_edge: bool,
}

/// The lower envelope of loss against compute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Frontier {
    /// Its runs, by rising compute.
    pub points: Vec<Optimum>,
    /// The regression through them, if there are enough.
    pub scaling: Option<Scaling>,
}

/// Slices of equal compute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IsoFlop {
    /// The table has no runs of equal compute, so each size's loss was interpolated between its token budgets.
    pub interpolated: bool,
    /// The slices, by rising compute.
    pub slices: Vec<Slice>,
    /// The regression through their minima, if enough are off the edge.
    pub scaling: Option<Scaling>,
}

/// Loss against size at one budget.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// The budget.
    pub flops: f64,
    /// (parameters, loss), by rising size.
    pub points: Vec<(f64, f64)>,
    /// The minimum of the curve through them.
    pub minimum: Optimum,
}

/// What the run must achieve.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// The lowest loss for this many FLOPs, serving included.
    Flops(f64),
    /// The lowest loss for this much device time.
    GpuHours {
        /// Hours, summed over devices.
        hours: f64,
        /// One device's peak FLOPs a second.
        peak_flops: f64,
        /// The fraction of the peak that training reaches, in (0, 1].
        utilization: f64,
    },
    /// This loss, for the fewest FLOPs.
    Loss(f64),
}

/// A question for [`Model::recommend`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// What the run must achieve.
    pub goal: Goal,
    /// The unique tokens at hand. More than these are repeats, which are worth less.
    pub unique_tokens: Option<f64>,
    /// Tokens that the model will serve, at 2N FLOPs each.
    pub served_tokens: Option<f64>,
    /// The vocabulary, if N counts the output head. Without it, the shape's body alone has N parameters.
    pub vocab: Option<u64>,
}

impl Request {
    /// A goal with no limits.
    pub fn new(goal: Goal) -> Self {
        Self { goal, unique_tokens: None, served_tokens: None, vocab: None }
    }
}

/// How far a table supports an answer. Worse verdicts compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The table settles the answer.
    Supported,
    /// There is an answer, with reasons to doubt it.
    Weak,
    /// There is no answer.
    Refused,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Supported => "supported",
            Self::Weak => "weak",
            Self::Refused => "refused",
        })
    }
}

/// One reason for a verdict.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    /// The verdict that this alone leads to.
    pub verdict: Verdict,
    /// A stable name for programs, such as `one-ratio`.
    pub code: String,
    /// A sentence for people.
    pub message: String,
}

/// The answer to a [`Request`].
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Recommendation {
    /// How far the table supports it.
    pub verdict: Verdict,
    /// Why the verdict is not `supported`.
    pub reasons: Vec<Reason>,
    /// The run to train; `None` when refused. In JSON its fields are at the top level.
    #[serde(flatten)]
    pub allocation: Option<Allocation>,
    /// Runs to add to the table that would lift a refusal or firm up a weak verdict.
    pub suggested_runs: Vec<Point>,
    /// Assumptions behind the answer, as sentences.
    pub notes: Vec<String>,
}

/// A run to train.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Allocation {
    /// Parameters, N.
    pub params: f64,
    /// Tokens, D, repeats included.
    pub tokens: f64,
    /// The forecast loss.
    pub loss: f64,
    /// Training FLOPs, 6ND.
    pub flops: f64,
    /// FLOPs spent on serving, 2N for each token served.
    pub serving_flops: f64,
    /// D / N.
    pub tokens_per_param: f64,
    /// Passes over the unique tokens, if they are limited.
    pub epochs: Option<f64>,
    /// The 90% interval of the best N.
    pub params_interval: Interval,
    /// The 90% interval of the best D.
    pub tokens_interval: Interval,
    /// The 90% interval of this run's loss.
    pub loss_interval: Interval,
    /// For a target loss, the 90% interval of the FLOPs that reach it.
    pub flops_interval: Option<Interval>,
    /// The sizes that reach the same loss with at most 5% more compute.
    pub near_optimal_params: Interval,
    /// The training compute over the largest fitted compute.
    pub extrapolation: f64,
    /// A transformer of about this size.
    pub shape: Shape,
}

/// A transformer that can be built.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Shape {
    /// The width.
    pub d_model: u64,
    /// The width of the feed-forward layer.
    pub d_mlp: u64,
    /// Layers.
    pub layers: u64,
    /// Attention heads.
    pub heads: u64,
    /// Its weights: layers·(4·d_model² + 2·d_model·d_mlp), plus vocab·d_model if a vocabulary was given.
    pub params: f64,
    /// The tokens that give it the recommended training compute.
    pub tokens: f64,
}
