//! What the verifiers share.

use crate::Error;

/// Nothing, or the rule that is broken.
pub(crate) type Check = Result<(), &'static str>;

pub(crate) fn ensure(holds: bool, problem: &'static str) -> Check {
    if holds { Ok(()) } else { Err(problem) }
}

pub(crate) fn broken_at(place: impl std::fmt::Display, problem: &str) -> Error {
    Error::Malformed(format!("{place}: {problem}"))
}
