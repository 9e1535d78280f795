//! What the runner relies on: a step writes no input or parameter, and keeps to the memory that it is lent.

use roneo_ir::kernel::{Buffer, Storage};
use roneo_runner::{Port, Role};

use super::{Checker, Verdict, require};
use crate::Fault;

impl<'a> Checker<'a> {
    /// The borrowed port whose address is at this offset in the frame.
    pub(super) fn borrowed_port(&self, offset: i64) -> Option<&'a Port> {
        let rest = &self.ports[self.ports.partition_point(|port| i64::from(port.offset) < offset)..];
        rest.iter().take_while(|port| i64::from(port.offset) == offset).find(|port| port.borrowed)
    }

    /// Where a port's elements, or their address, end in the frame.
    fn end_of(&self, port: &Port) -> u64 {
        let bytes = if port.borrowed { self.machine.word_bytes.into() } else { port.bytes() as u64 };
        bytes.saturating_add(port.offset.into())
    }

    /// Proves that the ports are in order, and end before scratch memory starts.
    pub(super) fn check_port_order(&self) -> Verdict {
        let mut end = 0;
        for (port, id) in self.ports.iter().zip(0..) {
            let start = std::mem::replace(&mut end, self.end_of(port));
            require(
                start <= port.offset.into() && end <= self.kernel.fixed_bytes.into(),
                Fault::BadPort(id),
            )?;
        }
        Ok(())
    }

    /// Proves that a buffer which is accessed suits the ports that it stands for.
    pub(super) fn check_ports_of(&self, buffer: &Buffer, id: u32, is_stored: bool) -> Verdict {
        match buffer.storage {
            Storage::Borrowed(offset) => {
                let port =
                    self.borrowed_port(offset.into()).filter(|port| buffer.bytes as usize <= port.bytes());
                let role = port.ok_or(Fault::BadBuffer(id))?.role;
                require(!is_stored || role == Role::Output, Fault::ReadOnly(id))
            }
            Storage::Fixed(start) if is_stored => {
                let end = u64::from(start) + u64::from(buffer.bytes);
                let rest =
                    &self.ports[self.ports.partition_point(|port| self.end_of(port) <= start.into())..];
                let is_writable = |port: &Port| {
                    !port.borrowed && (matches!(port.role, Role::Output | Role::State) || port.bytes() == 0)
                };
                require(
                    rest.iter().take_while(|port| u64::from(port.offset) < end).all(is_writable),
                    Fault::ReadOnly(id),
                )
            }
            _ => Ok(()),
        }
    }
}
