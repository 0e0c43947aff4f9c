//! What a study will do and what that takes, as it is shown before training.

use std::{fmt, path::Path, sync::Arc};

use scalelab_data::CorpusInfo;
use scalelab_model::Backend;
use scalelab_ops::Precision;
use scalelab_sweep::{DataInfo, Estimate, Job, Study};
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
    /// Finished models, one a job and budget.
    models: usize,
    /// FLOPs of training, trunks and cooldowns, with attention.
    flops: f64,
    jobs_left: usize,
    estimated_seconds: f64,
    estimated_memory_bytes: u64,
    estimated_disk_bytes: u64,
    jobs: Vec<PlannedJob<'a>>,
    #[serde(skip)]
    only: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct PlannedJob<'a> {
    pub job: usize,
    id: &'a str,
    params: u64,
    flops: f64,
    /// Its share of the wall-clock time; `None` once it is done.
    pub estimated_seconds: Option<f64>,
    pub spec: &'a RunSpec,
}

impl<'a> Overview<'a> {
    /// Covers job number `only`, or all. It times the devices briefly if there is anything left to train.
    pub fn measure(study: &'a Study, only: Option<usize>, machine: &Machine) -> anyhow::Result<Self> {
        let plan = study.plan();
        let chosen = plan.jobs().enumerate().filter(|(number, _)| only.is_none_or(|only| only == *number));
        let planned = |(number, job): (usize, &'a Job)| PlannedJob {
            job: number,
            id: &job.id,
            params: job.spec.model.params().body_head,
            flops: job.spec.cost().flops,
            estimated_seconds: (!study.is_done(job)).then_some(0.0),
            spec: &job.spec,
        };
        let mut jobs: Vec<PlannedJob<'a>> = chosen.map(planned).collect();
        let left: Vec<&RunSpec> =
            jobs.iter().filter(|job| job.estimated_seconds.is_some()).map(|job| job.spec).collect();

        let pinned = study.precision().map_err(blame)?;
        let (devices, estimate): (&[Arc<dyn Backend>], _) = if left.is_empty() {
            (&[], Estimate::default())
        } else {
            let devices = machine.devices(pinned)?;
            devices.iter().try_for_each(|device| study.check_precision(device.precision())).map_err(blame)?;
            (devices, Estimate::measure(&left, devices).map_err(blame)?)
        };
        for (share, seconds) in
            jobs.iter_mut().flat_map(|job| &mut job.estimated_seconds).zip(&estimate.seconds)
        {
            *share = *seconds;
        }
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
            estimated_seconds: estimate.seconds.iter().fold(0.0, |sum, seconds| sum + seconds),
            estimated_memory_bytes: estimate.memory,
            estimated_disk_bytes: estimate.disk,
            jobs,
            only,
        })
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = &PlannedJob<'a>> {
        self.jobs.iter().filter(|job| job.estimated_seconds.is_some())
    }

    pub(super) fn devices(&self) -> &[String] {
        &self.devices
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
        let headings = ["job", "width", "layers", "params", "tokens", "batch", "rate", "seed", "FLOPs"];
        let resuming =
            (self.jobs_left < self.jobs.len()).then(|| format!("{} of {jobs} left", self.jobs_left));
        let time = duration(self.estimated_seconds);
        let (memory, disk) = (size(self.estimated_memory_bytes), size(self.estimated_disk_bytes));
        f.write_str(&section("", job_table(&headings, self.jobs.iter().map(PlannedJob::cells))))?;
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
