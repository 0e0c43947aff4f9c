//! `scalelab run`: trains a planned study, or one job of it.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use scalelab_sweep::{Job, Study};
use serde_json::json;

use crate::{
    device::DeviceArgs,
    exit::bad_input,
    study::{AnswerArgs, Machine, blame},
};

/// Train what is left of a planned study, then fit and report
///
/// It is safe to repeat, and any number of processes may run one study at once.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  scalelab run studies/mine
  scalelab run studies/mine --job 3 --threads 1")]
pub struct Args {
    /// The study's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Train only this job, counted from 0, and print its losses. The last job to end writes the fit and report
    #[arg(long, value_name = "I")]
    job: Option<usize>,

    /// Where the study's corpus is now, if it has moved
    #[arg(long, value_name = "PATH")]
    corpus: Option<PathBuf>,

    #[command(flatten)]
    answer: AnswerArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let study = Study::open(&self.folder).map_err(blame)?;
        let jobs: Vec<&Job> = study.plan().jobs().collect();
        if let Some(number) = self.job.filter(|&number| number >= jobs.len()) {
            let (folder, count) = (self.folder.display(), jobs.len());
            return Err(bad_input(anyhow!(
                "{folder}: there is no job {number}: it has {count}, counted from 0"
            )));
        }
        self.device.precision.map_or(Ok(()), |precision| study.check_precision(precision)).map_err(blame)?;
        let machine = Machine::new(&self.device)?;
        let moved = |path| machine.with_store(|store| study.corpus(store, Some(path)));
        machine.train(&study, self.job, self.corpus.as_deref().map(moved).transpose()?)?;

        let Some(number) = self.job else {
            return self.answer.conclude(&study);
        };
        let is_last = jobs.iter().all(|job| study.is_done(job));
        let report = if is_last { Some(self.answer.write(&study)?.report) } else { None };
        let result =
            study.result(jobs[number]).map_err(blame)?.context("the job's result has been removed")?;
        let lines = result.outcomes.iter().map(|outcome| match outcome.loss {
            Some(loss) => format!("{:>12} tokens: loss {loss:.4}\n", outcome.tokens),
            None => format!("{:>12} tokens: diverged\n", outcome.tokens),
        });
        let end = report.iter().map(|path| format!("Every job is done. Report: {}", path.display()));
        let value = json!({ "study": self.folder, "job": number, "result": result, "report": report });
        self.answer.output.print(&value, || lines.chain(end).collect())
    }
}
