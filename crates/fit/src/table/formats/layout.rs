//! How people lay a table out: titles above the header, units under it, and notes among the rows.

use std::{cmp::Reverse, collections::HashSet};

use crate::table::{
    error::{Problem, counted},
    grid::Grid,
    names,
    number::{self, Unit},
};

/// One line of the file, split into trimmed cells.
pub(super) struct Record {
    pub line: usize,
    pub cells: Vec<String>,
}

impl Record {
    /// Whether it is empty, or a rule such as Markdown's `|---|:--:|`.
    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.chars().all(|c| "-:=+".contains(c)))
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether it has the two numbers that the least of rows has.
    pub fn is_row(&self) -> bool {
        self.cells.iter().filter(|cell| number::is_number(cell)).nth(1).is_some()
    }

    fn is_comment(&self) -> bool {
        self.cells.first().is_some_and(|cell| number::starts_comment(cell))
    }

    /// Names a header's blank cells from the lines above, as pandas spreads `loss` and `mean` over two.
    pub fn name_blanks_from(&mut self, above: &[Self]) {
        let is_level = |record: &&Self| record.cells.len() == self.cells.len() && record.cells[0].is_empty();
        let levels: Vec<_> = above.iter().filter(is_level).collect();
        for (at, cell) in self.cells.iter_mut().enumerate().filter(|(_, cell)| cell.is_empty()) {
            let parts: Vec<_> = levels.iter().map(|level| level.cells[at].as_str()).collect();
            *cell = parts.join(" ").trim().into();
        }
    }

    pub fn text(&self) -> String {
        self.cells.iter().filter(|cell| !cell.is_empty()).cloned().collect::<Vec<_>>().join(", ")
    }
}

/// The position of the header among the first records of a file.
pub(super) fn find_header(top: &[Record]) -> Option<usize> {
    let names_roles = |record: &Record| !record.is_row() && names::roles_named(&record.cells) >= 2;
    let start = top.iter().position(names_roles);
    let first_row = (start.unwrap_or(0)..top.len()).find(|&at| top[at].is_row());
    let width = first_row.map(|at| top[at].cells.len());
    let candidates = (start.unwrap_or(0)..first_row.unwrap_or(top.len())).filter(|&at| top[at].filled() >= 2);
    candidates.max_by_key(|&at| {
        let record = &top[at];
        let fits = Some(record.cells.len()) == width;
        (names_roles(record), fits, !record.is_comment(), record.filled(), Reverse(at))
    })
}

/// Sorts the records under a header into rows, units, repeats of the header, and asides.
pub(super) struct Body {
    grid: Grid,
    header: Vec<String>,
    headings: HashSet<String>,
    /// The next row's number, where rows start with one that the header has no name for, as R writes them.
    next_number: Option<usize>,
    repeated_headers: usize,
    short_lines: Vec<usize>,
}

impl Body {
    pub fn new(mut grid: Grid, header: Record) -> Result<Self, Problem> {
        for heading in &header.cells {
            grid.add_column(heading)?;
        }
        let headings =
            header.cells.iter().map(|cell| names::key(cell)).filter(|key| !key.is_empty()).collect();
        let header = header.cells;
        Ok(Self { grid, header, headings, next_number: None, repeated_headers: 0, short_lines: Vec::new() })
    }

    pub fn add(&mut self, mut record: Record) -> Result<(), Problem> {
        let (line, columns) = (record.line, self.header.len());
        let has_numbers = record.cells.iter().any(|cell| number::is_number(cell));
        if !has_numbers && (self.take_header(&record)? || self.take_units(&record)) {
            return Ok(());
        }
        let fits = record.cells.len() == columns;
        let is_aside = match record.is_comment() {
            true => !(fits && record.is_row()),
            false => !(has_numbers || fits && record.filled() >= 2),
        };
        if is_aside {
            return self.grid.add_aside(line, &record.text());
        }
        self.drop_row_number(&mut record)?;
        if record.cells.iter().skip(columns).any(|cell| !cell.is_empty()) {
            return Err(Problem::TooManyCells { line, cells: record.cells.len(), columns });
        }
        if self.header.iter().skip(record.cells.len()).any(|heading| !heading.is_empty()) {
            self.short_lines.push(line);
        }
        self.grid.add_row(line)?;
        record.cells.iter().enumerate().try_for_each(|(column, cell)| self.grid.set(column, cell))
    }

    /// Passes over a repeat of the header, and refuses the header of another table.
    fn take_header(&mut self, record: &Record) -> Result<bool, Problem> {
        let keys = |cells: &[String]| cells.iter().map(|cell| names::key(cell)).collect::<Vec<_>>();
        let found = keys(&record.cells);
        if found.len() == self.header.len() && found == keys(&self.header) {
            self.repeated_headers += 1;
            return Ok(true);
        }
        let is_header = || {
            found.iter().filter(|key| self.headings.contains(*key)).count() >= 2
                || record.filled() >= 3 && names::roles_named(&record.cells) >= 3
        };
        match self.grid.rows() > 0 && !record.is_comment() && is_header() {
            true => Err(Problem::SecondTable { line: record.line }),
            false => Ok(false),
        }
    }

    /// Reads a row of units right under the header.
    fn take_units(&mut self, record: &Record) -> bool {
        let unit = |cell: &String| names::unit(&format!("in {cell}"));
        let units: Vec<Option<Unit>> = match self.grid.rows() {
            0 if !record.is_comment() && record.cells.len() == self.header.len() => {
                record.cells.iter().map(unit).collect()
            }
            _ => return false,
        };
        if units.iter().all(Option::is_none) {
            return false;
        }
        self.grid.columns.iter_mut().zip(units).for_each(|(column, unit)| column.unit = unit);
        self.grid.notes.push(format!("line {} gives the columns' units", record.line));
        true
    }

    fn drop_row_number(&mut self, record: &mut Record) -> Result<(), Problem> {
        let (cells, columns) = (record.cells.len(), self.header.len());
        let number = record.cells[0].parse().ok().filter(|_| cells == columns + 1);
        if self.grid.rows() == 0 && record.cells.last().is_some_and(|cell| !cell.is_empty()) {
            self.next_number = number.filter(|&first| first <= 1);
        }
        let Some(expected) = self.next_number else {
            return Ok(());
        };
        if number != Some(expected) {
            // They were no row numbers after all.
            return Err(Problem::TooManyCells { line: self.grid.places[0], cells: columns + 1, columns });
        }
        self.next_number = Some(expected + 1);
        record.cells.remove(0);
        Ok(())
    }

    pub fn finish(mut self) -> Grid {
        if self.repeated_headers > 0 {
            self.grid
                .notes
                .push(format!("passed over {} of the header", counted(self.repeated_headers, "repeat")));
        }
        if let Some(first) = self.short_lines.first() {
            self.grid.warnings.push(format!(
                "fewer cells than the header on {}, first on line {first}; the last cells were taken to be the \
                 missing ones",
                counted(self.short_lines.len(), "line")
            ));
        }
        self.grid
    }
}
