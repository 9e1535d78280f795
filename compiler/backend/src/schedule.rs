//! Orders each straight-line run for few live values.
//!
//! The user's order usually has good locality, so it is kept, with three changes: a load waits for its first
//! use, a value with one user waits for it unless that keeps more values alive, and a result is stored as soon
//! as it is known. Other accesses to one buffer never pass its stores.

use roneo_ir::kernel::{Kernel, Place, Value};
use roneo_stencil_db::Machine;

use crate::interleave::Interleaver;
use crate::stencils::Stencils;
use crate::usage::{NodeKind, Usage};

const NONE: u32 = u32::MAX;

/// The live instructions, less those that are rematerialised, in the order in which they will run.
pub(crate) fn schedule(kernel: &Kernel, usage: &Usage, stencils: &Stencils) -> Vec<Value> {
    let mut interleaver = Interleaver::new(kernel, usage, stencils);
    order_runs(kernel, usage, stencils.machine, &mut |run| interleaver.interleave(run))
}

/// As [`schedule`], but each chain stays in one piece, and so does each repeat of a pattern.
pub(crate) fn schedule_without_interleaving(kernel: &Kernel, usage: &Usage, machine: &Machine) -> Vec<Value> {
    order_runs(kernel, usage, machine, &mut |_| {})
}

/// `refine` may reorder each run.
fn order_runs(
    kernel: &Kernel,
    usage: &Usage,
    machine: &Machine,
    refine: &mut dyn FnMut(&mut [Value]),
) -> Vec<Value> {
    let count = kernel.instructions.len() as u32;
    let mut scheduler = Scheduler {
        kernel,
        usage,
        order: Vec::with_capacity(count as usize),
        states: vec![State { height: 0, held: 0, eager_store: NONE }; count as usize],
        machine,
        blocks_scalars: machine.costs.prefers_small_code(),
        rows: vec![(NONE, None); kernel.buffers.len()],
        stack: Vec::new(),
        last_load: vec![NONE; kernel.buffers.len()],
        loads: Vec::new(),
    };
    let mut start = 0;
    while start <= count {
        let (scheduled, end) = (scheduler.order.len(), scheduler.find_eager_stores(start));
        scheduler.run(start..end);
        refine(&mut scheduler.order[scheduled..]);
        if end < count {
            scheduler.order.push(Value(end));
        }
        start = end + 1;
    }
    scheduler.order
}

#[derive(Clone, Copy)]
struct State {
    /// The height of the tree of instructions that wait with this one; zero unless it waits.
    height: u32,
    /// The registers that the tree keeps alive.
    held: u32,
    /// The store that directly follows it.
    eager_store: u32,
}

struct Scheduler<'a> {
    kernel: &'a Kernel,
    usage: &'a Usage,
    machine: &'a Machine,
    blocks_scalars: bool,
    /// For each buffer: the run that accessed it last, and where that run's row of stores ends, if it has done nothing else.
    rows: Vec<(u32, Option<Place>)>,
    order: Vec<Value>,
    states: Vec<State>,
    stack: Vec<Value>,
    /// Each buffer's loads since its last store, as a list through `loads`.
    last_load: Vec<u32>,
    loads: Vec<(Value, u32)>,
}

impl Scheduler<'_> {
    /// Looks through the run that starts here, and gives its end. Stores may move up while they are all that the run
    /// has done to their buffer, and follow each other in memory.
    fn find_eager_stores(&mut self, start: u32) -> u32 {
        let (kernel, usage) = (self.kernel, self.usage);
        for (node, position) in usage.nodes()[start as usize..].iter().zip(start..) {
            let place = match node.kind {
                NodeKind::Control => return position,
                NodeKind::Compute | NodeKind::Rematerialisable => continue,
                _ => kernel[Value(position)].place(),
            };
            let Some(place) = place else { continue };
            let (run, row_end) = &mut self.rows[place.buffer.index()];
            let follows = |end: Place| end.strides == place.strides && end.offset <= place.offset;
            let is_in_row = node.kind == NodeKind::Store && (*run != start || row_end.is_some_and(follows));
            let offset =
                place.offset.saturating_add_unsigned(self.machine.bytes(kernel.kind(Value(position))));
            (*run, *row_end) = (start, is_in_row.then_some(Place { offset, ..place }));
            // A store that waits for an index stays where it is.
            if is_in_row
                && let &[value] = node.reads()
                && value.0 >= start
                && !usage.is_rematerialisable(value)
            {
                self.states[value.index()].eager_store = position;
            }
        }
        usage.nodes().len() as u32
    }

    fn run(&mut self, run: std::ops::Range<u32>) {
        let nodes = &self.usage.nodes()[run.start as usize..run.end as usize];
        let (scheduled, mut live) = (self.order.len(), 0);
        for (node, value) in nodes.iter().zip(run.clone().map(Value)) {
            match node.kind {
                NodeKind::Unscheduled | NodeKind::Rematerialisable | NodeKind::Control => continue,
                NodeKind::Compute => self.compute(value),
                NodeKind::Store => self.store(value),
                NodeKind::Load if self.states[value.index()].eager_store == NONE => self.load(value),
                NodeKind::Load | NodeKind::Clamp => self.emit(value),
            }
            live += 1;
        }
        // What still waits has its user in a later block.
        if self.order.len() - scheduled < live {
            run.map(Value).for_each(|value| self.emit_if_waiting(value));
        }
    }

    #[inline]
    fn compute(&mut self, value: Value) {
        let (node, is_vector) = (&self.usage[value], self.kernel.kind(value).lanes > 1);
        let (mut height, mut held) = (0, 0);
        for &operand in node.reads() {
            let (state, read) = (&self.states[operand.index()], &self.usage[operand]);
            height = height.max(state.height);
            // A block of a matrix product shares each value that it loads, so its users stay together.
            let is_blocked = if is_vector {
                self.kernel[operand].place().is_some()
            } else {
                self.blocks_scalars && read.kind == NodeKind::Load
            };
            held += if is_blocked && read.users > 1 {
                2
            } else if state.height > 0 {
                state.held
            } else {
                u32::from(read.kind != NodeKind::Rematerialisable)
            };
        }
        let state = &mut self.states[value.index()];
        if node.users == 1 && held <= 1 && state.eager_store == NONE {
            (state.height, state.held) = (height + 1, held);
        } else if height == 0 {
            self.append(value);
        } else {
            self.emit(value);
        }
    }

    fn load(&mut self, load: Value) {
        let Some(place) = self.kernel[load].place() else { return };
        self.states[load.index()].height = 1;
        let earlier = std::mem::replace(&mut self.last_load[place.buffer.index()], self.loads.len() as u32);
        self.loads.push((load, earlier));
    }

    fn store(&mut self, store: Value) {
        let (stored, place) = (self.usage[store].reads()[0], self.kernel[store].place());
        let Some(place) = place.filter(|_| self.states[stored.index()].eager_store != store.0) else {
            return;
        };
        self.emit_if_waiting(stored);
        let mut link = std::mem::replace(&mut self.last_load[place.buffer.index()], NONE);
        while let Some(&(load, earlier)) = self.loads.get(link as usize) {
            self.emit_if_waiting(load);
            link = earlier;
        }
        self.order.push(store);
    }

    #[inline]
    fn emit_if_waiting(&mut self, value: Value) {
        if self.states[value.index()].height > 0 {
            self.emit(value);
        }
    }

    /// Schedules a value after whatever waits for it, the tallest tree first.
    fn emit(&mut self, mut value: Value) {
        loop {
            let mut tallest = (0, value);
            for &operand in self.usage[value].reads() {
                let height = self.states[operand.index()].height;
                if height > tallest.0 {
                    tallest = (height, operand);
                }
            }
            if tallest.0 > 1 {
                self.stack.push(std::mem::replace(&mut value, tallest.1));
            } else if tallest.0 == 1 {
                self.append(tallest.1);
            } else {
                self.append(value);
                let Some(user) = self.stack.pop() else { return };
                value = user;
            }
        }
    }

    #[inline]
    fn append(&mut self, value: Value) {
        let state = &mut self.states[value.index()];
        state.height = 0;
        self.order.push(value);
        if state.eager_store != NONE {
            self.order.push(Value(state.eager_store));
        }
    }
}
