//! The parser's moves along the text, and its messages.

use super::Parser;
use crate::table::error::{Problem, excerpt};

pub(super) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Parser<'a> {
    pub(super) fn error(&self, cause: impl ToString) -> Problem {
        Problem::BadFlag { flag: self.flag, text: excerpt(self.text), cause: cause.to_string() }
    }

    pub(super) fn expected(&self, what: &str) -> Problem {
        match self.rest.trim() {
            "" => self.error(format!("expected {what} at the end")),
            rest => self.error(format!("expected {what} at `{}`", excerpt(rest))),
        }
    }

    /// What follows `token`, if the text goes on with it and no word is cut in two.
    pub(super) fn after(&self, token: &str) -> Option<&'a str> {
        let (head, tail) = self.rest.trim_start().split_at_checked(token.len())?;
        let cuts_word = head.ends_with(is_word) && tail.starts_with(is_word);
        (head.eq_ignore_ascii_case(token) && !cuts_word).then_some(tail)
    }

    /// Passes the first of `tokens` that the text goes on with, if any.
    pub(super) fn take(&mut self, tokens: &[&str]) -> bool {
        tokens.iter().find_map(|token| self.after(token)).inspect(|tail| self.rest = tail).is_some()
    }

    pub(super) fn close(&mut self) -> Result<(), Problem> {
        if self.take(&[")", "]"]) { Ok(()) } else { Err(self.expected("`)`")) }
    }

    /// Passes the text up to `end`, or all of it.
    pub(super) fn cut(&mut self, end: Option<usize>) -> &'a str {
        let (head, tail) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = tail;
        head
    }

    pub(super) fn quoted(&mut self) -> Result<Option<&'a str>, Problem> {
        let Some(quote) = ["'", "\"", "`"].into_iter().find(|quote| self.take(&[quote])) else {
            return Ok(None);
        };
        let (inside, tail) =
            self.rest.split_once(quote).ok_or_else(|| self.error("a quote is not closed"))?;
        self.rest = tail;
        Ok(Some(inside))
    }

    /// Text to compare with: in quotes, or else up to the next space or sign.
    pub(super) fn literal(&mut self) -> Result<&'a str, Problem> {
        if let Some(text) = self.quoted()? {
            return Ok(text);
        }
        self.rest = self.rest.trim_start();
        match self.cut(self.rest.find(|c: char| c.is_whitespace() || ")],&|".contains(c))) {
            "" => Err(self.expected("a value")),
            text => Ok(text),
        }
    }
}
