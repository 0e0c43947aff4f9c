//! `scalelab plan`: a study folder with a frozen plan, and no training.

use crate::{
    output::Output,
    study::{Machine, Overview, StudyArgs},
};

/// Make a study's folder and show its jobs, time and memory, without training
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  scalelab plan --corpus my-text/ --time 1h --out studies/mine
  scalelab run studies/mine")]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    study: StudyArgs,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let machine = Machine::new(&self.study.device)?;
        let (study, _) = self.study.open(&machine)?;
        let overview = Overview::measure(&study, None, &machine)?;
        self.output.print(&overview, || overview.to_string())
    }
}
