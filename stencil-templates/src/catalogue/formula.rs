//! Parses the formulas of derivatives and compositions, which read like Python.

use std::f64::consts;

use roneo_types::Expr;

use super::Names;
use super::error::unknown;

/// Infix operators and their ops, loosest first. Within a level, longer symbols come first.
const LEVELS: [&[(&str, &str)]; 5] = [
    &[
        ("==", "equal"),
        ("!=", "not_equal"),
        ("<=", "less_equal"),
        (">=", "greater_equal"),
        ("<", "less"),
        (">", "greater"),
    ],
    &[("|", "logical_or")],
    &[("&", "logical_and")],
    &[("+", "add"), ("-", "subtract")],
    &[("*", "multiply"), ("/", "divide")],
];

const CONSTANTS: [(&str, f64); 5] = [
    ("pi", consts::PI),
    ("ln2", consts::LN_2),
    ("ln10", consts::LN_10),
    ("inf", f64::INFINITY),
    ("nan", f64::NAN),
];

/// Keeps the parser, and every stage that walks a formula, within its stack.
const MAX_TERMS: usize = 200;

/// Parses a formula over `operands`. Only a derivative may name the op's `result`.
pub(super) fn parse(text: &str, operands: &[String], ops: Names, result: bool) -> Result<Expr, String> {
    let mut parser = Parser { rest: text, operands, ops, result, terms: 0 };
    let formula = parser.infix(0)?;
    match parser.rest.trim() {
        "" => Ok(formula),
        rest => Err(format!("expected an operator at `{rest}`")),
    }
}

struct Parser<'a> {
    rest: &'a str,
    operands: &'a [String],
    ops: Names<'a>,
    result: bool,
    terms: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn close(&mut self) -> Result<(), String> {
        self.eat(")").then_some(()).ok_or_else(|| format!("expected `)` at `{}`", self.rest.trim()))
    }

    fn infix(&mut self, level: usize) -> Result<Expr, String> {
        let Some(operators) = LEVELS.get(level) else { return self.term() };
        let mut left = self.infix(level + 1)?;
        while let Some((_, op)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) {
            let right = self.infix(level + 1)?;
            // Constants such as `pi / 180` are worked out in float64, and rounded once where they are used.
            left = match (*op, number(&left), number(&right)) {
                ("divide", Some(a), Some(b)) => Expr::Float(a / b),
                _ => self.call(op, vec![left, right])?,
            };
        }
        Ok(left)
    }

    fn term(&mut self) -> Result<Expr, String> {
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return Err(format!("a formula holds at most {MAX_TERMS} terms; make a part of it an op"));
        }
        if self.eat("-") {
            return match self.term()? {
                Expr::Integer(value) => Ok(Expr::Integer(-value)),
                Expr::Float(value) => Ok(Expr::Float(-value)),
                other => self.call("negative", vec![other]),
            };
        }
        if self.eat("(") {
            let inner = self.infix(0)?;
            return self.close().map(|()| inner);
        }
        let word = self.word();
        if word.is_empty() {
            return Err(format!("expected a name or number at `{}`; for powers use power(a, b)", self.rest));
        }
        if !self.eat("(") {
            return self.value(word);
        }
        let mut arguments = vec![self.infix(0)?];
        while self.eat(",") {
            arguments.push(self.infix(0)?);
        }
        self.close()?;
        self.call(word, arguments)
    }

    /// A name, or a number with its exponent.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let is_number = text.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let continues = |(at, c): &(usize, char)| {
            let exponent_sign = is_number && "+-".contains(*c) && text[..*at].ends_with(['e', 'E']);
            c.is_ascii_alphanumeric() || "_.".contains(*c) || exponent_sign
        };
        let end = text.char_indices().find(|at| !continues(at)).map_or(text.len(), |(at, _)| at);
        self.rest = &text[end..];
        &text[..end]
    }

    fn value(&self, word: &str) -> Result<Expr, String> {
        if let Some(position) = self.operands.iter().position(|name| name == word) {
            return Ok(Expr::Operand(position as u8));
        }
        if self.result && word == "result" {
            return Ok(Expr::Result);
        }
        let constant = CONSTANTS.iter().find(|(name, _)| *name == word).map(|(_, value)| *value);
        let float = || constant.or(word.parse().ok()).map(Expr::Float);
        word.parse().map(Expr::Integer).ok().or_else(float).ok_or_else(|| {
            let names = self.operands.iter().map(String::as_str).chain(self.result.then_some("result"));
            unknown("name", word, names.chain(CONSTANTS.map(|(name, _)| name)))
        })
    }

    fn call(&self, name: &str, arguments: Vec<Expr>) -> Result<Expr, String> {
        Ok(Expr::Call(self.ops.find(name)?, arguments))
    }
}

fn number(formula: &Expr) -> Option<f64> {
    match formula {
        Expr::Integer(value) => Some(*value as f64),
        Expr::Float(value) => Some(*value),
        _ => None,
    }
}
