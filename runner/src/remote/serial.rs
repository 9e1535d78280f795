//! Serial ports, and their modem lines.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serial2::{IntoSettings, SerialPort, Settings};

use super::link::Link;

pub(super) fn open(path: &Path, baud: u32, timeout: Duration) -> io::Result<Link> {
    let mut reader = SerialPort::open(path, |mut settings: Settings| {
        baud.apply_to_settings(&mut settings)?;
        // Closing would drop DTR, and many boards reset when the next host raises it.
        #[cfg(unix)]
        {
            settings.as_termios_mut().c_cflag &= !libc::HUPCL;
        }
        Ok(settings)
    })?;
    // A USB device such as a Pico sends nothing without DTR, which Windows leaves off. RTS follows, since an ESP32
    // is held in reset by that alone, and sent to its boot loader by DTR alone. A pseudo-terminal has neither.
    let _ = reader.set_dtr(true).and_then(|()| reader.set_rts(true));
    let mut writer = reader.try_clone()?;
    writer.set_write_timeout(timeout)?;
    // Short, so that the reading thread soon notices when the device is dropped.
    reader.set_read_timeout(Duration::from_millis(20))?;
    Ok(Link::new(reader, Writer(writer)))
}

/// Flushing a serial port waits, with no time-out, for the last bit to leave. Nothing needs that.
struct Writer(SerialPort);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
