//! Orders each straight-line run for few live values.
//!
//! The user's order usually has good locality, so it is kept, with three changes: a load waits for its first
//! use, a value with one user waits for it unless that keeps more values alive, and an output is stored as soon
//! as it is known. Accesses to one buffer never pass its stores.

use super::interleave::Interleaver;
use super::stencils::Stencils;
use super::usage::Usage;
use crate::kernel::{Instruction, Kernel, Value};

const NONE: u32 = u32::MAX;

/// The live instructions, less the ambient ones, in the order in which they will run.
pub(super) fn schedule(kernel: &Kernel, usage: &Usage, stencils: &Stencils) -> Vec<Value> {
    let count = kernel.instructions.len();
    let mut scheduler = Scheduler {
        kernel,
        usage,
        order: Vec::with_capacity(count),
        waiting: vec![Waiting::default(); count],
        prompt_store: vec![NONE; count],
        stack: Vec::new(),
        last_load: vec![NONE; kernel.buffers.len()],
        loads: Vec::new(),
    };
    let mut interleaver = Interleaver::new(kernel, usage, stencils);
    let mut start = 0;
    for end in (0..=count).filter(|&end| end == count || kernel.instructions[end].is_control()) {
        let scheduled = scheduler.order.len();
        scheduler.run(start as u32..end as u32);
        interleaver.interleave(&mut scheduler.order[scheduled..]);
        if end < count {
            scheduler.order.push(Value(end as u32));
        }
        start = end + 1;
    }
    scheduler.order
}

#[derive(Clone, Copy, Default)]
struct Waiting {
    /// The height of the tree of instructions that wait with this one; zero once it is scheduled.
    height: u32,
    /// The registers that the tree keeps alive.
    held: u32,
}

struct Scheduler<'a> {
    kernel: &'a Kernel,
    usage: &'a Usage,
    order: Vec<Value>,
    waiting: Vec<Waiting>,
    /// For each value, the store that directly follows it.
    prompt_store: Vec<u32>,
    stack: Vec<Value>,
    /// Each buffer's loads since its last store, as a list through `loads`.
    last_load: Vec<u32>,
    loads: Vec<(Value, u32)>,
}

impl Scheduler<'_> {
    fn run(&mut self, run: std::ops::Range<u32>) {
        let (kernel, usage) = (self.kernel, self.usage);
        for store in run.clone() {
            let Instruction::Store(place, value) = kernel[Value(store)] else { continue };
            let (buffer, value) = (place.buffer.0 as usize, kernel.underlying(value));
            let is_only_access = usage.loads[buffer] == 0 && usage.stores[buffer] == 1;
            if is_only_access
                && kernel.terms(place).is_empty()
                && run.contains(&value.0)
                && !usage.is_ambient(value)
            {
                self.prompt_store[value.index()] = store;
            }
        }
        for value in run.clone().map(Value) {
            match kernel[value] {
                Instruction::Store(place, stored) => self.store(value, place.buffer.0 as usize, stored),
                _ if usage.users[value.index()] == 0 || usage.is_ambient(value) => {}
                _ if self.prompt_store[value.index()] != NONE => self.emit(value),
                Instruction::Load(place) | Instruction::Broadcast(place) => {
                    self.waiting[value.index()].height = 1;
                    let last = &mut self.last_load[place.buffer.0 as usize];
                    self.loads.push((value, *last));
                    *last = self.loads.len() as u32 - 1;
                }
                Instruction::Clamp(..) => self.emit(value),
                _ => self.compute(value),
            }
        }
        for value in run.map(Value) {
            self.emit_if_waiting(value);
        }
    }

    fn compute(&mut self, value: Value) {
        let mut tree = Waiting { height: 1, held: 0 };
        self.kernel.for_each_operand(self.kernel[value], |operand| {
            let waiting = self.waiting[operand.index()];
            tree.height = tree.height.max(waiting.height + 1);
            // A block of a matrix product shares each vector that it loads, so its users stay together.
            let is_shared = self.kernel.kind(operand).lanes > 1
                && self.usage.users[operand.index()] > 1
                && self.kernel[operand].place().is_some();
            tree.held += match (is_shared, waiting.height > 0) {
                (true, _) => 2,
                (false, true) => waiting.held,
                (false, false) => u32::from(!self.usage.is_ambient(operand)),
            };
        });
        if self.usage.users[value.index()] == 1 && tree.held <= 1 {
            self.waiting[value.index()] = tree;
        } else {
            self.emit(value);
        }
    }

    fn store(&mut self, store: Value, buffer: usize, stored: Value) {
        let stored = self.kernel.underlying(stored);
        if self.prompt_store[stored.index()] == store.0 {
            return;
        }
        self.emit_if_waiting(stored);
        let mut link = std::mem::replace(&mut self.last_load[buffer], NONE);
        while link != NONE {
            let (load, earlier) = self.loads[link as usize];
            self.emit_if_waiting(load);
            link = earlier;
        }
        self.order.push(store);
    }

    fn emit_if_waiting(&mut self, value: Value) {
        if self.waiting[value.index()].height > 0 {
            self.emit(value);
        }
    }

    /// Schedules a value after whatever waits for it, the tallest tree first.
    fn emit(&mut self, mut value: Value) {
        loop {
            let mut tallest = (0, value);
            self.kernel.for_each_operand(self.kernel[value], |operand| {
                let height = self.waiting[operand.index()].height;
                if height > tallest.0 {
                    tallest = (height, operand);
                }
            });
            if tallest.0 > 0 {
                self.stack.push(std::mem::replace(&mut value, tallest.1));
                continue;
            }
            self.waiting[value.index()].height = 0;
            self.order.push(value);
            if self.prompt_store[value.index()] != NONE {
                self.order.push(Value(self.prompt_store[value.index()]));
            }
            let Some(user) = self.stack.pop() else { return };
            value = user;
        }
    }
}
