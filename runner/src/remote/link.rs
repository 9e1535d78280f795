//! A byte stream whose reads and writes cannot hang the caller, and the process behind it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{mem, process, thread};

use crate::Error;

/// How long a process gets to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(1);

/// A process whose standard input and output are pipes.
pub(super) struct Process {
    pub child: Child,
    /// An emulator's standard error.
    errors: Option<File>,
}

impl Process {
    pub(super) fn command(command: &mut Command) -> io::Result<Process> {
        Ok(Process { child: command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?, errors: None })
    }

    pub(super) fn emulator(command: &mut Command, errors: File) -> io::Result<Process> {
        let child = Process::command(command.stderr(errors.try_clone()?))?.child;
        Ok(Process { child, errors: Some(errors) })
    }

    /// Waits for it until the deadline, then kills it.
    fn end(mut self, deadline: Instant) -> io::Result<Ending> {
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(500));
        }
        let _ = self.child.kill();
        let (status, mut said) = (self.child.wait()?, Vec::new());
        if let Some(mut file) = self.errors {
            let _ = file.rewind().and_then(|()| file.take(4096).read_to_end(&mut said));
        }
        let text = format!("its process ended with {status}\n{}", String::from_utf8_lossy(&said));
        Ok(Ending { text: text.trim_end().to_owned(), is_success: status.success() })
    }
}

/// Why a stream ended.
struct Ending {
    text: String,
    is_success: bool,
}

/// Pipes have no portable time-out, so a thread blocks on each direction.
pub(super) struct Link {
    outgoing: Option<Sender<Vec<u8>>>,
    incoming: Receiver<Vec<u8>>,
    /// The reading thread ends when it finds itself the only holder.
    open: Option<Arc<()>>,
    process: Option<Process>,
    ending: Option<Ending>,
    /// The process that has the threads. One that was forked from it has only a copy of this.
    owner: u32,
}

impl Link {
    pub(super) fn new(
        mut reader: impl Read + Send + 'static,
        mut writer: impl Write + Send + 'static,
    ) -> Link {
        let (outgoing, to_write) = mpsc::channel::<Vec<u8>>();
        let (was_read, incoming) = mpsc::sync_channel(16);
        let open = Arc::new(());
        let watched = Arc::downgrade(&open);
        thread::spawn(move || {
            // A failed write shows as the end of the stream or as a time-out, and a later one may succeed.
            for bytes in to_write {
                let _ = writer.write_all(&bytes).and_then(|()| writer.flush());
            }
        });
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while watched.strong_count() > 0 {
                match reader.read(&mut buffer).map_err(|error| error.kind()) {
                    Ok(count @ 1..) if was_read.send(buffer[..count].to_vec()).is_ok() => {}
                    Err(ErrorKind::TimedOut | ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                    _ => break,
                }
            }
            // Before the channel closes, so that a serial port is free once its link is dropped.
            drop(reader);
        });
        let owner = process::id();
        Link { outgoing: Some(outgoing), incoming, open: Some(open), process: None, ending: None, owner }
    }

    /// Talks over the standard streams of `process`.
    pub(super) fn to(mut process: Process) -> Link {
        let child = &mut process.child;
        Link::new(child.stdout.take().expect("piped"), child.stdin.take().expect("piped")).with(process)
    }

    /// Ends `process` with the stream.
    pub(super) fn with(mut self, process: Process) -> Link {
        self.process = Some(process);
        self
    }

    pub(super) fn send(&self, bytes: Vec<u8>) -> Result<(), Error> {
        if self.owner != process::id() {
            return Err(Error::Forked);
        }
        if let Some(outgoing) = &self.outgoing {
            let _ = outgoing.send(bytes);
        }
        Ok(())
    }

    /// The next bytes, or `None` at the deadline.
    pub(super) fn receive(&mut self, deadline: Instant) -> Result<Option<Vec<u8>>, Error> {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
        match self.incoming.recv_timeout(left) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::Disconnected(self.close(GRACE).text.clone())),
        }
    }

    pub(super) fn end_input(&mut self) {
        self.outgoing = None;
    }

    /// Whether the process has ended with status 0.
    pub(super) fn has_succeeded(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.is_success)
    }

    /// Ends the stream, reaps the process, and says how it ended.
    fn close(&mut self, grace: Duration) -> &Ending {
        let deadline = Instant::now() + grace;
        self.end_input();
        if self.process.is_none() {
            self.open = None;
        }
        while Instant::now() < deadline
            && self.incoming.recv_timeout(grace / 10) != Err(RecvTimeoutError::Disconnected)
        {}
        self.ending.get_or_insert_with(|| {
            let ended = self.process.take().and_then(|process| process.end(deadline).ok());
            ended.unwrap_or_else(|| Ending { text: "the stream ended".to_owned(), is_success: false })
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.owner != process::id() {
            // The process is the owner's, and a thread that was not forked may have held a channel's lock.
            return mem::forget((self.outgoing.take(), mem::replace(&mut self.incoming, mpsc::channel().1)));
        }
        // An emulator has nothing to save, and may be in the middle of a long step.
        let is_emulator = self.process.as_ref().is_some_and(|process| process.errors.is_some());
        self.close(if is_emulator { Duration::ZERO } else { GRACE });
    }
}
