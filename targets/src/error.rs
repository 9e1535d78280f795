//! Mistakes in target files and target names.

use std::path::PathBuf;

/// Why a target could not be loaded.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TargetError {
    #[error("{file}:{line}: {message}")]
    File { file: String, line: usize, message: String },
    #[error("there is no target `{name}`{}; the targets are {}", suggestion(name, known), known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
}

/// A clause that offers the known name nearest to `name`, or nothing if none is near.
pub fn suggestion(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let name = name.to_lowercase();
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&name, known.as_ref()), known));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.75 => format!(" (did you mean `{}`?)", nearest.as_ref()),
        _ => String::new(),
    }
}
