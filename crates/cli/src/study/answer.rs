//! The end of a sweep: the table, the fit, the report and the answer.

use std::{
    fs,
    path::{Path, PathBuf},
};

use scalelab_fit::{
    Analysis, Goal, Interval, Law, Named, Reason, Recommendation, Request, Scaling, Verdict,
    table::parse_positive,
};
use scalelab_report::default_request;
use scalelab_sweep::Study;
use serde::Serialize;

use super::{blame, overview::counted};
use crate::{
    commands::report::write_study_report,
    exit::bad_input,
    output::Output,
    source::SourceArgs,
    text::{
        self,
        layout::{page, section, wrapped},
        numbers::{flops, percent, range, times},
    },
};

/// The question that a finished study answers.
#[derive(Debug, clap::Args)]
pub(crate) struct AnswerArgs {
    /// The budget to advise on, such as 1e15 [default: about 10 times the largest run]
    #[arg(long, value_name = "C", value_parser = parse_positive, allow_hyphen_values = true)]
    flops: Option<f64>,
    #[command(flatten)]
    pub output: Output,
}

/// What a finished study says. The recommendation's keys are those of `recommend`.
#[derive(Serialize)]
pub(crate) struct Answer<'a> {
    study: &'a Path,
    corpus: &'a str,
    models: usize,
    diverged: usize,
    /// FLOPs of training, trunks and cooldowns, with attention.
    flops_spent: f64,
    #[serde(flatten)]
    fit: Option<FitSummary>,
    budget: Option<f64>,
    #[serde(flatten)]
    recommendation: Recommendation,
    runs: PathBuf,
    pub report: PathBuf,
}

#[derive(Serialize)]
struct FitSummary {
    law: Law,
    rows: usize,
    constants: Named<f64>,
    /// The `a` of N ∝ C^a by the law, if the runs support one.
    allocation_exponent: Option<f64>,
    allocation_exponent_interval: Option<Interval>,
    warnings: Vec<String>,
    #[serde(skip)]
    analysis: Analysis,
}

impl AnswerArgs {
    /// Writes a finished study's table, fit and report, and prints its answer.
    pub fn conclude(&self, study: &Study) -> anyhow::Result<()> {
        let answer = self.write(study)?;
        // They come first here, so that the terminal ends on the answer.
        answer.fit.iter().for_each(|fit| text::print_warnings(&fit.warnings));
        self.output.print(&answer, || answer.text())
    }

    /// Writes a finished study's table, fit and report.
    pub fn write<'a>(&self, study: &'a Study) -> anyhow::Result<Answer<'a>> {
        study.write_runs().map_err(blame)?;
        let _lock = study.lock().map_err(blame)?;
        let results = study.finished().map_err(blame)?;
        let models = || results.iter().flat_map(|job| &job.outcomes);

        // Through the reader that `scalelab fit` uses, so that the two agree.
        let fit = SourceArgs::at(study.folder()).open().and_then(|runs| runs.analysis());
        let fit_path = study.folder().join("fit.json");
        let (analysis, request, recommendation) = match fit {
            Ok(fit) => {
                fit.save(&fit_path)?;
                let model = &fit.result.model;
                let goal = self.flops.map_or(default_request(model).goal, Goal::Flops);
                let request = Request { vocab: Some(study.plan().data.vocab as u64), ..Request::new(goal) };
                let recommendation = model.recommend(&request).map_err(bad_input)?;
                (Some(fit.result), Some(request), recommendation)
            }
            Err(cause) => {
                if fit_path.exists() {
                    fs::remove_file(&fit_path)?;
                }
                (None, None, refusal(&cause))
            }
        };
        let report = write_study_report(study, analysis.as_ref(), request.as_ref())?;
        Ok(Answer {
            study: study.folder(),
            corpus: &study.plan().corpus.name,
            models: models().count(),
            diverged: models().filter(|outcome| outcome.loss.is_none()).count(),
            flops_spent: results.iter().map(|job| job.spec.cost().flops).sum(),
            fit: analysis.map(FitSummary::new),
            budget: match request.map(|request| request.goal) {
                Some(Goal::Flops(budget)) => Some(budget),
                _ => self.flops,
            },
            recommendation,
            runs: study.runs_path(),
            report,
        })
    }
}

fn refusal(cause: &anyhow::Error) -> Recommendation {
    let reason = Reason { verdict: Verdict::Refused, code: "no-fit".into(), message: format!("{cause:#}") };
    Recommendation {
        verdict: Verdict::Refused,
        reasons: vec![reason],
        allocation: None,
        suggested_runs: Vec::new(),
        notes: Vec::new(),
    }
}

impl FitSummary {
    fn new(analysis: Analysis) -> Self {
        let exponent = analysis.parametric.map(|scaling| scaling.exponent);
        Self {
            law: analysis.model.law,
            rows: analysis.model.rows,
            constants: analysis.model.constants.clone(),
            allocation_exponent: exponent.map(|exponent| exponent.value),
            allocation_exponent_interval: exponent.map(|a| Interval { low: a.low, high: a.high }),
            warnings: analysis.model.warnings.clone(),
            analysis,
        }
    }

    fn text(&self) -> String {
        let model = &self.analysis.model;
        let backtest = model.backtest.iter().map(|backtest| {
            let (error, reach) = (percent(backtest.mean_error), times(backtest.max_distance));
            format!("back-test: {error} mean error, at up to {reach} the fitted compute")
        });
        section("Law", [format!("{}: {}", model.law, model.law.formula())].into_iter().chain(backtest))
    }
}

impl Answer<'_> {
    fn text(&self) -> String {
        let trained = format!(
            "{} on {}, {} FLOPs",
            counted(self.models, "model"),
            self.corpus,
            flops(self.flops_spent)
        );
        let diverged =
            (self.diverged > 0).then(|| format!("{} diverged: left out of the fit", self.diverged));
        let runs = section("Runs", [trained].into_iter().chain(diverged));
        let files = section("Table", [self.runs.display().to_string()])
            + &section("Report", [self.report.display().to_string()]);
        page([
            runs + &self.fit.as_ref().map(FitSummary::text).unwrap_or_default(),
            text::recommendation(&self.recommendation),
            section("Answer", self.sentences().iter().flat_map(|sentence| wrapped(sentence))) + &files,
        ])
    }

    fn sentences(&self) -> Vec<String> {
        let Some(run) = &self.recommendation.allocation else {
            return vec![
                "No answer: these runs cannot support one, for the reasons above. They are kept.".into(),
            ];
        };
        let (params, tokens) = (text::numbers::count(run.params), text::numbers::count(run.tokens));
        let (budget, verdict) = (flops(run.flops), self.recommendation.verdict);
        let best = format!("For {budget} FLOPs, train {params} parameters on {tokens} tokens ({verdict}).");
        let growth =
            self.fit.as_ref().and_then(|fit| fit.analysis.parametric).map(|Scaling { exponent, .. }| {
                let interval =
                    range(Interval { low: exponent.low, high: exponent.high }, |end| format!("{end:.2}"));
                format!(
                    "The best size grows as C^{:.2} (allocation exponent; 90% interval {interval}).",
                    exponent.value
                )
            });
        [best].into_iter().chain(growth).collect()
    }
}
