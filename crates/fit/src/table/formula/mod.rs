//! The language of `--where` and of formulas in column flags. It is evaluated as it is parsed, a whole
//! column at a time.
//!
//! ```text
//! either     = both { ("or" | "||" | "|") both }
//! both       = negation { ("and" | "&&" | "&" | ",") negation }
//! negation   = ("not" | "!") negation | comparison
//! comparison = sum [ ("~" | "!~" | "contains") text | ["not"] "in" "(" list ")" | { relation sum } ]
//! sum        = product { ("+" | "-") product }
//! product    = atom { ("*" | "/") atom }
//! atom       = column | number | "-" atom | ("ln" | "exp") "(" sum ")" | "(" either ")"
//! ```

mod scanner;
mod truths;

use self::{
    scanner::is_word,
    truths::{RELATIONS, Truths, compare, equal, join},
};
use super::{
    error::{Problem, excerpt},
    grid::Column,
    number::{self, Unit},
    sheet::{Operand, Sheet},
};

const MAX_LENGTH: usize = 4000;
const MAX_DEPTH: usize = 32;

/// The rows that a `--where` keeps.
pub(super) fn condition(sheet: &Sheet, text: &str) -> Result<Truths, Problem> {
    let mut parser = Parser::new(sheet, "--where", text);
    let value = parser.whole()?;
    parser.truths(value)
}

/// A formula's value in each row, and the columns that it read.
pub(super) fn numbers(
    sheet: &Sheet,
    flag: &'static str,
    text: &str,
) -> Result<(Vec<f64>, Vec<usize>), Problem> {
    let mut parser = Parser::new(sheet, flag, text);
    let value = parser.whole()?;
    let numbers = parser.numbers(value)?;
    Ok((numbers, parser.columns))
}

enum Value {
    /// A column, not yet read as numbers or as text.
    Column(usize),
    Numbers(Vec<f64>),
    Truths(Truths),
}

fn negate(truths: Truths, negated: bool) -> Value {
    Value::Truths(truths.into_iter().map(|truth| truth.map(|truth| truth != negated)).collect())
}

struct Parser<'a> {
    sheet: &'a Sheet<'a>,
    flag: &'static str,
    text: &'a str,
    rest: &'a str,
    depth: usize,
    columns: Vec<usize>,
}

impl<'a> Parser<'a> {
    fn new(sheet: &'a Sheet<'a>, flag: &'static str, text: &'a str) -> Self {
        Self { sheet, flag, text, rest: text, depth: 0, columns: Vec::new() }
    }

    fn nested(&mut self, rule: fn(&mut Self) -> Result<Value, Problem>) -> Result<Value, Problem> {
        if self.depth == MAX_DEPTH {
            return Err(self.error(format!("it nests more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let value = rule(self);
        self.depth -= 1;
        value
    }

    fn whole(&mut self) -> Result<Value, Problem> {
        if self.text.len() > MAX_LENGTH {
            return Err(self.error(format!("it is longer than {MAX_LENGTH} bytes")));
        }
        let value = self.either()?;
        if self.rest.trim().is_empty() { Ok(value) } else { Err(self.expected("an operator, `and` or `or`")) }
    }

    fn either(&mut self) -> Result<Value, Problem> {
        self.joined(&["or", "||", "|"], true, |parser| {
            parser.joined(&["and", "&&", "&", ","], false, Self::negation)
        })
    }

    fn joined(
        &mut self,
        signs: &[&str],
        decisive: bool,
        part: fn(&mut Self) -> Result<Value, Problem>,
    ) -> Result<Value, Problem> {
        let mut value = part(self)?;
        while self.take(signs) {
            let (left, right) = (self.truths(value)?, part(self)?);
            value = Value::Truths(join(left, self.truths(right)?, decisive));
        }
        Ok(value)
    }

    fn negation(&mut self) -> Result<Value, Problem> {
        if !self.take(&["not", "!"]) {
            return self.comparison();
        }
        let value = self.nested(Self::negation)?;
        Ok(negate(self.truths(value)?, true))
    }

    fn comparison(&mut self) -> Result<Value, Problem> {
        let left = self.sum()?;
        let negated = self.take(&["not"]) || self.after("!~").is_some() && self.take(&["!"]);
        if self.take(&["~", "contains"]) {
            let part = self.literal()?.to_lowercase();
            return Ok(negate(self.test_text(&left, |cell| cell.contains(&part))?, negated));
        }
        if self.take(&["in"]) {
            return Ok(negate(self.membership(left)?, negated));
        }
        if negated {
            return Err(self.expected("`in` or `contains`"));
        }
        let Some(&(sign, _)) = RELATIONS.iter().find(|(sign, _)| self.after(sign).is_some()) else {
            return Ok(left);
        };
        if let ("==" | "=" | "!=" | "<>", Some(column)) = (sign, self.text_column(&left)) {
            self.take(&[sign]);
            return Ok(negate(self.same_text(column)?, !sign.starts_with('=')));
        }
        // `1e7 < N < 1e9` holds where both comparisons do.
        let (mut left, mut truths) = (self.numbers(left)?, vec![Some(true); self.sheet.grid.rows()]);
        while let Some((_, holds)) = RELATIONS.into_iter().find(|(sign, _)| self.take(&[sign])) {
            let right = self.sum()?;
            let right = self.numbers(right)?;
            truths = join(truths, compare(&left, &right, holds), false);
            left = right;
        }
        Ok(Value::Truths(truths))
    }

    /// Compares with the text that follows or, if no cell has that text and a column has that name, with it.
    fn same_text(&mut self, column: &Column) -> Result<Truths, Problem> {
        let (word, grid) = (self.literal()?.to_lowercase(), self.sheet.grid);
        let is_value = column.cells().any(|cell| cell.to_lowercase() == word);
        let other = grid.find(&word).filter(|_| !is_value).map(|other| &grid.columns[other]);
        let is_same = |row| match other {
            Some(other) => column.cell(row).to_lowercase() == other.cell(row).to_lowercase(),
            None => column.cell(row).to_lowercase() == word,
        };
        Ok((0..grid.rows()).map(is_same).map(Some).collect())
    }

    fn membership(&mut self, left: Value) -> Result<Truths, Problem> {
        if !self.take(&["(", "["]) {
            return Err(self.expected("a list such as `(a, b)`"));
        }
        let mut items = vec![self.literal()?.to_lowercase()];
        while self.take(&[","]) {
            items.push(self.literal()?.to_lowercase());
        }
        self.close()?;
        if self.text_column(&left).is_some() {
            return self.test_text(&left, |cell| items.iter().any(|item| item == cell));
        }
        let parsed: Result<Vec<_>, _> = items.iter().map(|item| number::parse_finite(item)).collect();
        let items = parsed.map_err(|cause| self.error(cause))?;
        let is_listed = |value: f64| (!value.is_nan()).then(|| items.iter().any(|&item| equal(item, value)));
        Ok(self.numbers(left)?.into_iter().map(is_listed).collect())
    }

    fn sum(&mut self) -> Result<Value, Problem> {
        self.arithmetic([("+", |a, b| a + b), ("-", |a, b| a - b)], |parser| {
            parser.arithmetic([("*", |a, b| a * b), ("/", |a, b| a / b)], Self::atom)
        })
    }

    fn arithmetic(
        &mut self,
        operators: [(&str, Operator); 2],
        part: fn(&mut Self) -> Result<Value, Problem>,
    ) -> Result<Value, Problem> {
        let mut value = part(self)?;
        while let Some((_, apply)) = operators.into_iter().find(|(sign, _)| self.take(&[sign])) {
            let (left, right) = (self.numbers(value)?, part(self)?);
            value = Value::Numbers(
                left.into_iter().zip(self.numbers(right)?).map(|(a, b)| apply(a, b)).collect(),
            );
        }
        Ok(value)
    }

    fn atom(&mut self) -> Result<Value, Problem> {
        self.rest = self.rest.trim_start();
        let functions: [(&str, Function); 3] = [("ln(", f64::ln), ("exp(", f64::exp), ("-", |value| -value)];
        if let Some(name) = self.column_name() {
            self.operand(name)
        } else if let Some((name, apply)) = functions.into_iter().find(|(name, _)| self.take(&[name])) {
            let value = if name == "-" { self.nested(Self::atom)? } else { self.bracketed()? };
            Ok(Value::Numbers(self.numbers(value)?.into_iter().map(apply).collect()))
        } else if self.take(&["("]) {
            self.bracketed()
        } else if let Some(name) = self.quoted()? {
            let is_number = self.sheet.resolve(name).is_none() && number::is_number(name);
            if is_number { self.constant(name) } else { self.operand(name) }
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.number()
        } else {
            match self.cut(self.rest.find(|c| !is_word(c))) {
                "" => Err(self.expected("a column or a number")),
                name => self.operand(name),
            }
        }
    }

    fn bracketed(&mut self) -> Result<Value, Problem> {
        let value = self.nested(Self::either)?;
        self.close().map(|()| value)
    }

    /// Passes the longest column name that the text goes on with, so that `eval/loss` is no division.
    fn column_name(&mut self) -> Option<&'a str> {
        let names = self.sheet.grid.columns.iter().map(|column| column.name.as_str());
        let named = names.filter(|name| self.after(name).is_some() && !number::is_number(name));
        named.map(str::len).max().map(|length| self.cut(Some(length)))
    }

    fn number(&mut self) -> Result<Value, Problem> {
        let text = self.rest;
        let ends = |&(at, c): &(usize, char)| match c {
            ',' => !text[at + 1..].starts_with(|c: char| c.is_ascii_digit()),
            '+' | '-' => !text[..at].ends_with(['e', 'E']),
            _ => !is_word(c) && !matches!(c, '.' | '^'),
        };
        let written = self.cut(text.char_indices().find(ends).map(|(at, _)| at));
        self.constant(written)
    }

    fn constant(&self, written: &str) -> Result<Value, Problem> {
        let value = number::parse_finite(written).map_err(|cause| self.error(cause))?;
        Ok(Value::Numbers(vec![value; self.sheet.grid.rows()]))
    }

    fn operand(&mut self, name: &str) -> Result<Value, Problem> {
        match self.sheet.resolve(name) {
            Some(Operand::Column(column)) => {
                self.columns.push(column);
                Ok(Value::Column(column))
            }
            Some(Operand::Quantity(quantity)) => {
                self.columns.extend(&quantity.columns);
                Ok(Value::Numbers(quantity.values.clone()))
            }
            None => Err(self.error(no_such_column(self.sheet, name))),
        }
    }

    fn text_column(&self, value: &Value) -> Option<&'a Column> {
        let &Value::Column(column) = value else {
            return None;
        };
        Some(&self.sheet.grid.columns[column]).filter(|column| column.is_text() || !column.has_numbers())
    }

    /// Tests each cell's text, in lower case.
    fn test_text(&self, value: &Value, test: impl Fn(&str) -> bool) -> Result<Truths, Problem> {
        let &Value::Column(column) = value else {
            return Err(self.error("only a column of text can be searched"));
        };
        let column = &self.sheet.grid.columns[column];
        Ok((0..self.sheet.grid.rows()).map(|row| Some(test(&column.cell(row).to_lowercase()))).collect())
    }

    fn numbers(&self, value: Value) -> Result<Vec<f64>, Problem> {
        match value {
            Value::Numbers(numbers) => Ok(numbers),
            Value::Column(column) if self.sheet.grid.columns[column].has_numbers() => {
                self.sheet.numbers(column, Unit::ONE, self.sheet.role_of(column))
            }
            Value::Column(column) => {
                Err(self
                    .error(format!("`{}` holds no numbers", excerpt(&self.sheet.grid.columns[column].name))))
            }
            Value::Truths(_) => Err(self.error("a comparison stands where a number should")),
        }
    }

    fn truths(&self, value: Value) -> Result<Truths, Problem> {
        match value {
            Value::Truths(truths) => Ok(truths),
            _ => Err(self.expected("a comparison such as `< 3.5`, `= text` or `~ text`")),
        }
    }
}

type Operator = fn(f64, f64) -> f64;
type Function = fn(f64) -> f64;

/// Says that a name is unknown, and which are known.
pub(super) fn no_such_column(sheet: &Sheet, name: &str) -> String {
    format!("there is no column `{}`. The columns are {}", excerpt(name), sheet.grid.column_list())
}
