//! Warns of rows that follow no single law: many settings for one N and D, several corpora, repeated data.

use std::collections::{HashMap, HashSet};

use super::{
    Role,
    error::{excerpt, list, shell_word},
    grid::Column,
    names,
    rows::group_key,
    sheet::Sheet,
};

/// `rows` is not empty. With `settings_vary`, many rows for one N and D are as they should be.
pub(super) fn warnings(sheet: &Sheet, rows: &[usize], settings_vary: bool) -> impl Iterator<Item = String> {
    let settings = if settings_vary { None } else { many_settings(sheet, rows) };
    settings.or_else(|| many_corpora(sheet, rows)).into_iter().chain(uncounted_repeats(sheet, rows))
}

/// Tells of a table with several rows for the same N and D, and of the columns in which those rows differ.
fn many_settings(sheet: &Sheet, rows: &[usize]) -> Option<String> {
    let mut first_of_cell = HashMap::new();
    let cell = |row| {
        [Role::Params, Role::Tokens, Role::UniqueTokens].map(|role| sheet.value(role, row).map(group_key))
    };
    let pairs = rows.iter().map(|&row| (*first_of_cell.entry(cell(row)).or_insert(row), row));
    let repeats: Vec<_> = pairs.filter(|(first, row)| first != row).collect();
    if repeats.len() * 5 < rows.len() {
        return None;
    }
    // A setting differs between such rows, and takes few values. Names and measurements take many.
    let settings: Vec<_> = (sheet.grid.columns.iter())
        .filter(|column| names::rank(&column.heading, Role::Loss).is_none())
        .filter(|column| repeats.iter().any(|&(first, row)| column.cell(first) != column.cell(row)))
        .filter(|column| {
            rows.iter().map(|&row| column.cell(row)).collect::<HashSet<_>>().len() * 2 <= rows.len()
        })
        .collect();
    let is_seed =
        |name: &str| ["seed", "replica", "repeat"].iter().any(|word| names::key(name).contains(word));
    if !settings.is_empty() && settings.iter().all(|column| is_seed(&column.name)) {
        return None;
    }
    let mut message = format!(
        "the table has many settings for each N and D: {} rows for {} pairs",
        rows.len(),
        first_of_cell.len()
    );
    if !settings.is_empty() {
        message += &format!(", differing in {}", list(settings.iter().map(|column| column.name.as_str())));
    }
    let unique = if sheet.quantities.contains_key(&Role::UniqueTokens) { ",unique_tokens" } else { "" };
    message += &format!("; --best-per params,tokens{unique} keeps the lowest loss of each");
    if let Some(column) = settings.iter().find(|column| column.is_text()) {
        message += &format!(", and {} keeps one set-up", filter_like(column, rows[0]));
    }
    Some(message)
}

fn many_corpora(sheet: &Sheet, rows: &[usize]) -> Option<String> {
    let column = column_called(
        sheet,
        "data dataset datasetname datamix mixture corpus traindata trainingdata tokenizer",
    )
    .filter(|column| column.is_text())?;
    let values = rows.iter().map(|&row| column.cell(row).to_lowercase()).collect::<HashSet<_>>().len();
    let (name, filter) = (excerpt(&column.name), filter_like(column, rows[0]));
    (values > 1).then(|| {
        format!("the rows mix {values} values of `{name}`, which follow different laws; {filter} keeps one")
    })
}

fn uncounted_repeats(sheet: &Sheet, rows: &[usize]) -> Option<String> {
    let column = column_called(sheet, "epoch epochs numepochs nepochs trainepoch")?;
    let repeats = |&row: &usize| column.cell(row).parse().is_ok_and(|epochs: f64| epochs >= 2.0);
    let tokens = &sheet
        .quantities
        .get(&Role::Tokens)
        .filter(|tokens| !tokens.is_derived() && tokens.conversion.is_none())?
        .label;
    let flag = format!("--unique-tokens-col {}", shell_word(&format!("{tokens}/{}", column.name)));
    let is_uncounted = !sheet.quantities.contains_key(&Role::UniqueTokens) && rows.iter().any(repeats);
    is_uncounted.then(|| {
        format!("`{}` says that some runs repeat their data; {flag} counts that", excerpt(&column.name))
    })
}

fn column_called<'a>(sheet: &Sheet<'a>, keys: &str) -> Option<&'a Column> {
    sheet.grid.columns.iter().find(|column| names::among(keys, &names::key(&column.name)))
}

/// The flag that keeps the rows that agree with `row` in `column`.
fn filter_like(column: &Column, row: usize) -> String {
    let value = column.cell(row);
    let quote = if value.contains([' ', ',', ')', ']', '&', '|']) || value.is_empty() { "\"" } else { "" };
    format!("--where {}", shell_word(&format!("{}={quote}{value}{quote}", column.name)))
}
