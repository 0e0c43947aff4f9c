//! Results go to stdout, as text or as one JSON object. Progress and warnings go to stderr.

use std::io::{self, Write};

use serde::Serialize;

/// The `--json` flag of every command that prints a result.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Output {
    /// Print the result as one JSON object, at full precision
    #[arg(long)]
    pub json: bool,
}

impl Output {
    /// Prints `value` under `--json`, and otherwise the text.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        let body = if self.json { serde_json::to_string(value)? } else { text() };
        Ok(writeln!(io::stdout().lock(), "{}", body.trim_end())?)
    }
}
