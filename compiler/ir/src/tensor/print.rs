//! NumPy's default way of printing arrays: `Display` is its `str`, and `Debug` its `repr`.

use std::fmt;

use roneo_types::{Category, DType, Literal};

use super::Tensor;

const LINE_WIDTH: usize = 75;
/// The most digits after the point.
const PRECISION: usize = 8;
/// Larger arrays show only [`EDGE`] items at each end of each axis.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;

/// A shape as Python writes a tuple.
pub struct ShapeText<'a, T>(pub &'a [T]);

impl<T: ToString> fmt::Display for ShapeText<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths: Vec<String> = self.0.iter().map(T::to_string).collect();
        write!(f, "({}{})", lengths.join(", "), if lengths.len() == 1 { "," } else { "" })
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let single = self.dtype.real() == DType::F32;
        let part = |x: f64| lone_float(x, single).trim_end_matches(".0").to_string();
        match self.shape.is_empty().then(|| self.element(0).to_literal()) {
            Some(Literal::Float(x)) => f.write_str(&lone_float(x, single)),
            Some(Literal::Complex(z)) if z.re.to_bits() == 0 => write!(f, "{}j", part(z.im)),
            Some(Literal::Complex(z)) => {
                write!(
                    f,
                    "({}{}{}j)",
                    part(z.re),
                    if part(z.im).starts_with('-') { "" } else { "+" },
                    part(z.im)
                )
            }
            _ => f.write_str(&self.to_text(" ", 0, 0)),
        }
    }
}

/// A float that is in no array, with every digit that it needs.
fn lone_float(x: f64, single: bool) -> String {
    let is_long = x.abs() >= if single { 1e6 } else { 1e16 };
    let text = match single {
        true if is_long => format!("{:e}", x as f32),
        true => format!("{:?}", x as f32),
        false => format!("{x:?}"),
    };
    match text.split_once('e') {
        Some((digits, exponent)) => format!("{digits}e{:+03}", exponent.parse().unwrap_or(0)),
        None => text.to_lowercase(),
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repr("array"))
    }
}

impl Tensor {
    /// NumPy's `repr`, with `name` in place of `array`.
    pub fn repr(&self, name: &str) -> String {
        let text = format!("{name}({}", self.to_text(", ", name.len() + 1, 1));
        let mut extras = Vec::new();
        if self.size() > THRESHOLD || (self.size() == 0 && self.shape.len() > 1) {
            extras.push(format!("shape={}", ShapeText(&self.shape)));
        }
        if self.size() == 0 || !matches!(self.dtype, DType::Bool | DType::I64 | DType::F64 | DType::C128) {
            extras.push(format!("dtype={}", self.dtype));
        }
        if extras.is_empty() {
            return text + ")";
        }
        let (extras, last_line) = (extras.join(", "), text.lines().last().map_or(0, str::len));
        if last_line + extras.len() + 3 > LINE_WIDTH {
            format!("{text},\n{:1$}{extras})", "", name.len() + 1)
        } else {
            format!("{text}, {extras})")
        }
    }

    /// The bracketed elements, to stand between a prefix and a suffix of these widths.
    fn to_text(&self, separator: &str, prefix: usize, suffix: usize) -> String {
        if self.size() == 0 {
            return "[]".into();
        }
        let cut = |length: usize| self.size() > THRESHOLD && length > 2 * EDGE;
        let mut positions = vec![0];
        for &length in &self.shape {
            let shown = (0..length).filter(|index| !cut(length) || *index < EDGE || *index >= length - EDGE);
            let shown: Vec<usize> = shown.collect();
            positions =
                positions.iter().flat_map(|row| shown.iter().map(move |i| row * length + i)).collect();
        }
        let numbers: Vec<Literal> = positions.iter().map(|at| self.element(*at).to_literal()).collect();
        let mut words = self.words(&numbers).into_iter();
        let axes: Vec<_> =
            self.shape.iter().map(|&n| if cut(n) { (2 * EDGE + 1, true) } else { (n, false) }).collect();
        nest(&axes, &mut words, separator, prefix + 1, LINE_WIDTH - suffix)
    }

    /// Each number's text, all of one width.
    fn words(&self, numbers: &[Literal]) -> Vec<String> {
        let single = self.dtype.real() == DType::F32;
        let parts = |imaginary: bool| {
            let part = |number: &Literal| match *number {
                Literal::Complex(z) => [z.re, z.im][usize::from(imaginary)],
                Literal::Float(x) => x,
                _ => 0.0,
            };
            floats(&numbers.iter().map(part).collect::<Vec<_>>(), single, imaginary)
        };
        match self.dtype.category() {
            Category::Float => parts(false),
            Category::Complex => {
                let join = |(re, im): (String, String)| {
                    format!("{re}{}j{}", im.trim_end(), &im[im.trim_end().len()..])
                };
                parts(false).into_iter().zip(parts(true)).map(join).collect()
            }
            Category::Bool => {
                let yes = if self.shape.is_empty() { "True" } else { " True" };
                numbers.iter().map(|n| if *n == Literal::Bool(true) { yes } else { "False" }.into()).collect()
            }
            Category::Signed | Category::Unsigned => {
                let width = numbers.iter().map(|number| number.to_string().len()).max().unwrap_or(0);
                numbers.iter().map(|number| format!("{number:>width$}")).collect()
            }
        }
    }
}

/// Brackets the next words. Each axis is its number of items, and whether the middle one is `...`.
fn nest(
    axes: &[(usize, bool)],
    words: &mut impl Iterator<Item = String>,
    separator: &str,
    indent: usize,
    width: usize,
) -> String {
    let Some((&(items, cut), inner)) = axes.split_first() else {
        return words.next().unwrap_or_default();
    };
    let (mut text, mut column) = (String::from("["), indent);
    for item in 0..items {
        let elided = cut && item == EDGE;
        let word = if elided { "...".into() } else { nest(inner, words, separator, indent + 1, width - 1) };
        if item > 0 {
            text += separator;
            column += separator.len();
            if !inner.is_empty() || column + word.len() >= width {
                text.truncate(text.trim_end().len());
                text += &format!("{}{:indent$}", "\n".repeat(inner.len().max(1)), "");
                column = indent;
            }
        }
        text += &word;
        column += word.len();
    }
    text + "]"
}

/// Floats with their points aligned, in the fewest digits that tell each from its neighbours.
fn floats(numbers: &[f64], single: bool, plus: bool) -> Vec<String> {
    let sizes = || numbers.iter().map(|x| x.abs()).filter(|x| x.is_finite() && *x != 0.0);
    let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let (small, large) = if single { (f64::from(1e-4f32), 1e6) } else { (1e-4, 1e8) };
    let scientific = most >= large || least < small || most / least > 1000.0;
    let split = |x: f64, places: Option<usize>| {
        let text = match (scientific, places) {
            (true, Some(places)) => format!("{x:.places$e}"),
            (false, Some(places)) => format!("{x:.places$}"),
            (true, None) if single => format!("{:e}", x as f32),
            (false, None) if single => format!("{}", x as f32),
            (true, None) => format!("{x:e}"),
            (false, None) => format!("{x}"),
        };
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let sign = if plus && x.is_sign_positive() { "+" } else { "" };
        (format!("{sign}{whole}"), fraction.trim_end_matches('0').to_string(), exponent.parse().unwrap_or(0))
    };
    let shortest = |x: f64| -> (String, String, i32) {
        Some(split(x, None))
            .filter(|parts| parts.1.len() <= PRECISION)
            .unwrap_or_else(|| split(x, Some(PRECISION)))
    };
    let finite: Vec<_> = numbers.iter().filter(|x| x.is_finite()).map(|x| shortest(*x)).collect();
    let places = finite.iter().map(|parts| parts.1.len()).max().unwrap_or(0);
    let exponent_width = 1 + finite.iter().map(|parts| parts.2.abs().to_string().len()).fold(2, usize::max);
    let word = |&x: &f64| {
        if !x.is_finite() {
            let sign = if x < 0.0 {
                "-"
            } else if plus {
                "+"
            } else {
                ""
            };
            format!("{sign}{}", if x.is_nan() { "nan" } else { "inf" })
        } else if scientific {
            let (whole, fraction, exponent) = split(x, Some(places));
            format!("{whole}.{fraction:0<places$}e{exponent:+0exponent_width$}")
        } else {
            let (whole, fraction, _) = shortest(x);
            format!("{whole}.{fraction:<places$}")
        }
    };
    let words: Vec<String> = numbers.iter().map(word).collect();
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}
