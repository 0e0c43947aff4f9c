//! Decides which rows are runs to use, and accounts for every other one.

use std::collections::{HashMap, hash_map::Entry};

use super::{
    ReadOptions, Role,
    error::{Problem, excerpt},
    formula,
    grid::Grid,
    names,
    number::{self, Reading, Unit},
    sheet::{Operand, Sheet},
    summary::Summary,
};

/// Statuses of a run that has no final loss, as this tool, Weights & Biases, MLflow and Slurm write them.
const UNFINISHED: &str = "diverged diverge divergent nan failed fail failure crashed crash error errored killed \
    aborted cancelled canceled interrupted preempted timeout oom outofmemory nodefail running pending queued \
    scheduled incomplete";
/// Labels of a row of statistics. They count only under the last run, since `max` may also name a setting.
const STATISTICS: &str = "total totals grandtotal sum mean average avg median min max std stdev count";
const TOTALS: &str = "total totals subtotal grandtotal";

/// The rows that are runs, have valid numbers, and pass the filters.
pub(super) fn select(
    sheet: &Sheet,
    options: &ReadOptions,
    summary: &mut Summary,
) -> Result<Vec<usize>, Problem> {
    let grid = sheet.grid;
    let filters: Vec<_> = options
        .filters
        .iter()
        .map(|text| Ok((format!("--where {}", excerpt(text)), formula::condition(sheet, text)?)))
        .collect::<Result<_, Problem>>()?;
    let idle = filters.iter().filter(|(_, truths)| truths.iter().all(|&truth| truth == Some(true)));
    summary.notes.extend(idle.map(|(filter, _)| format!("every row meets {filter}")));
    for (line, text) in &grid.asides {
        summary.leave_out(NOT_A_RUN, false, || format!("line {line} `{text}`"));
    }
    let (first_statistic, is_comment, is_total) =
        (first_statistic(sheet), comment_test(grid), total_test(grid));
    let mut rows = Vec::new();
    for row in 0..grid.rows() {
        let cells = || grid.columns.iter().map(|column| column.cell(row)).filter(|cell| !cell.is_empty());
        let filter_with =
            |truth| filters.iter().find(|(_, truths)| truths[row] == truth).map(|(text, _)| text);
        if row >= first_statistic || is_comment(row) || is_total(row) {
            let text = || excerpt(&cells().collect::<Vec<_>>().join(", "));
            summary.leave_out(NOT_A_RUN, false, || format!("{} `{}`", grid.place(row), text()));
        } else if let Some(filter) = filter_with(Some(false)) {
            summary.leave_out(filter, true, String::new);
        } else if let Some((reason, cell)) = unfinished(sheet, row).or_else(|| invalid(sheet, row)) {
            summary.leave_out(&reason, false, || match cell {
                "" => grid.place(row),
                _ => format!("{} `{}`", grid.place(row), excerpt(cell)),
            });
        } else if let Some(filter) = filter_with(None) {
            summary.leave_out(&format!("a number is missing for {filter}"), false, || grid.place(row));
        } else {
            rows.push(row);
        }
    }
    Ok(rows)
}

/// The reason for leaving out a line that was never meant as a run.
pub(super) const NOT_A_RUN: &str = "a note, a comment or a total";

fn is_label(cell: &str, labels: &str) -> bool {
    // Most cells are numbers, which need no closer look.
    cell.len() < 20
        && !cell.starts_with(|c: char| c.is_ascii_digit())
        && names::among(labels, &names::key(cell))
}

/// Tests whether a row is commented out. Where every row starts with `#`, those are colours or ranks.
fn comment_test(grid: &Grid) -> impl Fn(usize) -> bool {
    let is_marked = |row| number::starts_comment(grid.columns[0].cell(row));
    let marks_comments = grid.has_lines && !(0..grid.rows()).all(is_marked);
    move |row| marks_comments && is_marked(row)
}

/// Tests whether a row amid the runs is a total. Where many rows start with `total`, it names a setting.
fn total_test(grid: &Grid) -> impl Fn(usize) -> bool {
    let first_cell = |row| grid.columns.iter().map(|column| column.cell(row)).find(|cell| !cell.is_empty());
    let is_marked = move |row| first_cell(row).is_some_and(|cell| is_label(cell, TOTALS));
    let marks_totals = (0..grid.rows()).filter(|&row| is_marked(row)).count() * 3 <= grid.rows();
    move |row| marks_totals && is_marked(row)
}

/// Where the rows of totals and averages under the runs begin.
fn first_statistic(sheet: &Sheet) -> usize {
    let grid = sheet.grid;
    let is_labelled = |row| {
        grid.columns.iter().any(|column| {
            let label = column.cell(row);
            is_label(label, STATISTICS) && !column.cells().take(row).any(|cell| cell == label)
        })
    };
    // A spreadsheet's sum or average may have no label.
    let is_aggregate = |row: usize| {
        [1.0, row as f64].into_iter().any(|divisor| {
            let matches = |role| {
                let Some(quantity) = sheet.quantities.get(&role).filter(|quantity| !quantity.is_derived())
                else {
                    return true;
                };
                let sum: f64 = quantity.values[..row].iter().filter(|value| value.is_finite()).sum();
                (sum / divisor / quantity.values[row] - 1.0).abs() < 1e-3
            };
            let sizes = &sheet.quantities[&Role::Flops].values;
            let varies = sizes.iter().take(row).any(|&size| size != sizes[0]);
            row >= 3
                && varies
                && sheet.quantities.contains_key(&Role::Loss)
                && [Role::Params, Role::Tokens, Role::Loss].into_iter().all(matches)
        })
    };
    let last_few = (1..grid.rows()).rev().take(STATISTICS.split(' ').count());
    last_few.take_while(|&row| is_labelled(row) || is_aggregate(row)).last().unwrap_or(grid.rows())
}

/// Why the row's status rules it out, if it does.
fn unfinished(sheet: &Sheet, row: usize) -> Option<(String, &'static str)> {
    let status = names::key(sheet.label(Role::Status, row)?);
    let column = &sheet.grid.columns[sheet.labels[&Role::Status]].name;
    let is_set = names::among("true yes 1", &status) && names::among(UNFINISHED, &names::key(column));
    (is_set || names::among(UNFINISHED, &status)).then(|| (format!("{} is {status}", excerpt(column)), ""))
}

/// Why one of the row's numbers rules it out, if one does, and the cell at fault.
fn invalid<'a>(sheet: &Sheet<'a>, row: usize) -> Option<(String, &'a str)> {
    let needed = sheet.quantities.range(..=Role::Loss).filter(|(_, quantity)| !quantity.is_derived());
    let (role, quantity) = needed.into_iter().find(|(_, quantity)| !is_valid(quantity.values[row]))?;
    let cells = || quantity.columns.iter().map(|&column| sheet.grid.columns[column].cell(row));
    let cell = cells().find(|cell| !number::is_number(cell)).or_else(|| cells().next()).unwrap_or("");
    let fault = match (number::read(cell, Unit::ONE), quantity.values[row]) {
        (Reading::Missing, _) => "missing or NaN",
        (_, value) if value.is_nan() => "not a number",
        (_, value) if value > 0.0 => "infinite",
        _ => "not above zero",
    };
    Some((format!("{role} is {fault}"), cell))
}

pub(super) fn is_valid(value: f64) -> bool {
    value.is_finite() && value > 0.0
}

/// Keeps the row with the lowest loss among those that agree in every column of `names`.
pub(super) fn keep_best(
    sheet: &Sheet,
    names: &[String],
    rows: &mut Vec<usize>,
    summary: &mut Summary,
) -> Result<(), Problem> {
    if names.is_empty() {
        return Ok(());
    }
    let mut keys = vec![Vec::new(); rows.len()];
    for name in names {
        let (numbers, column) = match sheet.resolve(name.trim()) {
            Some(Operand::Quantity(quantity)) => (quantity.values.clone(), None),
            Some(Operand::Column(column)) => (sheet.numbers(column, Unit::ONE, None)?, Some(column)),
            None => {
                let cause = formula::no_such_column(sheet, name);
                return Err(Problem::BadFlag { flag: "--best-per", text: excerpt(&names.join(",")), cause });
            }
        };
        for (key, &row) in keys.iter_mut().zip(rows.iter()) {
            key.push(match column.filter(|_| numbers[row].is_nan()) {
                Some(column) => (0, sheet.grid.columns[column].cell(row).to_lowercase()),
                None => (group_key(numbers[row]), String::new()),
            });
        }
    }
    let loss = &sheet.quantities[&Role::Loss].values;
    let mut best = HashMap::new();
    let reason = format!("--best-per {}", excerpt(&names.join(",")));
    for (key, &row) in keys.into_iter().zip(rows.iter()) {
        match best.entry(key) {
            Entry::Vacant(group) => {
                group.insert(row);
            }
            Entry::Occupied(mut group) => {
                if loss[row] < loss[*group.get()] {
                    group.insert(row);
                }
                summary.leave_out(&reason, true, String::new);
            }
        }
    }
    *rows = best.into_values().collect();
    rows.sort_unstable();
    Ok(())
}

/// A number as a key that the rounding of a derived value does not change.
pub(super) fn group_key(value: f64) -> u64 {
    const DROPPED_BITS: u32 = 12;
    value.to_bits().wrapping_add(1 << (DROPPED_BITS - 1)) >> DROPPED_BITS
}
