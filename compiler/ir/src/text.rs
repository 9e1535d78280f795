//! What the text forms of graphs and kernels share: one statement a line, and `#` before a comment.

use std::fmt;
use std::str::FromStr;

use roneo_types::{Category, Complex32, Complex64, DType, OpTable, Overload, Scalar};

use crate::{Error, Result};

/// The rest of a line that is being read.
pub(crate) struct Line<'a> {
    rest: &'a str,
    pub number: usize,
}

/// The lines that hold a statement.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let numbered = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).zip(1..);
    numbered.map(|(rest, number)| Line { rest, number }).filter(|line| !line.is_over())
}

impl<'a> Line<'a> {
    pub fn error(&self, problem: impl fmt::Display) -> Error {
        Error::Malformed(format!("line {}: {problem}", self.number))
    }

    fn expected(&self, what: &str) -> Error {
        match self.rest.trim() {
            "" => self.error(format!("expected {what} at its end")),
            rest => self.error(format!("expected {what} at `{}`", String::from_iter(rest.chars().take(30)))),
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.rest.trim_start().chars().next(), None | Some('#'))
    }

    pub fn end(&self) -> Result<()> {
        if self.is_over() { Ok(()) } else { Err(self.expected("nothing more")) }
    }

    /// Takes a word or a sign, if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let is_whole = |rest: &&str| !(token.ends_with(is_in_word) && rest.starts_with(is_in_word));
        self.rest.trim_start().strip_prefix(token).filter(is_whole).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// A run of the characters that `belongs` takes, as what `parse` makes of it.
    fn token<T>(
        &mut self,
        what: &str,
        belongs: fn(char) -> bool,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<T> {
        let rest = self.rest.trim_start();
        let (token, rest) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        let value = parse(token).filter(|_| !token.is_empty()).ok_or_else(|| self.expected(what))?;
        self.rest = rest;
        Ok(value)
    }

    pub fn word(&mut self) -> Result<&'a str> {
        self.token("a word", is_in_word, Some)
    }

    pub fn integer<T: FromStr>(&mut self) -> Result<T> {
        self.token("an integer in range", |c| c.is_ascii_digit() || c == '-', |token| token.parse().ok())
    }

    /// A number after its sign, such as `%3`.
    pub fn reference(&mut self, sigil: &str) -> Result<u32> {
        self.expect(sigil)?;
        self.integer().map_err(|_| self.expected(&format!("a number after `{sigil}`")))
    }

    pub fn dtype(&mut self) -> Result<DType> {
        self.token("a type", is_in_word, DType::from_name)
    }

    pub fn scalar(&mut self, dtype: DType) -> Result<Scalar> {
        let belongs = |c| is_in_word(c) || matches!(c, '.' | '+' | '-');
        self.token(&format!("a number of type {dtype}"), belongs, |token| parse_scalar(dtype, token))
    }

    /// The elements of an array, as little-endian bytes.
    pub fn numbers(&mut self, dtype: DType) -> Result<Vec<u8>> {
        let numbers = self.list("[", "]", |line| line.scalar(dtype))?;
        Ok(numbers.iter().flat_map(Scalar::bytes).copied().collect())
    }

    /// A string, written as in JSON.
    pub fn string(&mut self) -> Result<String> {
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter();
        let string =
            strings.next().and_then(|it| it.ok()).ok_or_else(|| self.expected("a string in quotes"))?;
        self.rest = &self.rest[strings.byte_offset()..];
        Ok(string)
    }

    /// Items between two brackets, with commas between them.
    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.expect(open)?;
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// What follows a word, if that comes next.
    pub fn after<T>(&mut self, word: &str, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(word).then(|| item(self)).transpose()
    }

    /// The op of this name, at these types.
    pub fn overload(&self, ops: &OpTable, name: &str, inputs: &[DType], output: DType) -> Result<Overload> {
        let op = ops.find(name).ok_or_else(|| self.error(format!("there is no op `{name}`")))?;
        let missing = || self.error(format!("`{name}` does not take ({}) and give {output}", Listed(inputs)));
        ops.overload(op, inputs, output).ok_or_else(missing)
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn parse_scalar(dtype: DType, text: &str) -> Option<Scalar> {
    fn parts<T: FromStr>(text: &str) -> Option<(T, T)> {
        let text = text.strip_suffix('j')?;
        let (sign, _) = text.rmatch_indices(['+', '-']).find(|(at, _)| !text[..*at].ends_with('e'))?;
        Some((text[..sign].parse().ok()?, text[sign..].parse().ok()?))
    }
    Some(match (dtype, dtype.category()) {
        (_, Category::Bool) => text.parse::<bool>().ok()?.into(),
        (_, Category::Signed | Category::Unsigned) => {
            roneo_types::Literal::Int(text.parse().ok()?).to_scalar(dtype).ok()?
        }
        (DType::F32, _) => text.parse::<f32>().ok()?.into(),
        (DType::F64, _) => text.parse::<f64>().ok()?.into(),
        (DType::C64, _) => parts(text).map(|(re, im)| Complex32::new(re, im))?.into(),
        _ => parts(text).map(|(re, im)| Complex64::new(re, im))?.into(),
    })
}

/// Items with commas between them.
pub(crate) struct Listed<I>(pub I);

impl<I: IntoIterator<Item: fmt::Display> + Clone> fmt::Display for Listed<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut items = self.0.clone().into_iter().enumerate();
        items.try_for_each(|(position, item)| write!(f, "{}{item}", if position == 0 { "" } else { ", " }))
    }
}

/// The elements that these little-endian bytes hold, for [`Line::numbers`].
pub(crate) fn numbers(dtype: DType, bytes: &[u8]) -> String {
    let elements = bytes.chunks_exact(dtype.bytes() as usize).map(|bytes| Scalar::from_bytes(dtype, bytes));
    format!("[{}]", Listed(elements))
}

/// A string, for [`Line::string`].
pub(crate) fn quoted(text: &str) -> serde_json::Value {
    text.into()
}
