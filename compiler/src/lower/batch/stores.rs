//! Stores results as soon as they are known. As vectors, many of them would not stay in registers until the end.

use rustc_hash::FxHashSet;

use crate::kernel::{Instruction, Kernel, Value};

/// The kernel with each store to an unread buffer moved up to its value, if it is straight and stores no place twice.
pub(super) fn with_prompt_stores(kernel: Kernel) -> Kernel {
    let (mut is_read, mut places) = (vec![false; kernel.buffers.len()], FxHashSet::default());
    for instruction in &kernel.instructions {
        match *instruction {
            Instruction::Load(place) => is_read[place.buffer.index()] = true,
            Instruction::Store(place, _) if !kernel.terms(place).is_empty() || !places.insert(place) => {
                return kernel;
            }
            Instruction::Clamp(..) => return kernel,
            other if other.is_control() => return kernel,
            _ => {}
        }
    }
    let mut order: Vec<Value> = (0..kernel.instructions.len() as u32).map(Value).collect();
    order.sort_by_key(|&value| match kernel[value] {
        Instruction::Store(place, stored) if !is_read[place.buffer.index()] => stored,
        _ => value,
    });
    let mut moved = order.clone();
    (0..).zip(&order).for_each(|(position, value)| moved[value.index()] = Value(position));
    Kernel {
        instructions: order.iter().map(|&value| kernel[value].map_operands(|x| moved[x.index()])).collect(),
        kinds: order.iter().map(|&value| kernel.kind(value)).collect(),
        origins: order.iter().map(|&value| kernel.origins[value.index()]).collect(),
        ..kernel
    }
}
