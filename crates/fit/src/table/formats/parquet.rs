//! Parquet. Nested groups become columns named by their path, as in JSON.

use std::panic;

use bytes::Bytes;
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::{Field, Row},
};

use super::json::float_text;
use crate::table::{MAX_ROWS, error::Problem, grid::Grid, number::DecimalMark};

pub(super) fn read(bytes: &[u8]) -> Result<Grid, Problem> {
    // The library's record reader panics on some damaged files.
    panic::catch_unwind(|| read_rows(bytes))
        .unwrap_or_else(|_| Err(Problem::malformed("parquet", "it is damaged")))
}

fn read_rows(bytes: &[u8]) -> Result<Grid, Problem> {
    let malformed = |cause| Problem::malformed("parquet", cause);
    let reader = SerializedFileReader::new(Bytes::copy_from_slice(bytes)).map_err(malformed)?;
    if reader.metadata().file_metadata().num_rows() > MAX_ROWS as i64 {
        return Err(Problem::TooLarge { limit: MAX_ROWS, what: "rows" });
    }
    let mut grid = Grid::new(false, Some(DecimalMark::Point));
    for row in reader.get_row_iter(None).map_err(malformed)? {
        grid.add_row(grid.rows() + 1)?;
        add_cells(&mut grid, "", &row.map_err(malformed)?)?;
    }
    Ok(grid)
}

fn add_cells(grid: &mut Grid, prefix: &str, row: &Row) -> Result<(), Problem> {
    row.get_column_iter().try_for_each(|(name, field)| {
        let name = format!("{prefix}{name}");
        let text = match field {
            Field::Group(group) => return add_cells(grid, &format!("{name}."), group),
            Field::Null => String::new(),
            Field::Str(text) => text.clone(),
            Field::Float16(value) => float_text((*value).into()),
            Field::Float(value) => float_text((*value).into()),
            Field::Double(value) => float_text(*value),
            Field::Decimal(_) => format!("{field}e0"),
            Field::ListInternal(_) | Field::MapInternal(_) | Field::Bytes(_) => "[a list]".into(),
            _ => field.to_string(),
        };
        grid.set_named(&name, &text)
    })
}
