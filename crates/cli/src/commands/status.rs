//! `scalelab status`: where each job of a study stands. It writes nothing.

use std::path::{Path, PathBuf};

use scalelab_sweep::{JobState, Study};
use serde::Serialize;

use crate::{
    output::Output,
    study::{blame, job_table},
    text::{
        layout::{page, section, wrapped},
        numbers::count,
    },
};

/// Show which of a study's jobs are done, running, failed and waiting
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  scalelab status studies/mine")]
pub struct Args {
    /// The study's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Status<'a> {
    study: &'a Path,
    corpus: &'a str,
    done: usize,
    running: usize,
    failed: usize,
    waiting: usize,
    jobs: Vec<JobStatus<'a>>,
    /// Stages whose jobs depend on results to come.
    later_stages: Vec<&'static str>,
}

#[derive(Serialize)]
struct JobStatus<'a> {
    job: usize,
    id: &'a str,
    stage: &'a str,
    d_model: usize,
    params: u64,
    seed: u64,
    #[serde(flatten)]
    state: JobState,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let study = Study::open(&self.folder).map_err(blame)?;
        let mut jobs = Vec::new();
        for stage in &study.plan().stages {
            for job in &stage.jobs {
                jobs.push(JobStatus {
                    job: jobs.len(),
                    id: &job.id,
                    stage: &stage.name,
                    d_model: job.spec.model.d_model,
                    params: job.spec.model.params().body_head,
                    seed: job.spec.seed,
                    state: study.state(job).map_err(blame)?,
                });
            }
        }
        let in_state = |name: &str| jobs.iter().filter(|job| job.state.name() == name).count();
        let [done, running, failed, waiting] = ["done", "running", "failed", "waiting"].map(in_state);
        let corpus = &study.plan().corpus.name;
        let later_stages = study.later_stages().map_err(blame)?.iter().map(|stage| stage.name).collect();
        let status =
            Status { study: &self.folder, corpus, done, running, failed, waiting, jobs, later_stages };
        self.output.print(&status, || status.text())
    }
}

impl Status<'_> {
    fn text(&self) -> String {
        let rows = self.jobs.iter().map(|job| {
            let (width, params) = (job.d_model.to_string(), count(job.params as f64));
            let (id, stage, state) = (job.id.into(), job.stage.into(), job.state.name().into());
            vec![job.job.to_string(), id, stage, width, params, job.seed.to_string(), state]
        });
        let failures = self.jobs.iter().flat_map(|job| match &job.state {
            JobState::Failed { cause } => wrapped(&format!("job {}: {cause}", job.job)),
            _ => Vec::new(),
        });
        let Self { corpus, done, running, failed, waiting, .. } = self;
        page([
            section("Study", [format!("{}, on {corpus}", self.study.display())]),
            section("Jobs", job_table(&["job", "id", "stage", "width", "params", "seed", "state"], rows)),
            section("Later", (!self.later_stages.is_empty()).then(|| self.later_stages.join(", "))),
            section("Failed", failures),
            section(
                "In all",
                [format!("{done} done, {running} running, {failed} failed, {waiting} waiting")],
            ),
        ])
    }
}
