//! `scalelab fit`: the laws that a table of runs follows.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
use scalelab_fit::table::Input;

use crate::{
    exit::bad_input,
    output::Output,
    source::{Source, SourceArgs},
    text,
};

/// Fit scaling laws to a table of runs, and test each on the table's larger runs
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  scalelab fit runs.csv
  scalelab fit wandb.csv --loss-col eval/loss --where 'tokens/params >= 5' --out fit.json
  scalelab fit grid.parquet --best-per params,tokens --law chinchilla --json")]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Save the fit, as a SOURCE for predict, recommend and report. It replaces nothing but an earlier fit
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        if let Some(out) = &self.out {
            check_destination(out, &self.source.path)?;
        }
        let source = self.source.open()?;
        if let (Source::Published(model), None) = (&source, &self.out) {
            let printed = self.output.print(model, || text::model(model));
            text::print_warnings(&model.warnings);
            return printed;
        }
        let fit = source.analysis()?;
        if let Some(out) = &self.out {
            fit.save(out)?;
            eprintln!("saved the fit to {}", out.display());
        }
        let printed = self.output.print(&fit, || text::analysis(&fit));
        text::print_warnings(&fit.result.model.warnings);
        printed
    }
}

/// Goes by the file's content, which protects a table under any name: a link, a study's, or standard input's.
fn check_destination(out: &Path, source: &Path) -> anyhow::Result<()> {
    let refuse = |why| Err(bad_input(anyhow!("--out {}: {why}; choose another name", out.display())));
    if out == Path::new("-") {
        return refuse("--json prints the fit on standard output");
    }
    let Ok(existing) = fs::metadata(out) else {
        return Ok(());
    };
    let is_replaceable =
        || existing.len() == 0 || Input::open(out).is_ok_and(|file| file.saved_fit().is_some());
    if fs::canonicalize(out).is_ok_and(|out| fs::canonicalize(source).is_ok_and(|source| source == out)) {
        refuse("that is the input")
    } else if !existing.is_file() {
        refuse("that is not a file")
    } else if !is_replaceable() {
        refuse("that file exists and is not a saved fit")
    } else {
        Ok(())
    }
}
