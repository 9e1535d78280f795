//! Interleaves independent chains, so that a long one does not wait on its own latency.
//!
//! Each instruction gets a time: its turn in the given order, or later if its operands would then be further
//! from ready than the CPU looks ahead. Sorting by time lets the following chains fill the gaps.

use super::stencils::Stencils;
use super::usage::Usage;
use crate::kernel::{Instruction, Kernel, Value};

/// Time counts instruction slots, of which a cycle has about this many.
const SLOTS_PER_CYCLE: u32 = 3;
/// How many slots of waiting an out-of-order CPU hides by itself.
const LOOK_AHEAD: u32 = 96;

/// A taller tree is a chain of its own, which would lose its place among others if it moved with its user.
const TALLEST_FOLLOWER: u32 = 4;

pub(super) struct Interleaver<'a> {
    kernel: &'a Kernel,
    usage: &'a Usage,
    stencils: &'a Stencils<'a>,
    /// The slot of the next instruction. It runs on through the kernel, so that earlier runs' times are past.
    clock: u32,
    timings: Vec<Timing>,
    /// For each buffer, the time of its latest store and of its latest access.
    buffers: Vec<(u32, u32)>,
}

#[derive(Clone, Copy, Default)]
struct Timing {
    time: u32,
    ready: u32,
    /// The time of its first user in the run, or zero.
    needed: u32,
    /// The height of the tree of values that only it uses.
    height: u32,
}

impl<'a> Interleaver<'a> {
    pub fn new(kernel: &'a Kernel, usage: &'a Usage, stencils: &'a Stencils<'a>) -> Self {
        Interleaver { kernel, usage, stencils, clock: 1, timings: Vec::new(), buffers: Vec::new() }
    }

    pub fn interleave(&mut self, run: &mut [Value]) {
        // A CPU without vectors is small and in order: extra live values would cost it more than latency.
        if run.len() < LOOK_AHEAD as usize || self.stencils.machine.vector_bytes == 0 {
            return;
        }
        self.timings.resize(self.kernel.instructions.len(), Timing::default());
        self.buffers.resize(self.kernel.buffers.len(), (0, 0));
        let start = self.clock;
        if self.delay(run) {
            self.follow_users(run, start);
            let mut timed: Vec<_> =
                run.iter().map(|&value| (self.timings[value.index()].time, value)).collect();
            timed.sort_by_key(|entry| entry.0);
            run.iter_mut().zip(timed).for_each(|(slot, entry)| *slot = entry.1);
        }
    }

    /// Gives each instruction its time, and says whether any is late.
    fn delay(&mut self, run: &[Value]) -> bool {
        let (mut latest, mut clamp, mut any_late) = (0, 0, false);
        for &value in run {
            let instruction = self.kernel[value];
            let (mut time, mut start, mut height) = (self.clock, self.clock, 1);
            self.kernel.for_each_operand(instruction, |operand| {
                let (is_private, operand) =
                    (self.usage.users[operand.index()] == 1, self.timings[operand.index()]);
                height = height.max((operand.height + 1) * u32::from(is_private));
                (time, start) = (time.max(operand.time), start.max(operand.ready));
            });
            time = time.max(start.saturating_sub(LOOK_AHEAD));
            let mut cycles = 1;
            match instruction {
                Instruction::Apply(overload, _) => cycles = u32::from(self.stencils.ops[overload.op].latency),
                Instruction::Load(place) | Instruction::Broadcast(place) => {
                    let (stored, accessed) = &mut self.buffers[place.buffer.0 as usize];
                    time = time.max(*stored);
                    *accessed = time.max(*accessed);
                }
                Instruction::Store(place, _) => {
                    let buffer = &mut self.buffers[place.buffer.0 as usize];
                    time = time.max(buffer.1);
                    *buffer = (time, time);
                }
                // A pointer builds on those of earlier clamps.
                Instruction::Clamp(..) => {
                    time = time.max(clamp);
                    clamp = time;
                }
                _ => {}
            }
            let ready = start.max(time).saturating_add(cycles * SLOTS_PER_CYCLE);
            self.timings[value.index()] = Timing { time, ready, needed: 0, height };
            any_late |= time > self.clock;
            latest = latest.max(ready);
            self.clock = self.clock.saturating_add(1);
        }
        self.clock = self.clock.max(latest);
        any_late
    }

    /// Moves loads, and punctual values with one user, along with a user that is late.
    fn follow_users(&mut self, run: &[Value], start: u32) {
        for place in run.iter().filter_map(|&value| self.kernel[value].place()) {
            self.buffers[place.buffer.0 as usize].0 = self.clock;
        }
        for (turn, &value) in run.iter().enumerate().rev() {
            let instruction = self.kernel[value];
            let Timing { mut time, needed, height, .. } = self.timings[value.index()];
            match instruction {
                Instruction::Store(place, _) => self.buffers[place.buffer.0 as usize].0 = time,
                Instruction::Load(place) | Instruction::Broadcast(place) => {
                    time = time.max(needed.min(self.buffers[place.buffer.0 as usize].0));
                }
                Instruction::Clamp(..) => {}
                _ if self.usage.users[value.index()] == 1
                    && height <= TALLEST_FOLLOWER
                    && time == start.saturating_add(turn as u32) =>
                {
                    time = time.max(needed);
                }
                _ => {}
            }
            self.timings[value.index()].time = time;
            self.kernel.for_each_operand(instruction, |operand| {
                let needed = &mut self.timings[operand.index()].needed;
                *needed = if *needed == 0 { time } else { time.min(*needed) };
            });
        }
        for place in run.iter().filter_map(|&value| self.kernel[value].place()) {
            self.buffers[place.buffer.0 as usize] = (0, 0);
        }
    }
}
