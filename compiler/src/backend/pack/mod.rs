//! Vectorises scalar code: independent values that are computed alike share the lanes of one vector.
//!
//! Values whose whole expression trees have one shape form a class. From the stores back, each class is cut
//! into packs in the lane order that its users ask for. Connected packs are kept if they save more than it
//! costs to gather their operands and take their results apart. Each lane computes what its scalar did, so no
//! bit changes, and the checker proves it.

mod choose;
mod classes;
mod emit;
mod gather;
mod ports;
mod profit;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::stencils::Stencils;
use super::usage::Usage;
use crate::kernel::{Instruction, Kernel, Value};

/// A vectorised kernel, with what each of its instructions claims to be.
pub(super) struct Packed {
    pub kernel: Kernel,
    pub claims: Vec<Claim>,
    /// The scalar instructions that [`Claim::Lanes`] refers to.
    pub lanes: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Claim {
    /// This instruction of the scalar kernel.
    Same(Value),
    /// These ops or stores, one to a lane.
    Lanes { start: u32, count: u8 },
    /// It only moves data.
    Movement,
}

const NO_PACK: u32 = u32::MAX;

/// Scalar ops, or stores, that become one instruction.
#[derive(Clone, Copy)]
struct Pack {
    /// Where its members are in [`Packs::lanes`]. Each operand's values follow, in the same order.
    start: u32,
    count: u8,
    /// The lanes of its vector; those past `count` compute nothing of use.
    width: u8,
    arity: u8,
    /// Where its segment starts. Vectors do not pass between segments.
    segment: u32,
    /// The first and last of the packs that are emitted in step with it.
    team: (u32, u32),
}

struct Packs {
    all: Vec<Pack>,
    lanes: Vec<Value>,
    /// For each value, its pack and lane.
    seats: Vec<(u32, u8)>,
}

impl Packs {
    fn members(&self, pack: Pack) -> &[Value] {
        &self.lanes[pack.start as usize..][..pack.count.into()]
    }

    fn operands(&self, pack: Pack) -> impl Iterator<Item = &[Value]> {
        self.lanes[pack.start as usize..].chunks(pack.count.into()).skip(1).take(pack.arity.into())
    }

    /// The pack that has one of `user`'s operands in just these lanes.
    fn producer(&self, values: &[Value], user: Pack) -> Option<usize> {
        let id = self.seats[values[0].index()].0 as usize;
        self.all
            .get(id)
            .filter(|&&pack| {
                (pack.width, pack.segment) == (user.width, user.segment)
                    && self.members(pack).starts_with(values)
            })
            .map(|_| id)
    }
}

/// The kernel with its scalar code packed, if any packing pays.
pub(super) fn pack(kernel: &Kernel, usage: &Usage, stencils: &Stencils) -> Option<Packed> {
    if stencils.machine.vector_bytes == 0 {
        return None;
    }
    let seats = vec![(NO_PACK, 0); kernel.instructions.len()];
    let mut packs = Packs { all: Vec::new(), lanes: Vec::new(), seats };
    let (ports, segments) = (ports::Ports::of(kernel, usage), segments(kernel));
    let mut classes = classes::Classes::new(kernel, usage, stencils);
    for segment in &segments {
        if classes.sort(segment.clone(), &ports) {
            choose::choose(kernel, &classes, &ports, segment.clone(), &mut packs);
        }
    }
    let is_worthwhile = profit::prune(kernel, usage, stencils, &ports, &mut packs);
    is_worthwhile.then(|| emit::emit(kernel, usage, stencils, &ports, packs, &segments))
}

/// The ranges within which instructions may move up: they hold no control, and no load after a store to its buffer.
fn segments(kernel: &Kernel) -> Vec<Range<u32>> {
    let (mut segments, mut start) = (Vec::new(), 0);
    let mut after_store = vec![0; kernel.buffers.len()];
    for (instruction, position) in kernel.instructions.iter().zip(0..) {
        let next = match *instruction {
            Instruction::Store(place, _) => {
                after_store[place.buffer.0 as usize] = position + 1;
                continue;
            }
            Instruction::Load(place) | Instruction::Broadcast(place)
                if after_store[place.buffer.0 as usize] > start =>
            {
                position
            }
            _ if instruction.is_control() => position + 1,
            _ => continue,
        };
        segments.push(start..position);
        start = next;
    }
    segments.push(start..kernel.instructions.len() as u32);
    segments
}
