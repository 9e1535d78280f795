//! Drops what no port depends on, even round a loop or through scratch memory.

use super::{Instruction, Kernel, Storage, Value};

impl Kernel {
    /// Drops dead values and carries, and stores to scratch memory that nothing reads.
    pub fn prune(&mut self) {
        let live = self.live_instructions();
        let mut kept = 0;
        let mut renumbered = Vec::with_capacity(live.len());
        for &live in &live {
            renumbered.push(Value(kept));
            kept += u32::from(live);
        }
        let new = |value: Value| renumbered[value.index()];
        for old in (0..live.len()).filter(|&old| live[old]) {
            let position = renumbered[old].index();
            self.instructions[position] = self.instructions[old].map_operands(new);
            self.kinds[position] = self.kinds[old];
            self.origins[position] = self.origins[old];
        }
        self.instructions.truncate(kept as usize);
        self.kinds.truncate(kept as usize);
        self.origins.truncate(kept as usize);
        self.strides
            .iter_mut()
            .filter(|terms| terms.iter().any(|term| !live[term.0.index()]))
            .for_each(|terms| terms.clear());
        self.renumber_data(self.buffers.len(), new);
    }

    fn live_instructions(&self) -> Vec<bool> {
        // A `Next` waits for its carry to be needed, and a store to scratch memory for a load from it.
        let mut next_of = vec![None; self.instructions.len()];
        let mut stores_to = vec![Vec::new(); self.buffers.len()];
        let mut needed = Vec::new();
        for (value, &instruction) in (0..).map(Value).zip(&self.instructions) {
            match instruction {
                Instruction::Next(carry, _) => next_of[carry.index()] = Some(value),
                Instruction::Store(place, _) => match self.buffers[place.buffer.0 as usize].storage {
                    Storage::Scratch | Storage::Local(_) => stores_to[place.buffer.0 as usize].push(value),
                    _ => needed.push(value),
                },
                Instruction::Loop(_) | Instruction::EndLoop(_) | Instruction::If(_) | Instruction::EndIf => {
                    needed.push(value)
                }
                _ => {}
            }
        }
        let mut live = vec![false; self.instructions.len()];
        while let Some(value) = needed.pop() {
            if std::mem::replace(&mut live[value.index()], true) {
                continue;
            }
            match self[value] {
                Instruction::Load(place) | Instruction::Broadcast(place) => {
                    needed.append(&mut stores_to[place.buffer.0 as usize])
                }
                Instruction::Carry(_) => needed.extend(next_of[value.index()]),
                _ => {}
            }
            self.for_each_operand(self[value], |operand| needed.push(operand));
        }
        live
    }
}
