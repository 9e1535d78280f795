//! When each load is really made, and from that, each scratch buffer's live range.

use std::ops::RangeInclusive;

use roneo_ir::kernel::{Instruction, Kernel, Storage, Value};

use crate::usage::{NodeKind, Usage};

/// When a load reads its buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fetch {
    /// Where it is scheduled.
    Now,
    /// At its one user, perhaps as a memory operand.
    AtUser,
    /// Whenever a register should hold it: its place is fixed and unchanged while it lives.
    OnDemand,
}

pub(crate) struct LiveRanges {
    /// Each value's last position of use in the schedule. Only loads and loops ask, so without them it is empty.
    pub last_uses: Vec<u32>,
    /// For each value that is a scheduled load.
    pub fetches: Vec<Fetch>,
    /// For each scratch buffer that is accessed, the positions in the schedule at which it holds data.
    pub buffers: Vec<Option<RangeInclusive<u32>>>,
}

/// A loop's value, and its first and last positions in the schedule.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    head: Value,
    start: u32,
    end: u32,
}

impl LiveRanges {
    pub fn of(kernel: &Kernel, usage: &Usage, order: &[Value]) -> LiveRanges {
        let mut live_ranges = LiveRanges {
            last_uses: Vec::new(),
            fetches: Vec::new(),
            buffers: vec![None; kernel.buffers.len()],
        };
        let is_event = |&(_, value): &(u32, Value)| {
            matches!(usage[value].kind, NodeKind::Load | NodeKind::Store | NodeKind::Control)
        };
        let events: Vec<(u32, Value)> = (0..).zip(order.iter().copied()).filter(is_event).collect();
        let spans = spans(kernel, &events);
        if !spans.is_empty() || events.iter().any(|event| usage[event.1].kind == NodeKind::Load) {
            live_ranges.last_uses = last_uses(usage, order.iter().copied(), &spans);
            live_ranges.choose_fetches(kernel, usage, &events);
        }
        live_ranges.find_buffer_ranges(kernel, &events, &spans);
        live_ranges
    }

    fn choose_fetches(&mut self, kernel: &Kernel, usage: &Usage, events: &[(u32, Value)]) {
        self.fetches = vec![Fetch::Now; kernel.instructions.len()];
        let (mut next_store, mut run_end) = (vec![u32::MAX; kernel.buffers.len()], u32::MAX);
        for &(position, value) in events.iter().rev() {
            let Some(place) = kernel[value].place() else {
                run_end = position;
                continue;
            };
            let (buffer, last_use) = (place.buffer.index(), self.last_uses[value.index()]);
            let is_borrowed = matches!(kernel.buffers[buffer].storage, Storage::Borrowed(_));
            if usage[value].kind == NodeKind::Store {
                next_store[buffer] = position;
            } else if last_use < next_store[buffer] && !is_borrowed && kernel.terms(place).is_empty() {
                self.fetches[value.index()] = Fetch::OnDemand;
            } else if last_use < next_store[buffer].min(run_end) && usage[value].users == 1 {
                self.fetches[value.index()] = Fetch::AtUser;
            }
        }
    }

    fn find_buffer_ranges(&mut self, kernel: &Kernel, events: &[(u32, Value)], spans: &[Span]) {
        let mut nest = Nest { open: Vec::new(), ahead: spans };
        for &(position, value) in events {
            let (open, Some(place)) = (nest.at(position), kernel[value].place()) else { continue };
            // Contents may pass between the iterations of every loop but those that the buffer is local to.
            let outermost = match kernel.buffers[place.buffer.index()].storage {
                Storage::Scratch => open.first(),
                Storage::Local(head) => open.iter().find(|span| span.head > head),
                _ => continue,
            };
            let (start, mut end) = outermost.map_or((position, position), |span| (span.start, span.end));
            if self.fetches.get(value.index()).is_some_and(|&fetch| fetch != Fetch::Now) {
                end = end.max(self.last_uses[value.index()]);
            }
            let live_range = &mut self.buffers[place.buffer.index()];
            *live_range = Some(
                live_range
                    .as_ref()
                    .map_or(start..=end, |known| start.min(*known.start())..=end.max(*known.end())),
            );
        }
    }
}

/// Each value's last position of use in an order, under any reinterpretation. A use in one of `spans` lasts to that
/// loop's end, unless the value is the loop's own.
pub(crate) fn last_uses(usage: &Usage, order: impl Iterator<Item = Value>, spans: &[Span]) -> Vec<u32> {
    let (mut last_uses, mut nest) = (vec![0; usage.nodes().len()], Nest { open: Vec::new(), ahead: spans });
    for (value, position) in order.zip(0..) {
        let open = if spans.is_empty() { &[] } else { nest.at(position) };
        for &operand in usage[value].reads() {
            let end = open.iter().find(|span| span.head > operand).map_or(position, |span| span.end);
            last_uses[operand.index()] = end.max(last_uses[operand.index()]);
        }
    }
    last_uses
}

/// The loops, in order of their starts.
fn spans(kernel: &Kernel, events: &[(u32, Value)]) -> Vec<Span> {
    let (mut spans, mut unfinished) = (Vec::new(), Vec::new());
    for &(position, value) in events {
        match kernel[value] {
            Instruction::Loop(_) => {
                unfinished.push(spans.len());
                spans.push(Span { head: value, start: position, end: u32::MAX });
            }
            Instruction::EndLoop(_) => {
                unfinished.pop().into_iter().for_each(|open| spans[open].end = position)
            }
            _ => {}
        }
    }
    spans
}

/// Follows the schedule into and out of its loops.
struct Nest<'a> {
    open: Vec<Span>,
    ahead: &'a [Span],
}

impl Nest<'_> {
    /// The loops that are open at a position, outermost first. It must be asked at the start of each.
    #[inline]
    fn at(&mut self, position: u32) -> &[Span] {
        while self.open.pop_if(|span| span.end < position).is_some() {}
        if self.ahead.first().is_some_and(|span| span.start == position) {
            self.open.extend(self.ahead.split_off_first());
        }
        &self.open
    }
}
