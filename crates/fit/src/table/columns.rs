//! Chooses the column for each role, from the flags or else from the columns' names, and reads it.

use std::collections::BTreeMap;

use super::{
    ReadOptions, Role,
    error::{Problem, excerpt, list, roughly, shell_word},
    formula,
    grid::{Column, Grid},
    names::{self, Rank},
    number::Unit,
    sheet::{Quantity, Sheet},
    summary::Summary,
};

/// A study's `runs.csv` has these columns, beside other losses and counts that must not compete with them.
const STUDY_COLUMNS: [&str; 7] = ["params", "tokens", "flops", "loss", "status", "seconds", "unique_tokens"];

pub(super) fn is_study(grid: &Grid) -> bool {
    STUDY_COLUMNS.iter().all(|name| grid.columns.iter().any(|column| column.name == *name))
}

/// The vocabulary of a study whose runs all have the same one.
pub(super) fn study_vocab(grid: &Grid) -> Option<u64> {
    let column = &grid.columns[grid.find("vocab").filter(|_| is_study(grid))?];
    column.cells().all(|cell| cell == column.cell(0)).then(|| column.cell(0).parse().ok())?
}

enum Choice<'a> {
    Column(usize),
    Formula(&'a str),
}

/// Ties each of `roles` that the table has to its values. Any two of N, D and C give the third.
pub(super) fn bind<'a>(
    grid: &'a Grid,
    roles: &[Role],
    options: &ReadOptions,
    summary: &mut Summary,
) -> Result<Sheet<'a>, Problem> {
    let choices = choose(grid, roles, options, summary)?;
    let main: Vec<_> = choices
        .iter()
        .filter_map(|(&role, choice)| match choice {
            Choice::Column(column) if !role.is_label() => Some((role, *column)),
            _ => None,
        })
        .collect();
    let mut sheet = Sheet::new(grid, &main, options.decimal_mark);
    // Formulas read the columns as they are written, so none of them sees another role's value.
    let mut quantities = BTreeMap::new();
    for (role, choice) in choices {
        let quantity = match choice {
            Choice::Column(column) if role.is_label() => {
                sheet.labels.insert(role, column);
                continue;
            }
            Choice::Column(column) => read_column(&sheet, role, column)?,
            Choice::Formula(text) => read_formula(&sheet, role, text)?,
        };
        quantities.insert(role, quantity);
    }
    sheet.quantities = quantities;
    if roles.contains(&Role::Loss) && !sheet.quantities.contains_key(&Role::Loss) {
        return Err(Problem::NoLoss { columns: grid.column_list() });
    }
    derive_third(&mut sheet)?;
    Ok(sheet)
}

fn choose<'a>(
    grid: &Grid,
    roles: &[Role],
    options: &'a ReadOptions,
    summary: &mut Summary,
) -> Result<BTreeMap<Role, Choice<'a>>, Problem> {
    let mut choices = BTreeMap::new();
    for (&role, text) in options.columns.iter().filter(|(role, _)| roles.contains(role)) {
        // `find` ignores punctuation, but `a/b` beside a column `a_b` is a formula.
        let is_named = |&column: &usize| {
            grid.columns[column].name.eq_ignore_ascii_case(text) || !text.contains(['*', '/', '+'])
        };
        let choice = match grid.find(text).filter(is_named) {
            Some(column) => Choice::Column(column),
            None if text.eq_ignore_ascii_case("none") => continue,
            None => Choice::Formula(text),
        };
        choices.insert(role, choice);
    }
    let is_taken =
        |column| choices.values().any(|choice| matches!(choice, &Choice::Column(taken) if taken == column));
    let free: Vec<_> = (0..grid.columns.len()).filter(|&column| !is_taken(column)).collect();
    for &role in roles.iter().filter(|role| !options.columns.contains_key(role)) {
        if let Some(column) = recognise(grid, &free, role, summary)? {
            choices.insert(role, Choice::Column(column));
        }
    }
    Ok(choices)
}

/// The one column among `free` whose name means `role`.
fn recognise(
    grid: &Grid,
    free: &[usize],
    role: Role,
    summary: &mut Summary,
) -> Result<Option<usize>, Problem> {
    let column = |at: usize| &grid.columns[at];
    if is_study(grid)
        && let Some(&own) = free.iter().find(|&&at| column(at).name == role.name())
    {
        return Ok(Some(own));
    }
    let is_needed = role <= Role::Loss;
    let mut ranked: Vec<(Rank, usize)> =
        free.iter().filter_map(|&at| Some((names::rank(&column(at).heading, role)?, at))).collect();
    // A well-named column with no numbers stays only if it is all there is, so that its cells get reported.
    let is_filled =
        |at| if role.is_label() { column(at).cells().len() > 0 } else { column(at).has_numbers() };
    let any_filled = ranked.iter().any(|&(_, at)| is_filled(at));
    let may_be_bare = !any_filled && is_needed && role != Role::Flops;
    ranked.retain(|&(rank, at)| is_filled(at) || may_be_bare && rank > Rank::Loose);
    ranked.sort_by_key(|&(rank, at)| (std::cmp::Reverse(rank), at));
    let Some(&(best_rank, best)) = ranked.first() else {
        return Ok(None);
    };
    ranked.retain(|&(_, at)| at == best || !column(at).same_cells(column(best)));
    let rivals = |least| ranked.iter().filter(move |&&(rank, _)| rank >= least).map(|&(_, at)| column(at));
    let listed = |least| list(rivals(least).map(|column| column.name.as_str()));
    // A training loss does not outrank a perplexity, which is likely the held-out measure.
    let is_training = role == Role::Loss && names::is_training_loss(&column(best).name);
    let contested = if is_training { best_rank.min(Rank::Variant) } else { best_rank };
    if rivals(contested).count() > 1 {
        let (candidates, fix) = (listed(contested), advice(role, rivals(contested)));
        let problem = Problem::SeveralCandidates { role, candidates, fix };
        if is_needed || role == Role::UniqueTokens {
            return Err(problem);
        }
        summary.notes.push(format!("no {role} column is used: {problem}"));
        return Ok(None);
    }
    if Role::SIZES.contains(&role) && rivals(Rank::Variant).count() > 1 {
        let (name, flag) = (excerpt(&column(best).name), role.flag());
        let counts = listed(Rank::Variant);
        summary
            .warnings
            .push(format!("{counts} each count {role}; `{name}` is used, and {flag} chooses another"));
    }
    Ok(Some(best))
}

/// The flag that settles a tie, with the likeliest column filled in.
fn advice<'a>(role: Role, columns: impl Iterator<Item = &'a Column>) -> String {
    let columns: Vec<_> = columns.collect();
    let held_out = columns.iter().find(|column| role == Role::Loss && names::is_held_out_loss(&column.name));
    let example = format!("{} {}", role.flag(), shell_word(&held_out.unwrap_or(&columns[0]).name));
    match columns.iter().find(|column| column.name != column.heading) {
        Some(repeat) => {
            let (heading, name) = (excerpt(&repeat.heading), excerpt(&repeat.name));
            format!(
                "choose one, as in {example} (the header repeats `{heading}`, so a later one is `{name}`)"
            )
        }
        None => format!("choose one, as in {example}"),
    }
}

fn read_column(sheet: &Sheet, role: Role, at: usize) -> Result<Quantity, Problem> {
    let column = &sheet.grid.columns[at];
    let unit = names::unit(&column.heading).or(column.unit).filter(|_| role.takes_unit());
    let mut values = sheet.numbers(at, unit.unwrap_or(Unit::ONE), Some(role))?;
    let mut conversion = unit.map(|unit| format!("in units of {}", roughly(unit.factor())));
    if role == Role::Loss && names::is_perplexity(&column.heading) {
        values.iter_mut().for_each(|value| *value = if *value > 0.0 { value.ln() } else { *value });
        conversion = Some("a perplexity, so its logarithm".into());
    }
    Ok(Quantity { values, columns: vec![at], label: column.name.clone(), conversion, is_formula: false })
}

fn read_formula(sheet: &Sheet, role: Role, text: &str) -> Result<Quantity, Problem> {
    if role.is_label() || !text.contains(['*', '/', '+', '-', '(', '`']) && !super::number::is_number(text) {
        let cause = formula::no_such_column(sheet, text);
        return Err(Problem::BadFlag { flag: role.flag(), text: excerpt(text), cause });
    }
    let (values, columns) = formula::numbers(sheet, role.flag(), text)?;
    Ok(Quantity { values, columns, label: text.into(), conversion: None, is_formula: true })
}

/// Fills in whichever of N, D and C is missing, from C = 6ND. The result has no columns of its own.
fn derive_third(sheet: &mut Sheet) -> Result<(), Problem> {
    type Rule = fn(f64, f64) -> f64;
    let (role, first, second, label, rule): (_, _, _, _, Rule) =
        match Role::SIZES.map(|role| sheet.quantities.get(&role)) {
            [Some(_), Some(_), Some(_)] => return Ok(()),
            [Some(n), Some(d), None] => (Role::Flops, n, d, "6·params·tokens", |n, d| 6.0 * n * d),
            [Some(n), None, Some(c)] => (Role::Tokens, n, c, "flops / (6·params)", |n, c| c / (6.0 * n)),
            [None, Some(d), Some(c)] => (Role::Params, d, c, "flops / (6·tokens)", |d, c| c / (6.0 * d)),
            _ => return Err(no_sizes(sheet)),
        };
    let values = first.values.iter().zip(&second.values).map(|(&a, &b)| rule(a, b)).collect();
    let derived =
        Quantity { values, columns: Vec::new(), label: label.into(), conversion: None, is_formula: false };
    sheet.quantities.insert(role, derived);
    Ok(())
}

fn no_sizes(sheet: &Sheet) -> Problem {
    let (found, lacking): (Vec<Role>, Vec<Role>) =
        Role::SIZES.into_iter().partition(|role| sheet.quantities.contains_key(role));
    let flags: Vec<_> = lacking.iter().map(|role| role.flag()).collect();
    Problem::NoSizes {
        found: found.first().map_or("no column is named like them".into(), |role| format!("has only {role}")),
        fix: format!("give a column or a formula to {}", flags.join(" or ")),
        columns: sheet.grid.column_list(),
    }
}
