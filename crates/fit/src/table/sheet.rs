//! A grid with its numbers read: the decimal mark settled, and each role tied to its values.

use std::collections::BTreeMap;

use super::{
    Role,
    error::{Problem, excerpt},
    grid::Grid,
    number::{self, DecimalMark, Reading, Unit},
};

/// One role's value in every row. NaN stands for a cell that is missing or is no number.
pub(super) struct Quantity {
    pub values: Vec<f64>,
    /// The columns that it was computed from.
    pub columns: Vec<usize>,
    /// Its column's name, or its formula.
    pub label: String,
    /// How the cells became the values, where they differ.
    pub conversion: Option<String>,
    /// Whether a formula gave it, in which case the user has vouched for its unit.
    pub is_formula: bool,
}

impl Quantity {
    /// Whether it follows from the other two of N, D and C.
    pub fn is_derived(&self) -> bool {
        self.columns.is_empty() && !self.is_formula
    }
}

pub(super) struct Sheet<'a> {
    pub grid: &'a Grid,
    pub quantities: BTreeMap<Role, Quantity>,
    /// The columns of words: the run's name and its status.
    pub labels: BTreeMap<Role, usize>,
    chosen_mark: Option<DecimalMark>,
    /// The mark for a column whose own cells do not show one.
    table_mark: Option<DecimalMark>,
}

impl<'a> Sheet<'a> {
    /// The cells of the `main` columns show the table's decimal mark. Others may hold dates or versions.
    pub fn new(grid: &'a Grid, main: &[(Role, usize)], chosen_mark: Option<DecimalMark>) -> Self {
        let mut marks = Marks::default();
        for &(role, column) in main {
            let cells = grid.columns[column].cells();
            cells.for_each(|cell| marks.add(settle(number::read(cell, Unit::ONE), Some(role))));
        }
        let table_mark = if marks.point || marks.comma { marks.only() } else { grid.usual_mark };
        Self { grid, quantities: BTreeMap::new(), labels: BTreeMap::new(), chosen_mark, table_mark }
    }

    /// A column's numbers times `unit`.
    pub fn numbers(&self, column: usize, unit: Unit, role: Option<Role>) -> Result<Vec<f64>, Problem> {
        let cell = |row| self.grid.columns[column].cell(row);
        let readings: Vec<_> =
            (0..self.grid.rows()).map(|row| settle(number::read(cell(row), unit), role)).collect();
        let mut marks = Marks::default();
        readings.iter().for_each(|&reading| marks.add(reading));
        let mark =
            self.chosen_mark.or(if marks.point || marks.comma { marks.only() } else { self.table_mark });
        let value = |(row, reading)| match (reading, mark) {
            (Reading::Sure(value, _), _)
            | (Reading::Either { point: value, .. }, Some(DecimalMark::Point))
            | (Reading::Either { comma: value, .. }, Some(DecimalMark::Comma)) => Ok(value),
            (Reading::Missing | Reading::Text, _) => Ok(f64::NAN),
            (Reading::Either { point, comma }, None) => Err(Problem::AmbiguousNumber {
                place: self.grid.place(row),
                column: excerpt(&self.grid.columns[column].name),
                text: cell(row).into(),
                point,
                comma,
            }),
        };
        readings.into_iter().enumerate().map(value).collect()
    }

    /// A role's value in one row, if the table has the role.
    pub fn value(&self, role: Role, row: usize) -> Option<f64> {
        self.quantities.get(&role).map(|quantity| quantity.values[row])
    }

    /// A row's name or status, if the table has the role and the cell is not empty.
    pub fn label(&self, role: Role, row: usize) -> Option<&'a str> {
        self.labels
            .get(&role)
            .map(|&column| self.grid.columns[column].cell(row))
            .filter(|cell| !cell.is_empty())
    }

    /// What a name in a formula or a filter stands for. A role's name means its value after any conversion,
    /// unless another column has that name.
    pub fn resolve(&self, name: &str) -> Option<Operand<'_>> {
        // `D` is the tokens even beside a column `d` of widths.
        let is_letter = matches!(name, "N" | "D" | "C");
        let column = self.grid.find(name).filter(|&column| {
            !is_letter || self.grid.columns[column].name == name || self.quantities.is_empty()
        });
        let quantity = Role::called(name).and_then(|role| self.quantities.get(&role));
        match (column, quantity) {
            (Some(column), Some(quantity)) if !quantity.columns.contains(&column) => {
                Some(Operand::Column(column))
            }
            (_, Some(quantity)) => Some(Operand::Quantity(quantity)),
            (Some(column), None) => Some(Operand::Column(column)),
            (None, None) => self.labels.get(&Role::called(name)?).copied().map(Operand::Column),
        }
    }

    /// The role that is read from this column alone, if any.
    pub fn role_of(&self, column: usize) -> Option<Role> {
        self.quantities.iter().find(|(_, quantity)| quantity.columns == [column]).map(|(&role, _)| role)
    }
}

/// What a name stands for.
pub(super) enum Operand<'a> {
    Column(usize),
    Quantity(&'a Quantity),
}

/// No loss runs into the thousands, so a loss of `2,345` or `2.345` shows the decimal mark.
fn settle(reading: Reading, role: Option<Role>) -> Reading {
    match (reading, role) {
        (Reading::Either { point, comma }, Some(Role::Loss)) => match point.abs() < comma.abs() {
            true => Reading::Sure(point, Some(DecimalMark::Point)),
            false => Reading::Sure(comma, Some(DecimalMark::Comma)),
        },
        _ => reading,
    }
}

/// The decimal marks that some cells have proved.
#[derive(Default)]
struct Marks {
    point: bool,
    comma: bool,
}

impl Marks {
    fn add(&mut self, reading: Reading) {
        self.point |= matches!(reading, Reading::Sure(_, Some(DecimalMark::Point)));
        self.comma |= matches!(reading, Reading::Sure(_, Some(DecimalMark::Comma)));
    }

    fn only(&self) -> Option<DecimalMark> {
        (self.point != self.comma).then_some(if self.point { DecimalMark::Point } else { DecimalMark::Comma })
    }
}
