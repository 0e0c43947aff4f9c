//! Catches tables that read without fault but mean something else: wrong units, or perplexities.
//!
//! A role given by a formula is taken as it is, so a formula is also how a user overrules a check.

use super::{
    Role,
    error::{Problem, counted, excerpt, roughly, shell_word},
    names,
    rows::is_valid,
    sheet::{Quantity, Sheet},
    summary::Summary,
};

/// Fewer parameters or tokens than this were written in millions or billions. Kaplan's smallest model has 768.
const LEAST_COUNT: f64 = 500.0;
/// A table whose largest run is below these may be in millions.
const DOUBTFUL_COUNTS: [(Role, f64); 2] = [(Role::Params, 2e4), (Role::Tokens, 1e5)];
/// Outside this range of tokens a parameter, one of the two counts is likely in millions.
const USUAL_RATIOS: std::ops::Range<f64> = 2e-3..1e6;
/// More than these had a unit applied twice.
const MOST_COUNTS: [(Role, f64); 2] = [(Role::Params, 1e15), (Role::Tokens, 1e18)];
/// The longest published runs on repeated data take 9,000 epochs.
const MOST_EPOCHS: f64 = 1e5;
/// Exact FLOP counts add attention and embeddings to 6ND; past the second factor, C is something else.
const FLOPS_DOUBTFUL: f64 = 1.5;
const FLOPS_WRONG: f64 = 5.0;
/// A uniform guess over a million tokens has this loss.
const MOST_LOSS: f64 = 13.8;

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The flag that multiplies a quantity's column by `factor`.
pub(super) fn scaled(role: Role, quantity: &Quantity, factor: &str) -> String {
    format!("{} {}", role.flag(), shell_word(&format!("{}*{factor}", quantity.label)))
}

/// Refuses counts that are in the wrong unit, and leaves out single rows that are. `rows` is not empty.
pub(super) fn check_counts(
    sheet: &Sheet,
    rows: &mut Vec<usize>,
    summary: &mut Summary,
) -> Result<(), Problem> {
    // A derived count is wrong because another is, so the others are looked at first.
    let mut limits = MOST_COUNTS;
    limits.sort_by_key(|(role, _)| sheet.quantities[role].is_derived());
    let flops = &sheet.quantities[&Role::Flops];
    let is_vouched = |quantity: &Quantity| quantity.is_formula || quantity.is_derived() && flops.is_formula;
    for (role, most) in limits {
        let quantity = &sheet.quantities[&role];
        if is_vouched(quantity) || rows.is_empty() {
            continue;
        }
        let typical = median(rows.iter().map(|&row| quantity.values[row]));
        let is_count = |&row: &usize| quantity.values[row] >= LEAST_COUNT;
        // A small cell is a stray only if most others are far larger. Otherwise it betrays the whole column.
        let least_typical = if rows.iter().all(is_count) { LEAST_COUNT } else { 1e3 * LEAST_COUNT };
        let (why, fix) = if (least_typical..most).contains(&typical) {
            let reason = format!("{role} is under {LEAST_COUNT}, so it lacks a unit such as M or B");
            for &row in rows.iter().filter(|row| !is_count(row)) {
                let value = roughly(quantity.values[row]);
                summary.leave_out(&reason, false, || format!("{} `{value}`", sheet.grid.place(row)));
            }
            rows.retain(is_count);
            continue;
        } else if quantity.is_derived() {
            (
                "so the flops are in another unit",
                format!("give it, as in {}", scaled(Role::Flops, flops, "1e9")),
            )
        } else if typical >= most {
            ("too many", format!("to read the cells as they are, pass {}", scaled(role, quantity, "1")))
        } else {
            ("too few", give_unit(role, quantity))
        };
        let column = excerpt(&quantity.label);
        return Err(Problem::Implausible { role, column, typical: roughly(typical), why, fix });
    }
    check_unique_tokens(sheet, rows)
}

/// A data set counted in billions would make every run one of a billion epochs.
fn check_unique_tokens(sheet: &Sheet, rows: &[usize]) -> Result<(), Problem> {
    let role = Role::UniqueTokens;
    let Some(unique) = sheet.quantities.get(&role).filter(|unique| !unique.is_formula) else {
        return Ok(());
    };
    let tokens = &sheet.quantities[&Role::Tokens].values;
    let is_absurd =
        |&&row: &&usize| is_valid(unique.values[row]) && tokens[row] > MOST_EPOCHS * unique.values[row];
    let absurd: Vec<f64> = rows.iter().filter(is_absurd).map(|&row| unique.values[row]).collect();
    if 2 * absurd.len() <= rows.len() {
        return Ok(());
    }
    let (column, typical) = (excerpt(&unique.label), roughly(median(absurd.into_iter())));
    Err(Problem::Implausible { role, column, typical, why: "too few", fix: give_unit(role, unique) })
}

fn give_unit(role: Role, quantity: &Quantity) -> String {
    let factor = if role == Role::Params { "1e6" } else { "1e9" };
    let (example, plain) = (scaled(role, quantity, factor), scaled(role, quantity, "1"));
    format!("give their unit, as in {example}, or keep them with {plain}")
}

/// Refuses a C far from 6ND, and warns of all else that is doubtful. `rows` is not empty.
pub(super) fn check_runs(sheet: &Sheet, rows: &[usize], summary: &mut Summary) -> Result<(), Problem> {
    check_flops(sheet, rows, summary)?;
    summary
        .warnings
        .extend(DOUBTFUL_COUNTS.into_iter().filter_map(|limit| doubtful_count(sheet, rows, limit)));
    summary.warnings.extend(doubtful_loss(sheet, rows));

    for (role, quantity) in sheet.quantities.range(Role::UniqueTokens..) {
        let lacking: Vec<_> = rows.iter().filter(|&&row| !is_valid(quantity.values[row])).collect();
        if let Some(&&first) = lacking.first() {
            let (count, place) = (counted(lacking.len(), "row"), sheet.grid.place(first));
            let messages =
                if *role == Role::UniqueTokens { &mut summary.warnings } else { &mut summary.notes };
            messages.push(format!("{count} used without a valid {role}, first {place}"));
        }
    }
    Ok(())
}

fn doubtful_count(sheet: &Sheet, rows: &[usize], (role, doubtful): (Role, f64)) -> Option<String> {
    let [params, tokens, _] = Role::SIZES.map(|role| &sheet.quantities[&role].values);
    let quantity = sheet.quantities.get(&role).filter(|it| !it.is_formula && !it.is_derived())?;
    let ratio = median(rows.iter().map(|&row| tokens[row] / params[row]));
    let sign = if rows.iter().all(|&row| quantity.values[row] < doubtful) {
        format!("every run has under {} {role}", roughly(doubtful))
    } else if !USUAL_RATIOS.contains(&ratio) && (ratio > 1.0) == (role == Role::Params) {
        format!("a typical run has {} tokens a parameter, so its {role} seem too few", roughly(ratio))
    } else {
        return None;
    };
    Some(format!("{sign}; if they are millions, pass {}", scaled(role, quantity, "1e6")))
}

fn check_flops(sheet: &Sheet, rows: &[usize], summary: &mut Summary) -> Result<(), Problem> {
    let [params, tokens, flops] = Role::SIZES.map(|role| &sheet.quantities[&role]);
    let ratio = |row: usize| flops.values[row] / (6.0 * params.values[row] * tokens.values[row]);
    let is_beyond = |ratio: f64, factor: f64| !(1.0 / factor..=factor).contains(&ratio);
    let typical = median(rows.iter().map(|&row| ratio(row)));
    let (column, ignore) = (excerpt(&flops.label), "--flops-col none uses 6·params·tokens instead");
    if is_beyond(typical, FLOPS_DOUBTFUL) {
        let units = [
            ("1e9", "so it looks like GFLOPs"),
            ("1e12", "so it looks like TFLOPs"),
            ("1e15", "so it looks like PFLOPs"),
            ("1e18", "so it looks like EFLOPs"),
            ("8.64e19", "so it looks like PF-days"),
            ("6", "so it looks like params·tokens"),
            ("3", "so it looks like forward passes alone"),
        ];
        let fits = |factor: &str| factor.parse().is_ok_and(|factor: f64| !is_beyond(typical * factor, 1.4));
        let (why, fix) = match units.into_iter().find(|(factor, _)| fits(factor)) {
            Some((factor, why)) => {
                (why, format!("{} converts it, and {ignore}", scaled(Role::Flops, flops, factor)))
            }
            None => ("so one of the three is counted another way or in another unit", ignore.into()),
        };
        let problem = Problem::FlopsMismatch { column, ratio: roughly(typical), why, fix };
        if is_beyond(typical, FLOPS_WRONG) && !flops.is_formula {
            return Err(problem);
        }
        summary.warnings.push(problem.to_string());
        return Ok(());
    }
    let strays: Vec<_> = rows.iter().filter(|&&row| is_beyond(ratio(row), FLOPS_WRONG)).collect();
    if let Some(&&first) = strays.first() {
        let (count, place, ratio) =
            (counted(strays.len(), "row"), sheet.grid.place(first), roughly(ratio(first)));
        summary.warnings.push(format!(
            "`{column}` is far from 6·params·tokens in {count}, first {place} ({ratio} times); mend the cells, or {ignore}"
        ));
    }
    Ok(())
}

fn doubtful_loss(sheet: &Sheet, rows: &[usize]) -> Option<String> {
    let loss = sheet.quantities.get(&Role::Loss).filter(|loss| !loss.is_formula)?;
    let (name, typical) = (excerpt(&loss.label), median(rows.iter().map(|&row| loss.values[row])));
    if typical > MOST_LOSS {
        let flag = shell_word(&format!("ln({})", loss.label));
        let typical = roughly(typical);
        Some(format!(
            "`{name}` is about {typical}, too high for nats a token; if it is a perplexity, pass --loss-col {flag}"
        ))
    } else if rows.iter().all(|&row| loss.values[row].fract() == 0.0) {
        Some(format!(
            "`{name}` holds only whole numbers, so it may be no loss; --loss-col chooses another column"
        ))
    } else if names::is_training_loss(&loss.label) && !names::is_held_out_loss(&loss.label) {
        Some(format!(
            "`{name}` is a training loss, which flatters repeated data; --loss-col chooses a held-out one"
        ))
    } else {
        None
    }
}
