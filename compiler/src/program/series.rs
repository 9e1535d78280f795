//! Steps that take their inputs from the caller's bytes and leave their outputs there.

use roneo_runner::{Executable, Image, Role};

use super::columns::{Slots, check_columns, copy, step_on};
use super::{Instance, Program, get_or_try};
use crate::Result;
use crate::lower::{Passing, lower};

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
        let Some(source) = self.source().filter(|_| gains) else { return Ok(None) };
        let series = get_or_try(&source.series, || {
            source.graph.check_room_to_compile()?;
            let lowered = lower(&source.graph, source.target(), Passing::Series(capacity as u32))?;
            source.map_variant(lowered)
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
        let kept = image.ids(Role::Param).chain(image.ids(Role::State));
        kept.for_each(|id| copy(frame.bytes_mut(id), self.frame.bytes(id)));
        // The last step is the instance's own, so that it is left with that step's inputs and outputs.
        for first in (0..steps - 1).step_by(capacity) {
            let count = capacity.min(steps - 1 - first);
            frame.set(image.ports.len(), &[count as u32])?;
            sources.fill(&mut frame, inputs, first, count);
            frame.step();
            results.drain(&frame, outputs, first, count);
        }
        image.ids(Role::State).for_each(|id| copy(self.frame.bytes_mut(id), frame.bytes(id)));
        self.step_row(steps - 1, inputs, outputs)
    }

    /// Runs one step on one row of each column, which it lends to the code where it can.
    fn step_row(&mut self, row: usize, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<()> {
        let ports = &self.program.image().ports;
        let range = |id: usize| row * ports[id].bytes()..(row + 1) * ports[id].bytes();
        let outputs = (inputs.len()..).zip(outputs).map(|(id, column)| (id, &mut column[range(id)]));
        let inputs = inputs.iter().enumerate().map(|(id, column)| (id, &column[range(id)]));
        step_on(&mut self.frame, inputs, outputs)
    }
}
