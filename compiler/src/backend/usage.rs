//! Which values and buffers a kernel uses, and how often.

use crate::kernel::{Instruction, Kernel, Storage, Value};

pub(super) struct Usage {
    /// For each value, the live instructions that read it.
    pub users: Vec<u32>,
    /// The values that can be fetched at any time: constants, and fixed places that nothing writes.
    /// They are not scheduled.
    pub ambient: Vec<bool>,
    /// For each buffer, its live loads and its stores.
    pub loads: Vec<u32>,
    pub stores: Vec<u32>,
}

impl Usage {
    pub fn of(kernel: &Kernel) -> Usage {
        let (values, buffers) = (kernel.instructions.len(), kernel.buffers.len());
        let (mut users, mut loads, mut stores) = (vec![0; values], vec![0; buffers], vec![0; buffers]);
        for (position, &instruction) in kernel.instructions.iter().enumerate().rev() {
            match instruction {
                Instruction::Store(place, _) => stores[place.buffer.0 as usize] += 1,
                _ if users[position] == 0 && !instruction.is_control() => continue,
                Instruction::Load(place) | Instruction::Broadcast(place) => {
                    loads[place.buffer.0 as usize] += 1
                }
                _ => {}
            }
            kernel.for_each_operand(instruction, |operand| users[operand.index()] += 1);
        }
        let ambient = kernel.instructions.iter().map(|&instruction| match instruction {
            Instruction::Constant(_) => true,
            Instruction::Load(place) | Instruction::Broadcast(place) => {
                let buffer = place.buffer.0 as usize;
                let is_placed =
                    matches!(kernel.buffers[buffer].storage, Storage::Fixed(_) | Storage::Constant(_));
                is_placed && stores[buffer] == 0 && kernel.terms(place).is_empty()
            }
            _ => false,
        });
        Usage { ambient: ambient.collect(), users, loads, stores }
    }

    pub fn is_ambient(&self, value: Value) -> bool {
        self.ambient[value.index()]
    }
}
