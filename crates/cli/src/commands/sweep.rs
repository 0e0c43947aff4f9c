//! `scalelab sweep`: the whole job, from a corpus to an answer.

use crate::study::{AnswerArgs, Machine, StudyArgs};

/// Tune and train a ladder of models, fit a scaling law, test its forecast and report the best size
///
/// Stopped at any moment, it resumes when the same command is run again.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  scalelab sweep
  scalelab sweep --preset smoke --corpus notes.txt
  scalelab sweep --corpus my-text/ --time 10m --flops 1e15
  scalelab sweep study.toml --out studies/mine")]
pub struct Args {
    #[command(flatten)]
    answer: AnswerArgs,
    #[command(flatten)]
    study: StudyArgs,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let machine = Machine::new(&self.study.device)?;
        let (mut study, corpus) = self.study.open(&machine)?;
        machine.train(&mut study, None, corpus)?;
        self.answer.conclude(&study)
    }
}
