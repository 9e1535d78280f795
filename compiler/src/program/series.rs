//! Steps that take their inputs from the caller's bytes and leave their outputs there.

use roneo_runner::{Borrow, Executable, Frame, Image, Port, Role};
use roneo_types::DType;
use smallvec::SmallVec;

use super::compile::{assemble, target};
use super::{Instance, Program, get_or_try};
use crate::lower::{Passing, lower};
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

/// The slots of the inputs and of the outputs of `placed`, a variant of `image`.
fn slots(placed: &Image, image: &Image) -> [Slots; 2] {
    [Role::Input, Role::Output].map(|role| Slots::new(placed.ports_of(role), image.ports_of(role)))
}

impl Program {
    /// Code with the time loop in it, and how many steps it takes at once, where the cost of a call would show.
    fn series(&self, steps: usize) -> Result<Option<(&Executable, usize)>> {
        const FEWEST_STEPS: usize = 256;
        const MOST_CODE_BYTES: u32 = 8 << 10;
        const CHUNK_BYTES: usize = 16 << 10;
        let image = self.image();
        let capacity = (CHUNK_BYTES / image.span(Role::Input, Role::Output).len().max(1)).min(FEWEST_STEPS);
        let gains = steps >= FEWEST_STEPS && capacity >= 16 && image.code_bytes <= MOST_CODE_BYTES;
        let Some(source) = self.0.source.as_ref().filter(|_| gains) else { return Ok(None) };
        let series = get_or_try(&source.series, || {
            let target = target(&source.archive, source.math);
            let lowered = lower(&source.graph, target, Passing::Series(capacity as u32))?;
            Ok(Executable::load(&assemble(lowered, &source.archive, Vec::new())?.0)?)
        })?;
        Ok(Some((series, capacity)))
    }
}

impl Instance {
    /// Runs one step on these inputs, in order, and writes each output. All are row-major bytes.
    ///
    /// An instance of [`Program::borrowing`](super::Program::borrowing) does not copy large arrays.
    pub fn step_into(&mut self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<()> {
        check_columns(self.program.image(), 1, inputs, outputs)?;
        self.has_run = true;
        self.step_row(0, inputs, outputs)
    }

    /// Runs `steps` steps from the current state. Each input and output holds its values at all steps, end to end.
    pub fn simulate_into(&mut self, steps: usize, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<()> {
        let image = self.program.image();
        check_columns(image, steps, inputs, outputs)?;
        self.has_run |= steps > 0;
        if image.ports.iter().any(|port| port.borrowed) {
            return (0..steps).try_for_each(|step| self.step_row(step, inputs, outputs));
        }
        let Some((series, capacity)) = self.program.series(steps)? else {
            let [sources, results] = slots(image, image);
            for step in 0..steps {
                sources.fill(&mut self.frame, inputs, step, 1);
                self.frame.step();
                results.drain(&self.frame, outputs, step, 1);
            }
            return Ok(());
        };
        let (mut frame, [sources, results]) = (series.frame()?, slots(series.image(), image));
        let kept = image.ids(Role::Param).start..image.ports.len();
        kept.clone().for_each(|id| copy(frame.bytes_mut(id), self.frame.bytes(id)));
        // The last step is the instance's own, so that it is left with that step's inputs and outputs.
        for first in (0..steps - 1).step_by(capacity) {
            let count = capacity.min(steps - 1 - first);
            frame.set(image.ports.len(), &[count as u32])?;
            sources.fill(&mut frame, inputs, first, count);
            frame.step();
            results.drain(&frame, outputs, first, count);
        }
        kept.for_each(|id| copy(self.frame.bytes_mut(id), frame.bytes(id)));
        self.step_row(steps - 1, inputs, outputs)
    }

    /// Runs one step on one row of each column, which it lends to the code where it can.
    fn step_row(&mut self, row: usize, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<()> {
        let ports = &self.program.image().ports;
        let lends = |id: usize, bytes: &[u8]| {
            ports[id].borrowed && bytes.as_ptr().addr().is_multiple_of(ports[id].alignment() as usize)
        };
        let range = |id: usize| row * ports[id].bytes()..(row + 1) * ports[id].bytes();
        let mut loans = SmallVec::<[Borrow; 8]>::new();
        let mut copied = SmallVec::<[(usize, &mut [u8]); 8]>::new();
        for (id, column) in inputs.iter().enumerate() {
            match &column[range(id)] {
                bytes if lends(id, bytes) => loans.push(Borrow::Input(id, bytes)),
                bytes => copy(self.frame.bytes_mut(id), bytes),
            }
        }
        for (id, column) in (inputs.len()..).zip(outputs) {
            match &mut column[range(id)] {
                bytes if lends(id, bytes) => loans.push(Borrow::Output(id, bytes)),
                bytes => copied.push((id, bytes)),
            }
        }
        self.frame.step_with(&mut loans)?;
        for (id, bytes) in copied {
            copy(bytes, self.frame.bytes(id));
        }
        Ok(())
    }
}
