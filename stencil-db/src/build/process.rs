//! Runs a tool to its end, or to a time limit.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use wait_timeout::ChildExt;

use super::BuildError;
use crate::Error;
use crate::error::IoContext;

/// More of a tool's output than this helps nobody.
const MAX_OUTPUT_BYTES: u64 = 16_000;
const MAX_LINE_CHARS: usize = 400;

/// Runs `command` for `subject`, and gives what it printed. Its output is kept in `folder` meanwhile.
pub(super) fn run(
    command: &mut Command,
    folder: &Path,
    subject: &str,
    limit: Duration,
) -> Result<String, Error> {
    let path = Path::new(command.get_program()).to_owned();
    let program = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    // A file, unlike a pipe, cannot fill up and stall the tool while we wait for it.
    let mut log = tempfile::tempfile_in(folder).doing("write to", folder)?;
    let share = || log.try_clone().doing("write to", folder);
    let mut child =
        command.stdin(Stdio::null()).stdout(share()?).stderr(share()?).spawn().doing("run", &path)?;
    let Some(status) = child.wait_timeout(limit).doing("wait for", &path)? else {
        child.kill().and_then(|()| child.wait()).doing("stop", &path)?;
        return Err(BuildError::Timeout { subject: subject.to_owned(), program, limit }.into());
    };
    let mut output = Vec::new();
    log.rewind()
        .and_then(|()| log.take(MAX_OUTPUT_BYTES).read_to_end(&mut output))
        .doing("read in", folder)?;
    let shorten = |line: &str| line.chars().take(MAX_LINE_CHARS).collect::<String>();
    let output =
        String::from_utf8_lossy(&output).trim_end().lines().map(shorten).collect::<Vec<_>>().join("\n");
    if status.success() {
        return Ok(output);
    }
    Err(BuildError::Tool {
        subject: subject.to_owned(),
        program,
        outcome: format!("failed ({status})"),
        output,
    }
    .into())
}

/// Where `PATH` has the first of these programs that it has.
pub(super) fn find_program(names: &[impl AsRef<Path>]) -> Option<std::path::PathBuf> {
    names.iter().find_map(|name| which::which(name.as_ref()).ok())
}
