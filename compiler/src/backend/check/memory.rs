//! What the checkers of rewritten kernels know of the original's memory.

use super::{Verdict, require};
use crate::backend::Fault;
use crate::kernel::{BufferId, Instruction, Kernel, Storage, Value};

/// How many stores a buffer has had, and how many control instructions have passed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Time {
    stores: u32,
    run: u32,
}

/// When the original accesses its buffers, and how far the rewritten kernel has come.
pub(super) struct History {
    /// For each load and store.
    times: Vec<Time>,
    /// For each buffer: all its stores, and those made so far.
    stores: Vec<(u32, u32)>,
    run: u32,
}

impl History {
    pub fn of(original: &Kernel) -> History {
        let (mut stores, mut run) = (vec![(0, 0); original.buffers.len()], 0);
        let times = original.instructions.iter().map(|instruction| match *instruction {
            Instruction::Apply(..) | Instruction::Constant(_) => Time::default(),
            Instruction::Load(place) | Instruction::Broadcast(place) => {
                Time { stores: stores[place.buffer.index()].0, run }
            }
            Instruction::Store(place, _) => {
                let (count, _) = &mut stores[place.buffer.index()];
                Time { stores: std::mem::replace(count, *count + 1), run }
            }
            other => {
                run += u32::from(other.is_control());
                Time::default()
            }
        });
        History { times: times.collect(), stores, run: 0 }
    }

    /// The time of an access that is made now. A new buffer has no history.
    #[inline]
    pub fn now(&self, buffer: BufferId) -> Time {
        Time { stores: self.stores.get(buffer.index()).map_or(0, |stores| stores.1), run: self.run }
    }

    /// Whether reading a load's place at a time gives what the load does.
    #[inline]
    pub fn reads_alike(&self, original: &Kernel, load: Value, time: Time) -> bool {
        original[load].place().is_some_and(|place| {
            let never_changes = self.stores[place.buffer.index()].0 == 0 && place.strides.0 == 0;
            never_changes || time == self.times[load.index()]
        })
    }

    /// Notes a store of the original's, and says whether it is the one that is due in its buffer and block.
    #[inline]
    pub fn make_store(&mut self, store: Value, buffer: BufferId) -> bool {
        let is_due = self.now(buffer) == self.times[store.index()];
        self.stores[buffer.index()].1 += 1;
        is_due
    }

    pub fn pass_control(&mut self) {
        self.run += 1;
    }

    /// Whether every store has been made.
    pub fn is_complete(&self) -> bool {
        self.stores.iter().all(|&(all, made)| all == made)
    }
}

/// Proves that a rewritten kernel's first buffers are the original's. `is_copy` compares a new loop with an old.
pub(super) fn keeps_buffers(
    original: &Kernel,
    new: &Kernel,
    is_copy: impl Fn(Value, Value) -> bool,
) -> Verdict {
    for (id, old) in original.buffers.iter().enumerate() {
        let is_same = new.buffers.get(id).is_some_and(|new| {
            new.bytes == old.bytes
                && match (&new.storage, &old.storage) {
                    (&Storage::Local(new), &Storage::Local(old)) => is_copy(new, old),
                    (new, old) => new == old,
                }
        });
        require(is_same, Fault::BadBuffer(id as u32))?;
    }
    Ok(())
}
