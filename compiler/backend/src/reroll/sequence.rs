//! The instructions that must keep their order, and when each other value can be had.

use roneo_ir::kernel::{Instruction, Kernel, Value};

use crate::live_ranges::last_uses;
use crate::usage::Usage;

/// The rank of a value that is not in the sequence.
const FLOATING: u32 = u32::MAX;

/// A schedule without its *floating* values: constants, and loads whose memory stays as it is up to their last use.
/// Those are fetched wherever they are needed, so it does not matter which iteration was first to name them.
pub(super) struct Sequence<'a> {
    pub kernel: &'a Kernel,
    pub items: Vec<Value>,
    facts: Vec<Facts>,
    last_uses: Vec<u32>,
}

/// All but the rank are positions in the schedule.
#[derive(Clone, Copy)]
struct Facts {
    /// Its position in `items`.
    rank: u32,
    position: u32,
    /// Where it can first be had.
    earliest: u32,
    /// Where the innermost loop around it starts to end.
    loop_end: u32,
}

impl<'a> Sequence<'a> {
    pub fn of(kernel: &'a Kernel, usage: &Usage, order: &[Value]) -> Self {
        let unscheduled = Facts { rank: FLOATING, position: 0, earliest: 0, loop_end: 0 };
        let mut facts = vec![unscheduled; kernel.instructions.len()];
        let last_uses = last_uses(usage, order.iter().copied(), &[]);
        let (mut next_store, mut run_end) = (vec![u32::MAX; kernel.buffers.len()], u32::MAX);
        let (mut loop_end, mut outer_ends) = (u32::MAX, Vec::new());
        for (&value, position) in order.iter().zip(0..order.len() as u32).rev() {
            let mut rank = 0;
            match kernel[value] {
                Instruction::Load(place) | Instruction::Broadcast(place)
                    if last_uses[value.index()] < next_store[place.buffer.index()].min(run_end) =>
                {
                    rank = FLOATING
                }
                Instruction::Store(place, _) => next_store[place.buffer.index()] = position,
                Instruction::EndLoop(_) => outer_ends.push(std::mem::replace(&mut loop_end, position)),
                Instruction::Next(..) => loop_end = position,
                Instruction::Loop(_) => loop_end = outer_ends.pop().unwrap_or(u32::MAX),
                _ => {}
            }
            run_end = if kernel[value].is_control() { position } else { run_end };
            facts[value.index()] = Facts { rank, position, earliest: position + 1, loop_end };
        }

        let (mut items, mut after_store) = (Vec::with_capacity(order.len()), vec![0; kernel.buffers.len()]);
        for (&value, position) in order.iter().zip(0..) {
            match (kernel[value], facts[value.index()].rank) {
                (Instruction::Load(place) | Instruction::Broadcast(place), FLOATING) => {
                    let terms = kernel.terms(place).iter().map(|term| facts[term.0.index()].earliest);
                    facts[value.index()].earliest = terms.fold(after_store[place.buffer.index()], u32::max);
                    continue;
                }
                (Instruction::Store(place, _), _) => after_store[place.buffer.index()] = position + 1,
                _ => {}
            }
            facts[value.index()].rank = items.len() as u32;
            items.push(value);
        }
        Sequence { kernel, items, facts, last_uses }
    }

    /// An item's position in the schedule.
    #[inline]
    pub fn position(&self, item: Value) -> u32 {
        self.facts[item.index()].position
    }

    /// A value's position in the sequence; none if it floats.
    #[inline]
    pub fn rank(&self, value: Value) -> Option<usize> {
        Some(self.facts[value.index()].rank).filter(|&rank| rank != FLOATING).map(|rank| rank as usize)
    }

    /// The last position in the schedule at which a value's bits are used.
    #[inline]
    pub fn last_use(&self, value: Value) -> u32 {
        self.last_uses[self.kernel.underlying(value).index()]
    }

    /// Whether every loop around a value is still open at a later item. A table of such values lasts that long.
    #[inline]
    pub fn is_in_scope(&self, value: Value, item: Value) -> bool {
        self.facts[value.index()].loop_end > self.position(item)
    }

    /// Whether a value can be had just before the item of this rank.
    #[inline]
    pub fn is_available(&self, value: Value, rank: usize) -> bool {
        self.facts[value.index()].earliest <= self.position(self.items[rank])
    }
}
