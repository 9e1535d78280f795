//! Runs, on any target, the variants of a program that Roneo itself runs only in its own process: the kernel of a
//! batch, that of a series, and the one that borrows arrays.

use roneo::kernel::Storage;
use roneo::lower::{Batched, Lowered, Passing, Target, lower, lower_batch};
use roneo::{Batch, Graph, Program, Role};
use roneo_runner::Port;

use crate::harness::{Columns, Runner};

impl Runner {
    fn lowering_target(&self) -> Target<'_> {
        Target {
            machine: self.archive.machine(),
            repertoire: self.archive.repertoire(),
            contract: false,
            optimize: Default::default(),
        }
    }

    /// The outputs of one step. `given` has a port's bytes, which are repeated until it is full, unless it keeps its
    /// initial value. No emulator can borrow our memory, so those arrays move to the end of the frame.
    fn step_variant(
        &mut self,
        variant: &Lowered,
        given: impl Fn(usize, &Port) -> Option<Vec<u8>>,
    ) -> Columns {
        let Lowered { mut kernel, mut layout } = variant.clone();
        roneo::backend::compile(&kernel, &layout.ports, &self.archive)
            .expect("the checker accepts it as it is");
        for (port, buffer) in layout.ports.iter_mut().zip(&mut kernel.buffers).filter(|pair| pair.0.borrowed)
        {
            // A caller's array is aligned only as its elements are.
            port.offset = kernel.fixed_bytes.next_multiple_of(64) + port.alignment();
            buffer.storage = Storage::Fixed(port.offset);
            kernel.fixed_bytes = port.range().end as u32;
        }
        let mut memory = vec![0; kernel.fixed_bytes as usize];
        memory[layout.initial_offset as usize..][..layout.initial.len()].copy_from_slice(&layout.initial);
        for (id, port) in layout.ports.iter().enumerate() {
            let bytes = given(id, port).unwrap_or_default();
            memory[port.range()].iter_mut().zip(bytes.iter().cycle()).for_each(|(to, from)| *to = *from);
        }
        let code = roneo::backend::compile(&kernel, &[], &self.archive).unwrap();
        let memory = self.step(code.into_contents(&self.archive), &memory);
        let outputs = layout.ports.iter().filter(|port| port.role == Role::Output);
        outputs.map(|port| memory[port.range()].to_vec()).collect()
    }

    /// The outputs of a first step that borrows each array of 64 bytes or more, if there is one.
    pub fn step_borrowing(&mut self, graph: &Graph, inputs: &Columns) -> Option<Columns> {
        let variant = lower(graph, self.lowering_target(), Passing::Borrowed(64)).unwrap();
        let borrows = variant.layout.ports.iter().any(|port| port.borrowed);
        borrows.then(|| self.step_variant(&variant, |id, _| inputs.get(id).cloned()))
    }

    /// The outputs of some steps, by code that has the time loop in it.
    pub fn series(&mut self, graph: &Graph, steps: u32, inputs: &Columns) -> Columns {
        let variant = lower(graph, self.lowering_target(), Passing::Series(steps)).unwrap();
        let count = |port: &Port| (port.name == "steps").then(|| steps.to_le_bytes().to_vec());
        self.step_variant(&variant, |id, port| inputs.get(id).cloned().or_else(|| count(port)))
    }

    /// The outputs of a batch with an instance in each lane, whether or not that pays, if the target has such a kernel.
    pub fn batch_in_lanes(
        &mut self,
        program: &Program,
        count: usize,
        inputs: &Columns,
        batch: &Batch,
    ) -> Option<Columns> {
        let image = program.image();
        let given = |id: usize| match &image.ports[id] {
            port if port.role == Role::Param => {
                let param = batch.params.iter().find(|param| param.0 == port.name);
                param.map_or(image.initial_value(port), |param| param.1.to_vec())
            }
            _ => inputs.get(id).cloned().unwrap_or_default(),
        };
        let own = |id: usize| given(id).len() > image.ports[id].bytes();
        let Batched { lowered, lanes, capacity } =
            lower_batch(program.graph()?, self.lowering_target(), &own, u64::MAX).unwrap()?;
        let mut outputs = vec![Vec::new(); program.ports(Role::Output).len()];
        for first in (0..count).step_by(capacity) {
            let rows = capacity.min(count - first);
            let chunk = self.step_variant(&lowered, |id, port| {
                Some(match (port.role, &port.name[..]) {
                    (Role::State, "vectors") => (rows.div_ceil(lanes) as u32).to_le_bytes().to_vec(),
                    (Role::State, _) => batch.steps.to_le_bytes().to_vec(),
                    _ => given(id)[if own(id) { first * image.ports[id].bytes() } else { 0 }..].to_vec(),
                })
            });
            for ((column, chunk), port) in outputs.iter_mut().zip(chunk).zip(program.ports(Role::Output)) {
                column.extend(&chunk[..rows * port.bytes()]);
            }
        }
        Some(outputs)
    }
}
