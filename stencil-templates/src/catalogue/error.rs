//! Mistakes in op files.

use std::ops::Range;

/// A mistake in an op file, or a file that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}:{line}: {message}")]
pub struct CatalogueError {
    /// The file.
    pub path: String,
    /// The line, from 1.
    pub line: usize,
    /// What is wrong and, where we can tell, what was meant.
    pub message: String,
}

/// A mistake at a place in a file that the caller knows.
#[derive(Debug)]
pub(super) struct Mistake {
    offset: usize,
    message: String,
}

impl Mistake {
    pub fn new(span: Range<usize>, message: impl ToString) -> Mistake {
        Mistake { offset: span.start, message: message.to_string() }
    }

    pub fn in_file(self, path: &str, text: &str) -> CatalogueError {
        CatalogueError { path: path.to_owned(), line: line_of(text, self.offset), message: self.message }
    }
}

pub(super) fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Reads a string of the file, and blames its place for a failure.
pub(super) fn parse_at<T>(
    text: &toml::Spanned<String>,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, Mistake> {
    parse(text.get_ref()).map_err(|message| Mistake::new(text.span(), message))
}

/// Says that `name` is no known `what`, with the nearest that is, or else the choices if they are few.
pub(super) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match roneo_types::closest(name, known.iter().copied()) {
        Some(meant) => format!("unknown {what} `{name}`; did you mean `{meant}`?"),
        None if known.len() <= 24 => format!("unknown {what} `{name}`; use one of {}", known.join(", ")),
        None => format!("unknown {what} `{name}`; docs/ops.md lists the ops"),
    }
}
