//! Starts a program for another CPU.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::bochs;
use super::connect::unreachable;
use super::link::{Link, Process};
use crate::Error;

/// A way to run a static Linux program, or firmware for an emulated board.
#[derive(Clone, Copy, Debug)]
pub struct Emulator<'a> {
    /// The emulator and its arguments, to which the program's path is added. With none, the program itself is
    /// started. Bochs's arguments are lines of its configuration.
    pub command: &'a [String],
    /// For Bochs, the build of [`device::PC`](crate::device::PC) that it starts from.
    pub rom: &'a [u8],
}

impl Emulator<'_> {
    /// Whether the emulator of this command starts from a ROM.
    pub fn needs_rom(command: &[String]) -> bool {
        let name = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
        name.is_some_and(|name| name.starts_with("bochs"))
    }

    /// Runs `program` to its end with no input, and gives its standard output. Any status but 0 is an error.
    pub fn output(&self, program: &[u8], timeout: Duration) -> Result<Vec<u8>, Error> {
        let (_files, mut link) = self.start(program)?;
        let (deadline, mut output) = (Instant::now() + timeout, Vec::new());
        link.end_input();
        loop {
            match link.receive(deadline) {
                Ok(bytes) => output.extend(bytes.ok_or(Error::Timeout(timeout))?),
                Err(_) if link.has_succeeded() => return Ok(output),
                Err(error) => return Err(error),
            }
        }
    }

    /// The folder is needed only until the program first answers.
    pub(super) fn start(&self, program: &[u8]) -> Result<(TempDir, Link), Error> {
        let files = || unreachable("the emulator's temporary files");
        let folder = tempfile::Builder::new().prefix("roneo-runner-").tempdir().map_err(files())?;
        let errors = tempfile::tempfile().map_err(files())?;
        let link = if Emulator::needs_rom(self.command) {
            let mut command = Command::new(&self.command[0]);
            let disk = bochs::prepare(&mut command, folder.path(), self.rom, program).map_err(files())?;
            let mut process = self.spawn(command.args(&self.command[1..]), &errors)?;
            let (reader, writer) = bochs::serve(&mut process.child, disk, errors).map_err(files())?;
            Link::new(reader, writer).with(process)
        } else {
            let path = folder.path().join("runner");
            write_executable(&path, program).map_err(files())?;
            let words: Vec<&OsStr> = self.command.iter().map(OsStr::new).chain([path.as_os_str()]).collect();
            Link::to(self.spawn(Command::new(words[0]).args(&words[1..]), &errors)?)
        };
        Ok((folder, link))
    }

    fn spawn(&self, command: &mut Command, errors: &std::fs::File) -> Result<Process, Error> {
        loop {
            match errors.try_clone().and_then(|errors| Process::emulator(command, errors)) {
                // Another thread's child may hold the new file open for a moment, between fork and exec.
                Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => {
                    thread::sleep(Duration::from_millis(1))
                }
                Err(error) if error.kind() == ErrorKind::NotFound && !self.command.is_empty() => {
                    return Err(Error::NoEmulator(self.command[0].clone()));
                }
                result => return result.map_err(unreachable(command.get_program())),
            }
        }
    }
}

fn write_executable(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o700);
    options.write(true).create_new(true).open(path)?.write_all(bytes)
}
