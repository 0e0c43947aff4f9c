//! Labelled sections and aligned columns.

/// The width of the margin that holds a section's label.
const MARGIN: usize = 11;
/// Sentences are wrapped to fit this many columns, margin included.
const WIDTH: usize = 100;

/// Text from a user's file without the control characters that would drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Lines with `label` in the margin of the first, or nothing if there are no lines.
pub(crate) fn section(label: &str, lines: impl IntoIterator<Item = String>) -> String {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    let line = |(label, line): (&str, String)| {
        format!("{label:MARGIN$}{}", printable(&line)).trim_end().to_owned() + "\n"
    };
    labels.zip(lines).map(line).collect()
}

/// The blocks that are not empty, with a blank line between them.
pub(crate) fn page(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Rows with their cells lined up under `header`, which may be empty.
pub(crate) fn columns(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let header = (!header.is_empty()).then(|| header.iter().map(ToString::to_string).collect());
    let rows: Vec<Vec<String>> = header.into_iter().chain(rows).collect();
    // A row's last cell may run on past its column.
    let width =
        |at: usize| rows.iter().filter(|row| at + 1 < row.len()).map(|row| row[at].chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).chain([0]).collect();
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}   ")).collect()
    };
    rows.iter().map(line).collect()
}

/// A sentence as lines that fit beside the margin, the later ones indented.
pub(crate) fn wrapped(sentence: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in sentence.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < WIDTH - MARGIN => {
                line.extend([" ", word])
            }
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word.into()),
        }
    }
    lines
}
