//! Columns: the bytes of a port's values for many steps or instances, end to end.

use roneo_runner::{Frame, Image, Port, Role};
use roneo_types::DType;
use smallvec::SmallVec;

use crate::{Error, Result};

/// Checks that `bytes` hold `rows` values for a port. Those that will be read must be valid.
pub(super) fn check_rows(port: &Port, rows: usize, bytes: &[u8]) -> Result<()> {
    let (name, expected) = (|| port.name.clone(), port.bytes().saturating_mul(rows));
    if bytes.len() != expected {
        return Err(roneo_runner::Error::WrongSize { name: name(), expected, found: bytes.len() }.into());
    }
    if port.dtype == DType::Bool
        && port.role != Role::Output
        && bytes.iter().fold(0, |all, byte| all | byte) > 1
    {
        return Err(roneo_runner::Error::InvalidBool { name: name() }.into());
    }
    Ok(())
}

/// Checks that as many values are given as the program has ports of a role.
pub(super) fn check_count(image: &Image, role: Role, given: usize) -> Result<&[Port]> {
    let ports = image.ports_of(role);
    if ports.len() == given {
        return Ok(ports);
    }
    let names: Vec<&str> = ports.iter().take(32).map(|port| port.name.as_str()).collect();
    let plural = if ports.len() == 1 { "" } else { "s" };
    Err(Error::Misuse(format!("the program has {} {role}{plural} {names:?}, but got {given}", ports.len())))
}

pub(super) fn check_columns(
    image: &Image,
    rows: usize,
    inputs: &[&[u8]],
    outputs: &[&mut [u8]],
) -> Result<()> {
    let inputs = check_count(image, Role::Input, inputs.len())?.iter().zip(inputs.iter().copied());
    let outputs =
        check_count(image, Role::Output, outputs.len())?.iter().zip(outputs.iter().map(|bytes| &**bytes));
    inputs.chain(outputs).try_for_each(|(port, bytes)| check_rows(port, rows, bytes))
}

/// Copies, without a call for the sizes of scalars.
#[inline(always)]
pub(super) fn copy(to: &mut [u8], from: &[u8]) {
    match from.len() {
        4 => to[..4].copy_from_slice(&from[..4]),
        8 => to[..8].copy_from_slice(&from[..8]),
        32 => to[..32].copy_from_slice(&from[..32]),
        bytes => to[..bytes].copy_from_slice(from),
    }
}

/// Where some ports are in a frame, and the size of one row of each.
pub(super) struct Slots(SmallVec<[(usize, usize); 8]>);

impl Slots {
    /// `placed` are the ports in the frame, and `rows` those that give the size of a row.
    pub fn new<'a>(
        placed: impl IntoIterator<Item = &'a Port>,
        rows: impl IntoIterator<Item = &'a Port>,
    ) -> Slots {
        Slots(
            placed.into_iter().zip(rows).map(|(placed, row)| (placed.offset as usize, row.bytes())).collect(),
        )
    }

    /// Copies `count` rows of each column, from row `first` on, into the frame.
    #[inline(always)]
    pub fn fill(&self, frame: &mut Frame, columns: &[&[u8]], first: usize, count: usize) {
        let memory = frame.memory_mut();
        for (&(offset, bytes), column) in self.0.iter().zip(columns) {
            copy(&mut memory[offset..], &column[first * bytes..][..count * bytes]);
        }
    }

    /// Repeats the last of the frame's `count` rows until there are `rows`.
    pub fn pad(&self, frame: &mut Frame, count: usize, rows: usize) {
        for row in count..rows {
            for &(offset, bytes) in &self.0 {
                let start = offset + row * bytes;
                frame.memory_mut().copy_within(start - bytes..start, start);
            }
        }
    }

    /// The reverse of [`Slots::fill`].
    #[inline(always)]
    pub fn drain(&self, frame: &Frame, columns: &mut [&mut [u8]], first: usize, count: usize) {
        let memory = frame.memory();
        for (&(offset, bytes), column) in self.0.iter().zip(columns) {
            copy(&mut column[first * bytes..], &memory[offset..][..count * bytes]);
        }
    }
}
