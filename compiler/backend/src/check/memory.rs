//! The order that accesses to memory must keep.

use roneo_ir::kernel::{BufferId, Instruction, Kernel, Place, Storage, StridesId, Value};
use roneo_stencil_db::Machine;

use super::{Verdict, require};
use crate::Fault;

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

/// Counts the stores to one buffer. A *row* of stores follow each other in memory with no load between, so they may
/// be made in any order.
#[derive(Clone, Copy, Default)]
pub(super) struct StoreOrder {
    pub stores: u32,
    /// How many stores precede the latest row, the terms of its places, and where it ends.
    row: Option<(u32, StridesId, i64)>,
}

impl StoreOrder {
    /// Takes the buffer's next access, with its size if it is a store. Gives how many stores must precede it.
    #[inline]
    pub fn take(&mut self, place: Place, stored_bytes: Option<u32>) -> u32 {
        let (row, start) = (self.row.take(), i64::from(place.offset));
        let Some(bytes) = stored_bytes else { return self.stores };
        let continued = row.filter(|&(_, strides, end)| strides == place.strides && end <= start);
        let before = continued.map_or(self.stores, |(before, ..)| before);
        self.row = Some((before, place.strides, start + i64::from(bytes)));
        self.stores += 1;
        before
    }
}

impl History {
    pub fn of(original: &Kernel, machine: &Machine) -> History {
        let (mut orders, mut run) = (vec![StoreOrder::default(); original.buffers.len()], 0);
        let times =
            original.instructions.iter().zip(&original.kinds).map(
                |(instruction, &kind)| match *instruction {
                    Instruction::Apply(..) | Instruction::Constant(_) => Time::default(),
                    Instruction::Load(place) | Instruction::Broadcast(place) => {
                        Time { stores: orders[place.buffer.index()].take(place, None), run }
                    }
                    Instruction::Store(place, _) => Time {
                        stores: orders[place.buffer.index()].take(place, Some(machine.bytes(kind))),
                        run,
                    },
                    other => {
                        run += u32::from(other.is_control());
                        Time::default()
                    }
                },
            );
        History {
            times: times.collect(),
            stores: orders.iter().map(|order| (order.stores, 0)).collect(),
            run: 0,
        }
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

    /// Notes a store of the original's, and says whether it is due in its buffer and block, and not yet made.
    #[inline]
    pub fn make_store(&mut self, store: Value, buffer: BufferId) -> bool {
        let (now, time) = (self.now(buffer), &mut self.times[store.index()]);
        let is_due = now.run == time.run && now.stores >= std::mem::replace(&mut time.stores, u32::MAX);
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
            (new.bytes, new.is_masked) == (old.bytes, old.is_masked)
                && match (&new.storage, &old.storage) {
                    (&Storage::Local(new), &Storage::Local(old)) => is_copy(new, old),
                    (new, old) => new == old,
                }
        });
        require(is_same, Fault::BadBuffer(id as u32))?;
    }
    Ok(())
}
