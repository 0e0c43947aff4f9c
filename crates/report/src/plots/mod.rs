//! The report's plots. Each function gives `None` where there is nothing to show.

pub(crate) mod allocation;
pub(crate) mod loss;
pub(crate) mod trust;

use scalelab_fit::{Allocation, Analysis, Goal, Model, Request};

use crate::{
    Report,
    answer::Answer,
    chart::{Chart, Unit, extent, log_spaced},
    report::Row,
};

/// Every plot's file name, less `.svg`.
pub(crate) const NAMES: [&str; 10] = [
    "learning-curves",
    "held-out-curves",
    "loss-against-compute",
    "isoflop",
    "best-params",
    "best-tokens",
    "back-test",
    "residuals-params",
    "residuals-tokens",
    "size-cost",
];

const COMPUTE: (&str, Unit) = ("Compute (FLOPs)", Unit::Flops);
const PARAMS: (&str, Unit) = ("Parameters", Unit::Count);
const TOKENS: (&str, Unit) = ("Training tokens", Unit::Count);

pub(crate) struct Plot {
    /// One of [`NAMES`].
    pub name: &'static str,
    pub title: &'static str,
    /// How to read it.
    pub caption: String,
    pub chart: Chart,
}

/// What the plots draw on.
pub(crate) struct Material<'a> {
    pub report: &'a Report<'a>,
    pub analysis: Option<&'a Analysis>,
    pub model: Option<&'a Model>,
    pub rows: Vec<Row>,
    /// The recommended run.
    pub answer: Option<&'a Allocation>,
    /// The best run at each budget from the smallest run's to the answer's. Empty if there is no answer.
    pub best_runs: Vec<Allocation>,
}

impl<'a> Material<'a> {
    pub fn new(report: &'a Report<'a>, answer: &'a Answer) -> Self {
        let model = report.subject.model();
        let best_runs =
            model.zip(answer.advice.as_ref()).map(|(model, (request, run))| best_runs(model, request, run));
        Self {
            report,
            analysis: report.subject.analysis(),
            model,
            rows: report.subject.rows(),
            answer: answer.advice.as_ref().map(|(_, run)| run),
            best_runs: best_runs.unwrap_or_default(),
        }
    }

    /// Only our own runs and the papers' laws are known to be in nats.
    fn loss_axis(&self) -> (&'static str, Unit) {
        let in_nats =
            !self.report.curves.is_empty() || self.model.is_some_and(|model| model.published.is_some());
        (if in_nats { "Loss (nats a token)" } else { "Loss (in the table's unit)" }, Unit::Loss)
    }
}

fn best_runs(model: &Model, request: &Request, answer: &Allocation) -> Vec<Allocation> {
    let (low, high) =
        extent([model.support.flops.low, model.support.flops.high, answer.flops]).unwrap_or_default();
    let best =
        |flops| model.recommend(&Request { goal: Goal::Flops(flops), served_tokens: None, ..*request });
    log_spaced(low, high, 32).filter_map(|flops| best(flops).ok()?.allocation).collect()
}
