//! The fixed memory that vectors may read or write across neighbouring scalars.

use crate::backend::usage::Usage;
use crate::kernel::{Instruction, Kernel, Place, Storage, Value};

/// Adjacent fixed buffers that are only read, or only written, and only at constant places.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub start: u32,
    pub end: u32,
    pub is_written: bool,
}

pub(super) struct Ports {
    pub regions: Vec<Region>,
    /// For each buffer that is in a region: that region, and the buffer's offset in the frame.
    of_buffer: Vec<Option<(u32, u32)>>,
}

impl Ports {
    pub fn of(kernel: &Kernel, usage: &Usage) -> Ports {
        let mut is_plain = vec![true; kernel.buffers.len()];
        // Stores may be reordered only if they do not overlap, which rising offsets show.
        let mut written_to = vec![0; kernel.buffers.len()];
        for (instruction, kind) in kernel.instructions.iter().zip(&kernel.kinds) {
            let Some(place) = instruction.place() else { continue };
            let buffer = place.buffer.0 as usize;
            is_plain[buffer] &= kernel.terms(place).is_empty();
            if matches!(instruction, Instruction::Store(..)) {
                is_plain[buffer] &=
                    usage.loads[buffer] == 0 && kind.lanes == 1 && place.offset >= written_to[buffer];
                written_to[buffer] = place.offset.saturating_add_unsigned(kind.dtype.bytes());
            }
        }
        let fixed = kernel.buffers.iter().enumerate().filter_map(|(id, buffer)| match buffer.storage {
            Storage::Fixed(offset) => Some((offset, id, is_plain[id])),
            Storage::Borrowed(offset) => Some((offset, id, false)),
            _ => None,
        });
        let mut fixed: Vec<_> = fixed.collect();
        fixed.sort();

        let mut ports = Ports { regions: Vec::new(), of_buffer: vec![None; kernel.buffers.len()] };
        let is_written = |id: usize| usage.stores[id] > 0;
        for run in
            fixed.chunk_by(|a, b| a.2 && b.2 && is_written(a.1) == is_written(b.1)).filter(|run| run[0].2)
        {
            let (last_offset, last, _) = run[run.len() - 1];
            run.iter().for_each(|&(offset, id, _)| {
                ports.of_buffer[id] = Some((ports.regions.len() as u32, offset))
            });
            let end = last_offset + kernel.buffers[last].bytes;
            ports.regions.push(Region { start: run[0].0, end, is_written: is_written(run[0].1) });
        }
        ports
    }

    /// A place's region, and its offset in the frame.
    #[inline]
    pub fn locate(&self, place: Place) -> Option<(u32, u32)> {
        self.of_buffer[place.buffer.0 as usize]
            .map(|(region, offset)| (region, offset.wrapping_add_signed(place.offset)))
    }

    /// Where a value is, if it is a scalar in a region and as wide as a lane.
    #[inline]
    pub fn input(&self, kernel: &Kernel, value: Value) -> Option<(u32, u32)> {
        match kernel[value] {
            Instruction::Load(place)
                if kernel.kind(value).lanes == 1 && kernel.kind(value).dtype.bytes() >= 4 =>
            {
                self.locate(place)
            }
            _ => None,
        }
    }
}
