//! What a study will do and what that takes, as it is shown before training.

use std::{fmt, path::Path, sync::Arc};

use scalelab_data::CorpusInfo;
use scalelab_model::Backend;
use scalelab_ops::Precision;
use scalelab_sweep::{DataInfo, Estimate, Job, LaterStage, Study};
use scalelab_train::RunSpec;
use serde::Serialize;

use super::{Machine, blame, progress::duration};
use crate::text::{
    layout::{columns, section, wrapped},
    numbers::{count, flops},
};

const MOST_ROWS: usize = 40;

/// A plan, and the cost of its unfinished jobs on this machine.
#[derive(Serialize)]
pub(crate) struct Overview<'a> {
    study: &'a Path,
    corpus: &'a CorpusInfo,
    data: &'a DataInfo,
    notes: &'a [String],
    devices: Vec<String>,
    precision: Option<Precision>,
    /// Finished models, one a job and budget, in the stages so far.
    models: usize,
    /// FLOPs of training, trunks and cooldowns, with attention.
    flops: f64,
    jobs_left: usize,
    /// This and the next two include the later stages.
    estimated_seconds: f64,
    estimated_memory_bytes: u64,
    estimated_disk_bytes: u64,
    jobs: Vec<PlannedJob<'a>>,
    later_stages: Vec<Later>,
    #[serde(skip)]
    only: Option<usize>,
    #[serde(skip)]
    pub(super) estimate: Estimate,
}

/// What is expected of a stage that depends on results to come.
#[derive(Serialize)]
struct Later {
    name: &'static str,
    models: usize,
    flops: f64,
    estimated_seconds: f64,
}

#[derive(Serialize)]
struct PlannedJob<'a> {
    job: usize,
    id: &'a str,
    stage: &'a str,
    params: u64,
    flops: f64,
    /// Its share of the wall-clock time; `None` once it is done.
    estimated_seconds: Option<f64>,
    spec: &'a RunSpec,
}

impl<'a> Overview<'a> {
    /// Covers job number `only`, or all. It times the devices briefly if there is anything left to train.
    pub fn measure(study: &'a Study, only: Option<usize>, machine: &Machine) -> anyhow::Result<Self> {
        let plan = study.plan();
        let staged =
            plan.stages.iter().flat_map(|stage| stage.jobs.iter().map(move |job| (&stage.name, job)));
        let chosen = staged.enumerate().filter(|(number, _)| only.is_none_or(|only| only == *number));
        let planned = |(number, (stage, job)): (usize, (&'a String, &'a Job))| PlannedJob {
            job: number,
            id: &job.id,
            stage,
            params: job.spec.model.params().body_head,
            flops: job.spec.cost().flops,
            estimated_seconds: (!study.is_done(job)).then_some(0.0),
            spec: &job.spec,
        };
        let mut jobs: Vec<PlannedJob<'a>> = chosen.map(planned).collect();
        let left: Vec<&RunSpec> =
            jobs.iter().filter(|job| job.estimated_seconds.is_some()).map(|job| job.spec).collect();

        let is_whole = only.is_none() && !left.is_empty();
        let later = if is_whole { study.later_stages().map_err(blame)? } else { Vec::new() };
        let all: Vec<&RunSpec> =
            left.iter().copied().chain(later.iter().flat_map(|stage| &stage.runs)).collect();

        let pinned = study.precision().map_err(blame)?;
        let (devices, estimate): (&[Arc<dyn Backend>], _) = if left.is_empty() {
            (&[], Estimate::default())
        } else {
            let devices = machine.devices(pinned)?;
            devices.iter().try_for_each(|device| study.check_precision(device.precision())).map_err(blame)?;
            (devices, Estimate::measure(&all, devices).map_err(blame)?)
        };
        for job in &mut jobs {
            job.estimated_seconds = job.estimated_seconds.map(|_| estimate.seconds(job.spec));
        }
        let expected = |stage: &LaterStage| Later {
            name: stage.name,
            models: stage.runs.iter().map(|run| run.budgets.len()).sum(),
            flops: stage.runs.iter().map(|run| run.cost().flops).sum(),
            estimated_seconds: stage.runs.iter().map(|run| estimate.seconds(run)).sum(),
        };
        Ok(Self {
            study: study.folder(),
            corpus: &plan.corpus,
            data: &plan.data,
            notes: &plan.notes,
            devices: devices.iter().map(|device| device.name()).collect(),
            precision: pinned.or(devices.first().map(|device| device.precision())),
            models: jobs.iter().map(|job| job.spec.budgets.len()).sum(),
            flops: jobs.iter().map(|job| job.flops).sum(),
            jobs_left: left.len(),
            estimated_seconds: all.iter().fold(0.0, |sum, run| sum + estimate.seconds(run)),
            estimated_memory_bytes: estimate.memory,
            estimated_disk_bytes: estimate.disk,
            jobs,
            later_stages: later.iter().map(expected).collect(),
            only,
            estimate,
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.jobs_left == 0
    }
}

impl fmt::Display for Overview<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |label, text: String| section(label, [text]);
        let (train, valid) = (count(self.data.train_tokens as f64), count(self.data.valid_tokens as f64));
        let (models, jobs) = (counted(self.models, "model"), counted(self.jobs.len(), "job"));
        let scope = self.only.map_or(jobs.clone(), |job| format!("job {job}"));
        let precision = self.precision.filter(|_| !self.devices.is_empty());
        let facts = [
            line("Study", self.study.display().to_string()),
            line("Corpus", format!("{}: {train} training tokens, {valid} held out", self.corpus.name)),
            line("Tokenizer", format!("{}, {} entries", self.data.tokenizer, self.data.vocab)),
            section(
                "Device",
                precision.map(|precision| format!("{}, in {precision}", self.devices.join(" + "))),
            ),
            section("Notes", self.notes.iter().flat_map(|note| wrapped(&format!("- {note}")))),
            line("Plan", format!("{models} from {scope}, {} FLOPs", flops(self.flops))),
        ];
        f.write_str(&facts.concat())?;
        if self.jobs_left == 0 {
            return f.write_str(&line("Done", "all of them are trained".into()));
        }
        let headings =
            ["job", "stage", "width", "layers", "params", "tokens", "batch", "rate", "seed", "FLOPs"];
        let resuming =
            (self.jobs_left < self.jobs.len()).then(|| format!("{} of {jobs} left", self.jobs_left));
        let time = duration(self.estimated_seconds);
        let (memory, disk) = (size(self.estimated_memory_bytes), size(self.estimated_disk_bytes));
        f.write_str(&section("", job_table(&headings, self.jobs.iter().map(PlannedJob::cells))))?;
        let later = self.later_stages.iter().map(|stage| {
            let (models, time) = (counted(stage.models, "model"), duration(stage.estimated_seconds));
            format!("{}: about {models}, {} FLOPs, {time}", stage.name, flops(stage.flops))
        });
        f.write_str(&section("Later", later))?;
        f.write_str(&section("Resuming", resuming))?;
        f.write_str(&line("Estimate", format!("{time} of training, {memory} of memory, {disk} of disk")))
    }
}

impl PlannedJob<'_> {
    fn cells(&self) -> Vec<String> {
        let (spec, model) = (self.spec, &self.spec.model);
        let mut ends = vec![spec.budgets[0], spec.budgets[spec.budgets.len() - 1]];
        ends.dedup();
        vec![
            self.job.to_string(),
            self.stage.to_owned(),
            model.d_model.to_string(),
            model.layers.to_string(),
            count(self.params as f64),
            ends.iter().map(|&tokens| count(tokens as f64)).collect::<Vec<_>>().join(" to "),
            format!("{}x{}", spec.batch, model.context),
            format!("{:.1e}", spec.rate),
            spec.seed.to_string(),
            flops(self.flops),
        ]
    }
}

fn size(bytes: u64) -> String {
    match bytes.div_ceil(1_000_000) {
        megabytes @ ..1000 => format!("{megabytes} MB"),
        megabytes => format!("{:.1} GB", megabytes as f64 / 1e3),
    }
}

/// "1 job", "2 jobs".
pub(super) fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The lines of a table of jobs, cut off where nobody would read on.
pub(crate) fn job_table(headings: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>) -> Vec<String> {
    let more = rows.len().checked_sub(MOST_ROWS).filter(|&more| more > 0);
    let mut lines = columns(headings, rows.take(MOST_ROWS));
    lines.extend(more.map(|more| format!("and {more} more, which --json lists")));
    lines
}
