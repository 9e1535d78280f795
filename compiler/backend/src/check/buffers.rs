//! Buffers: inside the frame or the constants, and apart from every other that holds data at the same time.

use std::collections::BTreeMap;
use std::ops::Range;

use roneo_ir::kernel::{Instruction, Storage};

use super::memory::StoreOrder;
use super::{Checker, Verdict, require};
use crate::Fault;

/// A time at which a buffer holds data: a step, or all of a loop, by its position in [`Checker::spans`].
#[derive(Clone, Copy)]
enum Time {
    MachineInst(u32),
    Loop(usize),
}

#[derive(Clone, Default)]
pub(super) struct Buffer {
    /// The kernel's stores to it, and how many of them the sequence has made.
    pub order: StoreOrder,
    pub stored: u32,
    /// Its first and last access.
    live_range: Option<(Time, Time)>,
    /// From the lowest to the highest byte that those stores reach.
    pub written: Option<Range<i64>>,
}

impl Checker<'_> {
    #[inline]
    pub(super) fn note_access(&mut self, id: usize) {
        let mut loops = self.blocks.iter().filter_map(|block| Some((block.source, block.span?)));
        // Data may wait for a later iteration of any loop, except those that the buffer is local to.
        let outermost = match self.kernel.buffers[id].storage {
            Storage::Scratch => loops.next(),
            Storage::Local(head) => loops.find(|&(source, _)| source > head),
            _ => None,
        };
        let time = outermost.map_or(Time::MachineInst(self.state.now), |(_, span)| Time::Loop(span));
        let live_range = &mut self.buffers[id].live_range;
        *live_range = Some((live_range.map_or(time, |live_range| live_range.0), time));
    }

    pub(super) fn check_buffers(&self) -> Verdict {
        let allocation = self.allocation;
        let (mut fixed, mut events) = (Vec::with_capacity(self.buffers.len()), Vec::new());
        require(self.kernel.fixed_bytes <= allocation.slots_start, Fault::BadSlot)?;
        require(allocation.slots_start <= allocation.frame_bytes, Fault::BadSlot)?;
        for (id, (buffer, seen)) in self.kernel.buffers.iter().zip(&self.buffers).enumerate() {
            let (bad, start) = (Fault::BadBuffer(id as u32), u64::from(allocation.offsets[id]));
            if seen.stored != seen.order.stores {
                return Err(Fault::StoreOrder(self.first_unmade_store(id)));
            }
            let Some((first, last)) = seen.live_range else { continue };
            self.check_ports_of(buffer, id as u32, seen.stored > 0)?;
            let range = (start, start + u64::from(buffer.bytes));
            match buffer.storage {
                Storage::Constant(ref bytes) => {
                    let placed = allocation.constants.get(range.0 as usize..range.1 as usize).ok_or(bad)?;
                    require(placed.starts_with(&bytes[..bytes.len().min(placed.len())]), bad)?;
                }
                Storage::Fixed(offset) => {
                    require(start == u64::from(offset), bad)?;
                    fixed.push((range, bad));
                }
                Storage::Borrowed(at) => {
                    fixed.push(((at.into(), u64::from(at + self.machine.word_bytes)), bad))
                }
                Storage::Scratch | Storage::Local(_) => {
                    require(
                        start >= self.kernel.fixed_bytes.into() && range.1 <= allocation.slots_start.into(),
                        bad,
                    )?;
                    let span = |time| match time {
                        Time::MachineInst(step) => (step, step),
                        Time::Loop(span) => self.spans[span],
                    };
                    events.extend([(span(first).0, false, range, id), (span(last).1, true, range, id)]);
                }
            }
        }

        fixed.sort_by_key(|entry| entry.0);
        let mut end = 0;
        for (range, bad) in fixed {
            require(range.0 >= end && range.1 <= self.kernel.fixed_bytes.into(), bad)?;
            end = range.1;
        }
        events.sort_unstable();
        let mut living = BTreeMap::new();
        for (_, dies, (start, end), id) in events {
            if dies {
                living.remove(&start);
            } else {
                let is_clear =
                    living.range(..end).next_back().is_none_or(|(_, &other_end)| other_end <= start);
                require(is_clear, Fault::BadBuffer(id as u32))?;
                living.insert(start, end);
            }
        }
        Ok(())
    }

    fn first_unmade_store(&self, id: usize) -> u32 {
        let instructions = self.kernel.instructions.iter().zip(0..);
        let mut stores = instructions.filter(|(instruction, _)| matches!(instruction, Instruction::Store(place, _) if place.buffer.index() == id));
        stores
            .find(|&(_, position)| self.stores_before[position as usize] != u32::MAX)
            .map_or(0, |(_, position)| position)
    }
}
