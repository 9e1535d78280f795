//! When each load is really made, and from that, how long each scratch buffer lives.

use std::ops::RangeInclusive;

use super::usage::Usage;
use crate::kernel::{Instruction, Kernel, Storage, Value};

/// When a load reads its buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fetch {
    /// Where it is scheduled.
    Now,
    /// At its one user, perhaps as a memory operand.
    AtUser,
    /// Whenever a register should hold it: its place is fixed and unchanged while it lives.
    OnDemand,
}

pub(super) struct Lifetimes {
    /// Each value's last position of use in the schedule.
    pub last_uses: Vec<u32>,
    /// For each value that is a scheduled load.
    pub fetches: Vec<Fetch>,
    /// For each scratch buffer that is accessed, the positions in the schedule at which it holds data.
    pub buffers: Vec<Option<RangeInclusive<u32>>>,
}

/// A loop's value, and its first and last positions in the schedule.
#[derive(Clone, Copy)]
struct Span {
    head: Value,
    start: u32,
    end: u32,
}

impl Lifetimes {
    pub fn of(kernel: &Kernel, usage: &Usage, order: &[Value]) -> Lifetimes {
        let last_uses = last_uses(kernel, order);
        let mut fetches = vec![Fetch::Now; kernel.instructions.len()];
        let mut buffers: Vec<Option<RangeInclusive<u32>>> = vec![None; kernel.buffers.len()];
        let mut next_store = vec![u32::MAX; kernel.buffers.len()];
        let mut run_end = u32::MAX;
        for (position, &value) in order.iter().enumerate().rev() {
            let (position, instruction) = (position as u32, kernel[value]);
            let Some(place) = instruction.place() else {
                if instruction.is_control() {
                    run_end = position;
                }
                continue;
            };
            let (buffer, last_use) = (place.buffer.0 as usize, last_uses[value.index()]);
            let is_borrowed = matches!(kernel.buffers[buffer].storage, Storage::Borrowed(_));
            if matches!(instruction, Instruction::Store(..)) {
                next_store[buffer] = position;
            } else if last_use < next_store[buffer] && !is_borrowed && kernel.terms(place).is_empty() {
                fetches[value.index()] = Fetch::OnDemand;
            } else if last_use < next_store[buffer].min(run_end) && usage.users[value.index()] == 1 {
                fetches[value.index()] = Fetch::AtUser;
            }
        }
        walk(kernel, order, |position, value, open| {
            let Some(place) = kernel[value].place() else { return };
            let buffer = place.buffer.0 as usize;
            // Contents may pass between the iterations of every loop but those that the buffer is local to.
            let outermost = match kernel.buffers[buffer].storage {
                Storage::Scratch => open.first(),
                Storage::Local(head) => open.iter().find(|span| span.head > head),
                _ => return,
            };
            let (mut start, mut end) = outermost.map_or((position, position), |span| (span.start, span.end));
            if fetches[value.index()] != Fetch::Now {
                end = end.max(last_uses[value.index()]);
            }
            if let Some(known) = &buffers[buffer] {
                (start, end) = (start.min(*known.start()), end.max(*known.end()));
            }
            buffers[buffer] = Some(start..=end);
        });
        Lifetimes { last_uses, fetches, buffers }
    }
}

/// Each value's last position of use. A use in a loop lasts to the loop's end, unless the value is the loop's own.
fn last_uses(kernel: &Kernel, order: &[Value]) -> Vec<u32> {
    let mut last_uses = vec![0; kernel.instructions.len()];
    walk(kernel, order, |position, value, open| {
        kernel.for_each_operand(kernel[value], |operand| {
            let end = open.iter().find(|span| span.head > operand).map_or(position, |span| span.end);
            last_uses[operand.index()] = end.max(last_uses[operand.index()]);
        });
    });
    last_uses
}

/// Visits the schedule with the loops that are open at each position, outermost first.
fn walk(kernel: &Kernel, order: &[Value], mut visit: impl FnMut(u32, Value, &[Span])) {
    let (mut spans, mut unfinished) = (Vec::new(), Vec::new());
    for (position, &value) in order.iter().enumerate() {
        match kernel[value] {
            Instruction::Loop(_) => {
                unfinished.push(spans.len());
                spans.push(Span { head: value, start: position as u32, end: u32::MAX });
            }
            Instruction::EndLoop(_) => {
                unfinished.pop().into_iter().for_each(|i| spans[i].end = position as u32)
            }
            _ => {}
        }
    }
    let (mut spans, mut open) = (spans.into_iter(), Vec::new());
    for (position, &value) in order.iter().enumerate() {
        if matches!(kernel[value], Instruction::Loop(_)) {
            open.extend(spans.next());
        }
        visit(position as u32, value, &open);
        if matches!(kernel[value], Instruction::EndLoop(_)) {
            open.pop();
        }
    }
}
