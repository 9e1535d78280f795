//! The vectors from which a gather's lanes are picked.

use roneo_types::DType;
use smallvec::SmallVec;

use super::{Context, Gather, Packs};
use crate::backend::usage::Role;
use crate::kernel::{Instruction, Place, Value};

/// A vector that holds some wanted values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Source {
    Pack(u32),
    /// What a load from this place gives.
    Window(Place),
    /// A scalar, in lane 0.
    Scalar(Value),
}

/// A lane of a source.
pub(super) type Pick = (Source, u8);

/// Finds the values of one gather.
#[derive(Clone, Copy)]
pub(super) struct Finder<'a> {
    pub context: Context<'a>,
    pub packs: &'a Packs,
    pub gather: Gather,
}

impl Finder<'_> {
    /// The pack and lane that hold a value, if the gather's segment has that vector.
    #[inline]
    pub fn seat(&self, value: Value) -> Option<(u32, u8)> {
        let seat = self.packs.seat(value);
        let pack = self.packs.all.get(seat.pack())?;
        (pack.segment == self.gather.segment).then_some((seat.pack() as u32, seat.lane()))
    }

    /// As [`Finder::seat`], if that vector is as wide as the gather.
    #[inline]
    pub fn lane(&self, value: Value) -> Option<(u32, u8)> {
        self.seat(value).filter(|&(pack, _)| self.packs.all[pack as usize].width == self.gather.width)
    }

    /// Where a value can be read again, as a lane of a vector.
    #[inline]
    pub fn place(&self, value: Value) -> Option<Place> {
        let Context { kernel, usage, stencils } = self.context;
        let Instruction::Load(place) = kernel[value] else { return None };
        let is_unchanged = usage[value].role == Role::Ambient || value.0 >= self.gather.segment;
        let fills =
            kernel.kind(value).dtype.bytes() * u32::from(self.gather.width) == stencils.machine.vector_bytes;
        (is_unchanged && fills).then_some(place)
    }

    pub fn lane_bytes(&self) -> i32 {
        (self.context.stencils.machine.vector_bytes / u32::from(self.gather.width)) as i32
    }

    /// The vector nearest to `place` that stays inside its buffer.
    pub fn window(&self, place: Place) -> Option<Place> {
        let Context { kernel, stencils, .. } = self.context;
        let (mut lowest, mut highest) = (
            0,
            i64::from(kernel.buffers[place.buffer.index()].bytes) - i64::from(stencils.machine.vector_bytes),
        );
        for &(term, stride) in kernel.terms(place) {
            let (Instruction::Loop(count) | Instruction::Clamp(_, count)) = kernel[term] else { return None };
            let extent = i64::from(count - 1) * i64::from(stride);
            (lowest, highest) = (lowest - extent.min(0), highest - extent.max(0));
        }
        let offset = (lowest <= highest).then(|| i64::from(place.offset).clamp(lowest, highest))?;
        Some(Place { offset: offset as i32, ..place })
    }

    /// Where each lane comes from. Values that lie within one vector's length share a load; others are read
    /// from aligned vectors, which other gathers will want too.
    pub fn picks(&self) -> SmallVec<[Pick; 16]> {
        let (values, bytes) = (self.packs.values(self.gather.values), self.lane_bytes());
        let vector_bytes = bytes * i32::from(self.gather.width);
        let offsets = values.iter().filter_map(|&value| self.place(value)).map(|place| place.offset);
        let (low, high) = offsets.fold((i32::MAX, i32::MIN), |(low, high), at| (at.min(low), at.max(high)));
        let is_close = high.saturating_sub(low) < vector_bytes;
        let mut latest: Option<(Place, Option<Place>)> = None;
        let mut in_memory = |place: Place| {
            let wanted = Place { offset: if is_close { low } else { place.offset & -vector_bytes }, ..place };
            let window = match latest {
                Some((known, window)) if known == wanted => window,
                _ => latest.insert((wanted, self.window(wanted))).1,
            }?;
            let distance = place.offset - window.offset;
            let fits = (0..vector_bytes).contains(&distance) && distance & (bytes - 1) == 0;
            fits.then(|| (Source::Window(window), (distance >> bytes.trailing_zeros()) as u8))
        };
        let pick = |&value: &Value| match self.lane(value) {
            Some((pack, lane)) => (Source::Pack(pack), lane),
            None => self.place(value).and_then(&mut in_memory).unwrap_or((Source::Scalar(value), 0)),
        };
        values.iter().map(pick).collect()
    }

    /// Whether its lanes are put together by permutes. Otherwise blocks are interleaved.
    pub fn is_woven(&self) -> bool {
        let Context { kernel, stencils, .. } = self.context;
        let dtype = kernel.kind(self.packs.values(self.gather.values)[0]).dtype;
        self.gather.values.count > 1
            && stencils.permutes()
            && dtype != DType::Bool
            && dtype.bytes() as i32 == self.lane_bytes()
    }
}

/// The distinct sources of some picks, in order.
pub(super) fn sources(picks: &[Pick]) -> SmallVec<[Source; 4]> {
    let mut sources = SmallVec::<[Source; 4]>::new();
    for (source, _) in picks {
        if !sources.iter().rev().any(|known| known == source) {
            sources.push(*source);
        }
    }
    sources.sort_unstable();
    sources
}
