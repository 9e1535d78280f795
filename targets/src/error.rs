//! Mistakes in target files and target names.

use std::path::PathBuf;

use crate::{Choice, Parts};

/// Why a target could not be loaded.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TargetError {
    #[error("{file}:{line}: {message}")]
    File { file: String, line: usize, message: String },
    #[error("there is no target `{name}`{}; the targets are {}", nearest(name, known), known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("the FPU of `{name}` varies, so say which: {}", choices.iter().map(Choice::to_string).collect::<Vec<_>>().join("; "))]
    Ambiguous { name: String, choices: Vec<Choice> },
    #[error("`{name}` has {core} core, for which there is no target")]
    Unsupported { name: String, core: String },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
}

fn nearest(name: &str, targets: &[String]) -> String {
    let of_targets = suggestion(name, targets);
    if of_targets.is_empty() { suggestion(name, Parts::builtin().names()) } else { of_targets }
}

/// A clause that offers the known name nearest to `name`, or nothing if none is near.
pub fn suggestion<'a>(
    name: &str,
    known: impl IntoIterator<Item = &'a (impl AsRef<str> + ?Sized + 'a)>,
) -> String {
    let nearest = roneo_types::closest(name, known.into_iter().map(AsRef::as_ref));
    nearest.map(|nearest| format!(" (did you mean `{nearest}`?)")).unwrap_or_default()
}
