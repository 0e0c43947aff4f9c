//! One module a command. Each has an `Args` struct with a `run` method.

/// A `scalelab` command with its arguments.
#[derive(Debug, clap::Subcommand)]
pub enum Command {}

impl Command {
    /// Does what the command asks.
    pub fn run(self) -> anyhow::Result<()> {
        match self {}
    }
}
