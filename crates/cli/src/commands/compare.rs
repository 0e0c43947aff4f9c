//! `scalelab compare`: how much compute one recipe, architecture or corpus saves over another.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use scalelab_fit::{
    Comparison, Contender, Options, compare,
    table::{Summary, Table},
};
use scalelab_sweep::Study;
use serde::Serialize;

use super::recommend::parse_share;
use crate::{
    exit::bad_input,
    output::Output,
    source::{Source, SourceArgs},
    study::{blame, check_same_text, scoring_noises},
    text,
};

/// The column of a study's table that does not depend on its tokenizer.
const BITS_PER_BYTE: &str = "bits_per_byte";

/// Say how many times the compute A needs to reach B's loss, and where their curves cross
///
/// The flags for fitting, rows and columns apply to both.
#[derive(Debug, clap::Args)]
#[command(
    mut_arg("path", |a| a.index(1).value_name("A").help("A study folder, or a table of runs")),
    after_help = "Examples:
  scalelab compare studies/learned studies/rotary
  scalelab compare runs.csv runs.csv --where-a optimizer=adamw --where-b optimizer=muon --comparable"
)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Another. A multiplier above 1 means that it needs less compute than A
    #[arg(index = 2, value_name = "B")]
    other: PathBuf,
    /// Vouch that both losses are in one unit, on the same held-out text. Tables need it
    #[arg(long)]
    comparable: bool,
    /// As --where, for A alone
    #[arg(long, value_name = "EXPR")]
    where_a: Vec<String>,
    /// As --where, for B alone
    #[arg(long, value_name = "EXPR")]
    where_b: Vec<String>,
    /// How far seeds move the loss, as a standard deviation such as 0.2% [default: 0.4%, or a study's own if
    /// that is more]
    #[arg(long, value_name = "SHARE", value_parser = parse_share, allow_hyphen_values = true)]
    seed_noise: Option<f64>,
    #[command(flatten)]
    output: Output,
}

/// What `compare` found.
#[derive(Serialize)]
pub(crate) struct Contest<'a> {
    pub a: Side<'a>,
    pub b: Side<'a>,
    /// What the losses are in, where that is known.
    pub unit: Option<&'static str>,
    #[serde(flatten)]
    pub comparison: Comparison,
    pub notes: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Side<'a> {
    pub source: &'a Path,
    pub filters: &'a [String],
    pub table: &'a Summary,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let sides = [(&self.source.path, &self.where_a), (&self.other, &self.where_b)];
        if sides.iter().all(|side| side.0 == Path::new("-")) {
            return Err(bad_input(anyhow!("A and B cannot both be standard input")));
        }
        let studies = [self.source.study()?, self.source.on(&self.other, &[], None).study()?];
        let both = studies[0].as_ref().zip(studies[1].as_ref());
        both.map_or(Ok(()), |(a, b)| check_same_text(a, b, self.comparable))?;
        let in_bytes =
            both.is_some_and(|(a, b)| a.plan().data.tokenizer_hash != b.plan().data.tokenizer_hash);

        let [a, b] = sides.map(|(path, filters)| {
            read_runs(&self.source.on(path, filters, in_bytes.then_some(BITS_PER_BYTE)))
        });
        let ((a, options), (b, _)) = (a?, b?);
        let loss_column = a.provenance.columns.get("loss").map_or("", String::as_str);
        if both.is_none() && !self.comparable {
            return Err(bad_input(anyhow!(
                "a table does not say what text and tokenizer its losses were measured on. If A's and B's are the \
                 same, pass --comparable"
            )));
        }
        if in_bytes && loss_column != BITS_PER_BYTE {
            return Err(bad_input(anyhow!(
                "the studies have different tokenizers, so only their {BITS_PER_BYTE} can be compared; leave out --loss-col"
            )));
        }

        let scoring = both.map_or([0.0; 2], |(a, b)| scoring_noises(a, b));
        let comparison = compare(
            Contender {
                runs: &a.runs,
                seed_noise: self.seed_noise(studies[0].as_ref())?,
                scoring_noise: scoring[0],
            },
            Contender {
                runs: &b.runs,
                seed_noise: self.seed_noise(studies[1].as_ref())?,
                scoring_noise: scoring[1],
            },
            &options,
        );
        let warnings = [("A", &a), ("B", &b)].into_iter().flat_map(|(name, table)| {
            table.summary.warnings.iter().map(move |warning| format!("{name}: {warning}"))
        });
        let contest = Contest {
            a: Side { source: &self.source.path, filters: &a.provenance.filters, table: &a.summary },
            b: Side { source: &self.other, filters: &b.provenance.filters, table: &b.summary },
            unit: both.and(match loss_column {
                BITS_PER_BYTE => Some("bits a byte"),
                "loss" => Some("nats a token"),
                _ => None,
            }),
            comparison: comparison.map_err(bad_input)?,
            notes: both.map(|(a, b)| notes(a, b, in_bytes, scoring)).unwrap_or_default(),
            warnings: warnings.collect(),
        };
        let printed = self.output.print(&contest, || text::contest(&contest));
        text::print_warnings(&contest.warnings);
        printed
    }

    /// A study measures its noise on few seeds, which can understate it.
    fn seed_noise(&self, study: Option<&Study>) -> anyhow::Result<f64> {
        let measured = study.map(Study::seed_noise).transpose().map_err(blame)?.flatten();
        Ok(self.seed_noise.unwrap_or(measured.unwrap_or(0.0).max(Contender::SEED_NOISE)))
    }
}

/// The runs in a source, and how to fit them.
pub(super) fn read_runs(source: &SourceArgs) -> anyhow::Result<(Box<Table>, Options)> {
    match source.open()? {
        Source::Table(table, options) => Ok((table, options)),
        _ => Err(bad_input(anyhow!("{} has no runs; give a table or a study", source.path.display()))),
    }
}

fn notes(a: &Study, b: &Study, in_bytes: bool, scoring: [f64; 2]) -> Vec<String> {
    let context = |study: &Study| study.plan().jobs().map(|job| job.spec.model.context).max();
    let notes = [
        in_bytes.then(|| "The tokenizers differ, so the losses are in bits a byte.".into()),
        (scoring != [0.0; 2]).then(|| {
            format!(
                "They were scored on different samples of the held-out text, which adds {} of noise to the gap in \
                 loss. A larger validation_windows would narrow the intervals.",
                text::numbers::percent(scoring[0].hypot(scoring[1]))
            )
        }),
        (context(a) != context(b)).then(|| {
            "The contexts differ. Compute is 6ND unless you pass --flops-col flops_exact, which counts attention.".into()
        }),
    ];
    notes.into_iter().flatten().collect()
}
