//! One module a command. Each has an `Args` struct with a `run` method.

mod bench;
mod fit;
mod predict;
mod recommend;
pub(crate) mod report;

/// A `scalelab` command with its arguments.
#[derive(Debug, clap::Subcommand)]
#[allow(missing_docs)] // Each variant's help is the doc comment of its `Args`.
pub enum Command {
    Fit(fit::Args),
    Predict(predict::Args),
    Recommend(recommend::Args),
    Bench(bench::Args),
    Report(report::Args),
}

impl Command {
    /// Does what the command asks.
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Bench(args) => args.run(),
            Self::Fit(args) => args.run(),
            Self::Predict(args) => args.run(),
            Self::Recommend(args) => args.run(),
            Self::Report(args) => args.run(),
        }
    }
}
