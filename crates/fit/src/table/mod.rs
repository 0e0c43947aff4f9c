//! Reads tables of runs as people have them, and accounts for every column and row.
//!
//! ```
//! use scalelab_fit::table::{Input, ReadOptions};
//!
//! let text = "My sweep\n\nModel size;Tokens (B);Val loss\n70M;1,4;3,41\n1,3B;26;2,52\n410M;8;NaN\n";
//! let table = Input::new("sweep.csv", text).runs(&ReadOptions::default())?;
//! assert_eq!((table.runs[1].params, table.runs[1].tokens, table.runs[1].loss), (1.3e9, 26e9, 2.52));
//! assert_eq!(table.summary.warnings, ["1 row left out: loss is missing or NaN (line 6 `NaN`)"]);
//! # Ok::<(), scalelab_fit::table::TableError>(())
//! ```
//!
//! A file passes through `formats` (bytes to a grid of text), `columns` (a column or formula for each role),
//! `rows` (validity and filters), `checks` (units), `mixtures` (mixed set-ups) and `runs`.

mod checks;
mod columns;
mod error;
mod formats;
mod formula;
mod grid;
mod mixtures;
mod names;
mod number;
mod role;
mod rows;
mod runs;
mod sheet;
mod summary;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeMap, fs::File, io::Read, path::Path};

use sha2::{Digest, Sha256};

pub use self::{
    error::{Problem, TableError, shell_word},
    number::{DecimalMark, NumberError, parse_positive},
    role::Role,
    summary::{ColumnUse, LeftOut, Summary},
};
use crate::{Point, Provenance, Run};

/// The most rows that a table may have.
pub const MAX_ROWS: usize = 1_000_000;
/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 10_000;
/// The most rows times columns that a table may have.
pub const MAX_CELLS: usize = 100_000_000;
/// The most bytes that a table may have, as a file and as text.
pub const MAX_BYTES: u64 = 512 << 20;

/// How to read a table. The default recognises columns by name and keeps every valid row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadOptions {
    /// For a role, a column's name, a formula such as `steps*batch*2048`, or `none`.
    pub columns: BTreeMap<Role, String>,
    /// Conditions that a row must meet, such as `tokens/params >= 5 and name !~ debug`.
    pub filters: Vec<String>,
    /// Among rows that agree in these columns, only the one with the lowest loss is kept.
    pub best_per: Vec<String>,
    /// Settles numbers such as `1,300` where the table does not.
    pub decimal_mark: Option<DecimalMark>,
    /// The law to fit is one of settings such as the batch, so many rows for each N and D need no warning.
    pub settings_vary: bool,
}

/// The runs in a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// The rows that were used, in the file's order.
    pub runs: Vec<Run>,
    /// Which columns and rows those are, and why not the others.
    pub summary: Summary,
    /// What a saved fit records of the input.
    pub provenance: Provenance,
}

/// The bytes of a table, with a name for messages.
#[derive(Clone, Debug)]
pub struct Input {
    name: String,
    bytes: Vec<u8>,
}

impl Input {
    /// A table that is already in memory.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }

    /// Reads a file, unless it is larger than [`MAX_BYTES`].
    pub fn open(path: &Path) -> Result<Self, TableError> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(Problem::from).and_then(|file| match file.metadata()?.len() {
            ..=MAX_BYTES => Ok(file),
            _ => Err(Problem::too_many_bytes()),
        });
        match file {
            Ok(file) => Self::read(name, file),
            Err(problem) => Err(TableError { input: name, problem }),
        }
    }

    /// Reads a stream to its end, unless it is longer than [`MAX_BYTES`].
    pub fn read(name: impl Into<String>, stream: impl Read) -> Result<Self, TableError> {
        let mut input = Self::new(name, []);
        match stream.take(MAX_BYTES + 1).read_to_end(&mut input.bytes) {
            Ok(length) if length as u64 <= MAX_BYTES => Ok(input),
            Ok(_) => Err(input.error(Problem::too_many_bytes())),
            Err(cause) => Err(input.error(cause.into())),
        }
    }

    /// Its name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its text, if it is a saved fit rather than a table.
    pub fn saved_fit(&self) -> Option<Cow<'_, str>> {
        let text = formats::decode(&self.bytes);
        let has = |key| text.contains(&format!("\"{key}\""));
        (text.trim_start().starts_with('{') && has("format_version") && has("law")).then_some(text)
    }

    /// Reads it as a table of runs.
    pub fn runs(&self, options: &ReadOptions) -> Result<Table, TableError> {
        let grid = formats::read(&self.bytes).map_err(|problem| self.error(problem))?;
        let (runs, summary) = runs::read_runs(&grid, options).map_err(|problem| self.error(problem))?;
        let used: BTreeMap<String, String> =
            summary.columns.iter().map(|used| (used.role.into(), used.from.clone())).collect();
        let provenance = Provenance {
            input: self.name.clone(),
            sha256: format!("{:x}", Sha256::digest(&self.bytes)),
            filters: options.filters.clone(),
            best_per: options.best_per.clone(),
            decimal_mark: options.decimal_mark,
            vocab: columns::study_vocab(&grid).filter(|_| used["params"] == "params"),
            columns: used,
        };
        Ok(Table { runs, summary, provenance })
    }

    /// Reads it as runs to forecast, which need no loss. A row with an invalid number is an error.
    ///
    /// `options` are those of the fitted table. Its decimal mark applies, and so do its column names where
    /// this file has them too. Its formulas and filters do not.
    pub fn points(&self, options: &ReadOptions) -> Result<(Vec<Point>, Summary), TableError> {
        let read = formats::read(&self.bytes).and_then(|grid| runs::read_points(&grid, options));
        read.map_err(|problem| self.error(problem))
    }

    fn error(&self, problem: Problem) -> TableError {
        TableError { input: self.name.clone(), problem }
    }
}
