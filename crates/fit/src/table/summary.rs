//! The account of a reading: which columns and rows were used, and what became of the rest.

use std::fmt;

use serde::Serialize;

use super::error::counted;

/// Which columns and rows were used. `rows_used` and the counts in `left_out` add up to `rows_read`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Where each quantity came from.
    pub columns: Vec<ColumnUse>,
    /// The lines under the header that hold anything, repeats of the header and a row of units aside.
    pub rows_read: usize,
    /// The rows that remain.
    pub rows_used: usize,
    /// The other rows, by reason.
    pub left_out: Vec<LeftOut>,
    /// What the reader passed over or assumed.
    pub notes: Vec<String>,
    /// What may make the result wrong, each with the flag that settles it. Rows left out unasked are here too.
    pub warnings: Vec<String>,
}

/// Where one quantity came from.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ColumnUse {
    /// The [`Role`](super::Role)'s name.
    pub role: &'static str,
    /// A column's name, or a formula.
    pub from: String,
    /// Whether `from` is a formula.
    pub computed: bool,
    /// How the cells became values, where they differ: a unit, or the logarithm of a perplexity.
    pub conversion: Option<String>,
}

/// Rows left out for one reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// Why, as a phrase such as `loss is missing`.
    pub reason: String,
    /// Whether a flag asked for it.
    pub asked: bool,
    /// How many.
    pub rows: usize,
    /// Where the first few are, such as `line 7`, each with the cell at fault.
    pub examples: Vec<String>,
}

impl Summary {
    /// The examples kept of each reason.
    const EXAMPLES: usize = 5;

    pub(super) fn leave_out(&mut self, reason: &str, asked: bool, example: impl FnOnce() -> String) {
        let at = self.left_out.iter().position(|group| group.reason == reason).unwrap_or_else(|| {
            self.left_out.push(LeftOut { reason: reason.into(), asked, rows: 0, examples: Vec::new() });
            self.left_out.len() - 1
        });
        let group = &mut self.left_out[at];
        group.rows += 1;
        if !asked && group.examples.len() < Self::EXAMPLES {
            group.examples.push(example());
        }
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} left out: {}", counted(self.rows, "row"), self.reason)?;
        match (self.examples.join(", "), self.rows - self.examples.len()) {
            (examples, _) if examples.is_empty() => Ok(()),
            (examples, 0) => write!(f, " ({examples})"),
            (examples, more) => write!(f, " ({examples} and {more} more)"),
        }
    }
}
