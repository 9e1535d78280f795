//! The instructions that must keep their order, and when each other value can be had.

use crate::backend::usage::Usage;
use crate::kernel::{Instruction, Kernel, Value};

/// The rank of a value that is not in the sequence.
const FLOATING: u32 = u32::MAX;

/// A kernel without its *floating* values: constants, and loads whose memory stays as it is up to their last use.
/// Those are fetched wherever they are needed, so it does not matter which iteration was first to name them.
pub(super) struct Sequence<'a> {
    pub kernel: &'a Kernel,
    pub items: Vec<Value>,
    facts: Vec<Facts>,
}

#[derive(Clone, Copy)]
struct Facts {
    /// Its position in `items`.
    rank: u32,
    last_user: Value,
    /// The first position in the kernel at which it can be had.
    earliest: u32,
    /// The position at which the innermost loop around it starts to end.
    loop_end: u32,
}

impl<'a> Sequence<'a> {
    pub fn of(kernel: &'a Kernel) -> Self {
        let mut facts =
            vec![Facts { rank: 0, last_user: Value(0), earliest: 0, loop_end: 0 }; kernel.instructions.len()];
        let usage = Usage::of(kernel);
        let (mut next_store, mut run_end) = (vec![u32::MAX; kernel.buffers.len()], u32::MAX);
        let (mut loop_end, mut outer_ends) = (u32::MAX, Vec::new());
        for (position, &instruction) in kernel.instructions.iter().enumerate().rev() {
            let value = Value(position as u32);
            let last_user = facts[position].last_user.0;
            match instruction {
                _ if usage.is_ambient(value) => facts[position].rank = FLOATING,
                Instruction::Load(place) | Instruction::Broadcast(place)
                    if last_user < next_store[place.buffer.index()].min(run_end) =>
                {
                    facts[position].rank = FLOATING
                }
                Instruction::Store(place, _) => next_store[place.buffer.index()] = value.0,
                _ if instruction.is_control() => {
                    run_end = value.0;
                    match instruction {
                        Instruction::EndLoop(_) => outer_ends.push(std::mem::replace(&mut loop_end, value.0)),
                        Instruction::Next(..) => loop_end = value.0,
                        Instruction::Loop(_) => loop_end = outer_ends.pop().unwrap_or(u32::MAX),
                        _ => {}
                    }
                }
                _ => {}
            }
            facts[position].loop_end = loop_end;
            for operand in instruction.operands() {
                facts[operand.index()].last_user = value.max(facts[operand.index()].last_user);
            }
        }

        let (mut items, mut after_store) = (Vec::new(), vec![0; kernel.buffers.len()]);
        for ((facts, &instruction), position) in facts.iter_mut().zip(&kernel.instructions).zip(0..) {
            if facts.rank != FLOATING {
                (facts.rank, facts.earliest) = (items.len() as u32, position + 1);
                items.push(Value(position));
            }
            match instruction {
                Instruction::Store(place, _) => after_store[place.buffer.index()] = position + 1,
                Instruction::Load(place) | Instruction::Broadcast(place) if facts.rank == FLOATING => {
                    let after_terms = kernel.terms(place).last().map_or(0, |term| term.0.0 + 1);
                    facts.earliest = after_store[place.buffer.index()].max(after_terms);
                }
                _ => {}
            }
        }
        Sequence { kernel, items, facts }
    }

    /// A value's position in the sequence; none if it floats.
    #[inline]
    pub fn rank(&self, value: Value) -> Option<usize> {
        Some(self.facts[value.index()].rank).filter(|&rank| rank != FLOATING).map(|rank| rank as usize)
    }

    #[inline]
    pub fn last_user(&self, value: Value) -> Value {
        self.facts[value.index()].last_user
    }

    /// Whether every loop around a value is still open at a later item. A table of such values lasts that long.
    #[inline]
    pub fn is_in_scope(&self, value: Value, item: Value) -> bool {
        self.facts[value.index()].loop_end > item.0
    }

    /// Whether a value can be had just before the item of this rank.
    #[inline]
    pub fn is_available(&self, value: Value, rank: usize) -> bool {
        self.facts[value.index()].earliest <= self.items[rank].0
    }
}
