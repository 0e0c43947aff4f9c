//! Turns the chosen rows into runs or points, and finishes the account of the reading.

use std::collections::HashSet;

use super::{
    ReadOptions, Role, checks, columns,
    error::Problem,
    grid::Grid,
    mixtures, names,
    rows::{self, is_valid},
    sheet::Sheet,
    summary::{ColumnUse, Summary},
};
use crate::{Point, Run};

pub(super) fn read_runs(grid: &Grid, options: &ReadOptions) -> Result<(Vec<Run>, Summary), Problem> {
    let mut summary = start_summary(grid)?;
    let mut sheet = columns::bind(grid, &Role::ALL, options, &mut summary)?;
    let mut rows = rows::select(&sheet, options, &mut summary)?;
    // A study's units are known, and its own sweep decides what to repeat.
    let is_trusted = columns::is_study(grid);
    if !is_trusted {
        checks::check_counts(&sheet, &mut rows, &mut summary)?;
    }
    rows::keep_best(&sheet, &options.best_per, &mut rows, &mut summary)?;
    require_rows(&rows, &summary)?;
    if !is_trusted {
        checks::check_runs(&sheet, &rows, &mut summary)?;
        summary.warnings.extend(mixtures::warnings(&sheet, &rows, options.settings_vary));
    }
    if !count_batch_in_tokens(&mut sheet, &rows) && options.settings_vary {
        let fix = checks::scaled(Role::Batch, &sheet.quantities[&Role::Batch], "2048");
        summary.warnings.push(format!(
            "the batch is taken as tokens; if it counts sequences, give their length, as in {fix}"
        ));
    }
    let groups = groups(&sheet, &rows, options.columns.contains_key(&Role::Run));
    if groups.iter().all(Option::is_none) {
        sheet.labels.remove(&Role::Run);
    }
    let run = |(&row, group)| {
        let optional = |role| sheet.value(role, row).filter(|&value| is_valid(value));
        let needed = |role| sheet.quantities[&role].values[row];
        Run {
            params: needed(Role::Params),
            tokens: needed(Role::Tokens),
            flops: needed(Role::Flops),
            loss: needed(Role::Loss),
            unique_tokens: optional(Role::UniqueTokens),
            steps: optional(Role::Steps),
            batch: optional(Role::Batch),
            learning_rate: optional(Role::LearningRate),
            group,
            budget: optional(Role::Budget),
        }
    };
    let runs = rows.iter().zip(groups).map(run).collect();
    Ok((runs, finish_summary(summary, &sheet, &rows)))
}

/// Reads points with those of a table's `options` that also make sense for them.
pub(super) fn read_points(grid: &Grid, options: &ReadOptions) -> Result<(Vec<Point>, Summary), Problem> {
    let mut columns = options.columns.clone();
    columns.retain(|_, name| grid.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name)));
    let options = ReadOptions { columns, decimal_mark: options.decimal_mark, ..ReadOptions::default() };
    choose_points(grid, &options).map_err(|mut problem| {
        if let Problem::NoSizes { fix, .. }
        | Problem::SeveralCandidates { fix, .. }
        | Problem::Implausible { fix, .. } = &mut problem
        {
            *fix =
                "points need one column `params` and one column `tokens`, with counts such as 70M or 1.4e9"
                    .into();
        }
        problem
    })
}

fn choose_points(grid: &Grid, options: &ReadOptions) -> Result<(Vec<Point>, Summary), Problem> {
    let roles = [Role::Params, Role::Tokens, Role::Flops, Role::UniqueTokens, Role::Steps];
    let mut summary = start_summary(grid)?;
    let sheet = columns::bind(grid, &roles, options, &mut summary)?;
    let mut rows = rows::select(&sheet, options, &mut summary)?;
    checks::check_counts(&sheet, &mut rows, &mut summary)?;
    // Callers pair forecasts with their points by position, so none may go missing.
    if let Some(group) = summary.left_out.iter().find(|group| group.reason != rows::NOT_A_RUN) {
        return Err(Problem::BadPoint(format!("{} ({})", group.reason, group.examples.join(", "))));
    }
    require_rows(&rows, &summary)?;
    let point = |&row: &usize| {
        let optional = |role| sheet.value(role, row).filter(|&value| is_valid(value));
        let [params, tokens, _] = Role::SIZES.map(|role| sheet.quantities[&role].values[row]);
        Point { params, tokens, unique_tokens: optional(Role::UniqueTokens), steps: optional(Role::Steps) }
    };
    Ok((rows.iter().map(point).collect(), finish_summary(summary, &sheet, &rows)))
}

fn start_summary(grid: &Grid) -> Result<Summary, Problem> {
    if grid.rows() == 0 || grid.columns.is_empty() {
        return Err(Problem::NoRows);
    }
    let (notes, warnings) = (grid.notes.clone(), grid.warnings.clone());
    Ok(Summary { rows_read: grid.rows() + grid.asides.len(), notes, warnings, ..Summary::default() })
}

fn require_rows(rows: &[usize], summary: &Summary) -> Result<(), Problem> {
    if rows.is_empty() {
        let reasons: Vec<_> = summary.left_out.iter().map(ToString::to_string).collect();
        return Err(Problem::NothingLeft(reasons.join("; ")));
    }
    Ok(())
}

fn finish_summary(mut summary: Summary, sheet: &Sheet, rows: &[usize]) -> Summary {
    summary.rows_used = rows.len();
    let quantities = sheet.quantities.iter().map(|(role, quantity)| ColumnUse {
        role: role.name(),
        from: quantity.label.clone(),
        computed: quantity.is_formula || quantity.is_derived(),
        conversion: quantity.conversion.clone(),
    });
    let labels = sheet.labels.iter().map(|(role, &column)| ColumnUse {
        role: role.name(),
        from: sheet.grid.columns[column].name.clone(),
        computed: false,
        conversion: None,
    });
    summary.columns = quantities.chain(labels).collect();
    let unasked = summary.left_out.iter().filter(|group| !group.asked).map(ToString::to_string);
    summary.warnings.splice(..0, unasked);
    summary
}

/// Tables count a batch in sequences as often as in tokens. The steps, or else the context, tell which.
/// Returns false if there is a batch and nothing tells.
fn count_batch_in_tokens(sheet: &mut Sheet, rows: &[usize]) -> bool {
    const CONTEXTS: &str = "context contextlength seqlen sequencelength maxseqlen blocksize nctx";
    /// No batch of sequences is as large, and few batches of tokens are smaller.
    const LEAST_TOKENS: f64 = 16_384.0;
    let Some(mut batch) = sheet.quantities.remove(&Role::Batch) else {
        return true;
    };
    let mut is_known = true;
    let in_tokens = names::key(&batch.label).contains("token")
        || rows.iter().all(|&row| batch.values[row] >= LEAST_TOKENS);
    if !batch.is_formula && !in_tokens {
        let context =
            sheet.grid.columns.iter().position(|column| names::among(CONTEXTS, &names::key(&column.name)));
        let context = context.and_then(|column| sheet.numbers(column, super::number::Unit::ONE, None).ok());
        let from_steps = sheet.quantities.get(&Role::Steps).map(|steps| {
            let per_step = sheet.quantities[&Role::Tokens].values.iter().zip(&steps.values);
            per_step
                .zip(&batch.values)
                .map(|((tokens, steps), batch)| (tokens / steps / batch).round())
                .collect()
        });
        let lengths: Option<Vec<f64>> = from_steps.or(context);
        is_known = lengths.is_some();
        batch.conversion = Some(if is_known { "converted to tokens" } else { "taken as tokens" }.into());
        batch.values.iter_mut().zip(lengths.unwrap_or_default()).for_each(|(batch, length)| *batch *= length);
    }
    sheet.quantities.insert(Role::Batch, batch);
    is_known
}

/// The run that each row belongs to, where any rows share one.
///
/// Unless the user chose the column, rows of different sizes are different runs whatever their names.
fn groups(sheet: &Sheet, rows: &[usize], is_chosen: bool) -> Vec<Option<String>> {
    let group = |&row: &usize| {
        let name = sheet.label(Role::Run, row)?;
        let params = sheet.quantities[&Role::Params].values[row];
        Some(if is_chosen { name.into() } else { format!("{name} {params:.9e}") })
    };
    let groups: Vec<_> = rows.iter().map(group).collect();
    let mut seen = HashSet::new();
    if groups.iter().flatten().all(|group| seen.insert(group)) { vec![None; rows.len()] } else { groups }
}
