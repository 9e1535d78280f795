//! A byte stream whose reads and writes cannot hang the caller, and the process behind it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::Error;

/// How long a process gets to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(1);

/// Pipes have no portable time-out, so a thread blocks on each direction.
pub(super) struct Link {
    outgoing: Option<Sender<Vec<u8>>>,
    incoming: Receiver<Vec<u8>>,
    /// The reading thread ends when it finds itself the only holder.
    open: Option<Arc<()>>,
    child: Option<Child>,
    /// The process's standard error, if it was captured.
    errors: Option<File>,
    /// Why the stream ended.
    ending: Option<String>,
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
        Link { outgoing: Some(outgoing), incoming, open: Some(open), child: None, errors: None, ending: None }
    }

    pub(super) fn spawn(command: &mut Command, errors: Option<File>) -> io::Result<Link> {
        if let Some(file) = &errors {
            command.stderr(file.try_clone()?);
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut link = Link::new(child.stdout.take().expect("piped"), child.stdin.take().expect("piped"));
        (link.child, link.errors) = (Some(child), errors);
        Ok(link)
    }

    pub(super) fn send(&self, bytes: Vec<u8>) {
        if let Some(outgoing) = &self.outgoing {
            let _ = outgoing.send(bytes);
        }
    }

    /// The next bytes, or `None` at the deadline.
    pub(super) fn receive(&mut self, deadline: Instant) -> Result<Option<Vec<u8>>, Error> {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
        match self.incoming.recv_timeout(left) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::Disconnected(self.close())),
        }
    }

    /// Ends the stream, reaps the process, and says how it ended.
    fn close(&mut self) -> String {
        if let Some(ending) = &self.ending {
            return ending.clone();
        }
        let deadline = Instant::now() + GRACE;
        self.outgoing = None;
        if self.child.is_none() {
            self.open = None;
        }
        while Instant::now() < deadline
            && self.incoming.recv_timeout(GRACE / 10) != Err(RecvTimeoutError::Disconnected)
        {}
        let mut ending = "the stream ended".to_owned();
        if let Some(mut child) = self.child.take() {
            while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
                thread::sleep(Duration::from_micros(500));
            }
            let _ = child.kill();
            ending = child.wait().map_or(ending, |status| format!("its process ended with {status}"));
        }
        if let Some(file) = &mut self.errors {
            let mut said = Vec::new();
            let _ = file.rewind().and_then(|()| file.take(4096).read_to_end(&mut said));
            ending = format!("{ending}\n{}", String::from_utf8_lossy(&said)).trim_end().to_owned();
        }
        self.ending.insert(ending).clone()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}
