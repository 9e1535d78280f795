//! What a build made.

use std::fmt;
use std::time::Duration;

use crate::Archive;

/// One target's part of a [`Report`].
#[derive(Debug)]
pub struct Outcome {
    /// The archive, as it is in the cache.
    pub archive: Archive,
    /// How long the compiler and linker ran for it, or `None` if it was up to date.
    pub tool_time: Option<Duration>,
}

/// What a build made. It displays as a table.
#[derive(Debug)]
pub struct Report {
    /// One for each target, sorted by name.
    pub archives: Vec<Outcome>,
    /// How long the whole build took.
    pub elapsed: Duration,
}

impl Report {
    pub(super) fn built(&self) -> Vec<&Archive> {
        self.archives.iter().map(|outcome| &outcome.archive).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:<12} {:>8} {:>8} {:>9}  {:<16}  {:>10}",
            "target", "stencils", "routines", "bytes", "sha256", "compiling"
        )?;
        for Outcome { archive, tool_time } in &self.archives {
            let time = tool_time.map_or("cached".to_owned(), |time| format!("{:.1} s", time.as_secs_f64()));
            let (name, stencils, routines) =
                (&archive.machine().name, archive.stencil_count(), archive.index.routines.len());
            let (bytes, hash) = (archive.bytes().len(), hex::encode(&archive.sha256()[..8]));
            writeln!(f, "{name:<12} {stencils:>8} {routines:>8} {bytes:>9}  {hash}  {time:>10}")?;
        }
        write!(f, "finished in {:.2} s", self.elapsed.as_secs_f64())
    }
}
