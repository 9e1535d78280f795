//! The ways to reach a device.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use super::Device;
use super::link::Link;
use super::session::Session;
use crate::Error;

/// The least speed to expect of a pipe, which may lead to ssh or to an emulated UART.
const PIPE_BYTES_PER_SECOND: u32 = 20_000;

fn unreachable(what: impl AsRef<OsStr>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Unreachable { what: what.as_ref().to_string_lossy().into_owned(), source }
}

impl Device {
    /// The speed of a serial port, unless its caller knows better.
    pub const DEFAULT_BAUD: u32 = 115_200;

    fn open(link: Link, timeout: Duration, bytes_per_second: u32) -> Result<Device, Error> {
        Ok(Device { session: Session::open(link, timeout, bytes_per_second)?, running: None })
    }

    /// Starts a command, such as `ssh pi roneo-runner`, and talks over its standard input and output.
    ///
    /// The time-out starts at 10 s. Dropping the device ends the process and reaps it.
    pub fn spawn(command: &mut Command) -> Result<Device, Error> {
        Device::spawn_within(command, Duration::from_secs(10))
    }

    /// Like [`Device::spawn`], with a time-out that covers the first answer too.
    pub fn spawn_within(command: &mut Command, timeout: Duration) -> Result<Device, Error> {
        let link = Link::spawn(command, None).map_err(unreachable(command.get_program()))?;
        Device::open(link, timeout, PIPE_BYTES_PER_SECOND)
    }

    /// Runs an archive's `runner` under `emulator`, a command that takes the runner's path as its last
    /// argument. With no emulator, the runner itself is started. The time-out starts at 120 s.
    pub fn emulate(emulator: &[impl AsRef<OsStr>], runner: &[u8]) -> Result<Device, Error> {
        let write_runner = || {
            let mut file = tempfile::Builder::new().prefix("roneo-runner-").tempfile()?;
            file.write_all(runner)?;
            #[cfg(unix)]
            file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            Ok(file.into_temp_path())
        };
        let path = write_runner().map_err(unreachable("a temporary file for the runner"))?;
        let words: Vec<&OsStr> = emulator.iter().map(AsRef::as_ref).chain([path.as_os_str()]).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        let link = loop {
            match tempfile::tempfile().and_then(|errors| Link::spawn(&mut command, Some(errors))) {
                // Another thread's child may hold the new file open for a moment, between fork and exec.
                Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => {
                    thread::sleep(Duration::from_millis(1))
                }
                Err(error) if error.kind() == ErrorKind::NotFound && !emulator.is_empty() => {
                    return Err(Error::NoEmulator(words[0].to_string_lossy().into_owned()));
                }
                result => break result.map_err(unreachable(words[0]))?,
            }
        };
        Device::open(link, Duration::from_secs(120), PIPE_BYTES_PER_SECOND)
    }

    /// Opens a serial port: 8 bits, no parity, no flow control. The time-out starts at 3 s.
    pub fn serial(path: impl AsRef<Path>, baud: u32) -> Result<Device, Error> {
        let timeout = Duration::from_secs(3);
        let open = || {
            let mut reader = serial2::SerialPort::open(&path, baud)?;
            let mut writer = reader.try_clone()?;
            writer.set_write_timeout(timeout)?;
            // Short, so that the reading thread soon notices when the device is dropped.
            reader.set_read_timeout(Duration::from_millis(20))?;
            Ok(Link::new(reader, SerialWriter(writer)))
        };
        Device::open(open().map_err(unreachable(path.as_ref()))?, timeout, baud / 11)
    }

    /// Talks over any pair of streams. A thread reads `reader` until it ends, fails, or times out after the
    /// device was dropped.
    pub fn over(
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
        timeout: Duration,
    ) -> Result<Device, Error> {
        Device::open(Link::new(reader, writer), timeout, PIPE_BYTES_PER_SECOND)
    }
}

/// Flushing a serial port waits, with no time-out, for the last bit to leave. Nothing needs that.
struct SerialWriter(serial2::SerialPort);

impl Write for SerialWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
