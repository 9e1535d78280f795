//! Puts scalars, inputs and lanes of other vectors into the lanes of one.
//!
//! Halves are gathered first and joined by one shuffle. The partial results are shared, so gathering all the
//! columns of a block comes out as its transpose.

use roneo_stencil_db::{Kind, Shuffle};
use roneo_types::DType;

use super::NO_PACK;
use super::emit::Emitter;
use crate::kernel::{Instruction, Place, Value};

/// A vector that has some wanted values side by side.
#[derive(Clone, Copy)]
struct Piece {
    vector: Value,
    /// The lane of the first; none if they repeat throughout.
    lane: Option<u32>,
}

impl<'a> Emitter<'a> {
    /// A vector of `width` lanes that starts with these values.
    pub fn gather(&mut self, values: &'a [Value], width: u8) -> Value {
        let kind = Kind { lanes: width, ..self.old.kind(values[0]) };
        if let Some(&known) = self.gathers.get(&(values, width)) {
            return known;
        }
        // Reading each input into the lane that it would have in an aligned vector lets columns share their loads.
        let lane = self.ports.input(self.old, values[0]).map_or(0, |(_, offset)| offset / kind.dtype.bytes());
        let vector = self
            .constants(values, kind)
            .unwrap_or_else(|| self.piece(values, width.into(), kind, lane % u32::from(width)).vector);
        self.gathers.insert((values, width), vector);
        vector
    }

    fn constants(&mut self, values: &[Value], kind: Kind) -> Option<Value> {
        let scalar = |value: &Value| match self.old[*value] {
            Instruction::Constant(id) => Some(&self.old.scalars[id as usize]),
            _ => None,
        };
        let first = scalar(&values[0])?;
        if values.iter().all(|value| scalar(value) == Some(first)) {
            return Some(self.movement(self.old[values[0]], kind));
        }
        if kind.dtype == DType::Bool || values.iter().any(|value| scalar(value).is_none()) {
            return None;
        }
        let place = Place::at(self.table.0, self.table.1.len() as i32);
        for scalar in values.iter().cycle().take(kind.lanes.into()).filter_map(scalar) {
            self.table.1.extend_from_slice(scalar.bytes());
        }
        Some(self.private_movement(Instruction::Load(place), kind))
    }

    /// Gathers `values` into an aligned block of `size` lanes, near `lane` if there is a choice.
    fn piece(&mut self, values: &[Value], size: u32, kind: Kind, lane: u32) -> Piece {
        if let Some(piece) = self.ready_made(values, size, kind, lane & !(size - 1)) {
            return piece;
        }
        let half = size / 2;
        let (low, high) = values.split_at(values.len().min(half as usize));
        let low = self.piece(low, half, kind, lane);
        if high.is_empty() {
            let at = low.lane.map(|at| at & !half);
            return Piece { vector: self.shift(low, at, kind), lane: at };
        }
        let high = self.piece(high, half, kind, low.lane.unwrap_or(lane));
        let at = low.lane.or(high.lane);
        let high = self.shift(high, at, kind);
        Piece {
            vector: self.shuffle(at.unwrap_or(0), half, [low.vector, high], kind),
            lane: at.map(|at| at & !half),
        }
    }

    /// The piece, if it takes no shuffle.
    fn ready_made(&mut self, values: &[Value], size: u32, kind: Kind, lane: u32) -> Option<Piece> {
        let (first, bytes) = (values[0], kind.dtype.bytes());
        let (pack, first_lane) =
            if first.0 < self.segment_start { (NO_PACK, 0) } else { self.packs.seats[first.index()] };
        let input = self.ports.input(self.old, first);
        if let Some((region, offset)) = input
            && values
                .iter()
                .zip(0..)
                .all(|(&value, i)| self.ports.input(self.old, value) == Some((region, offset + i * bytes)))
        {
            let bounds = self.ports.regions[region as usize];
            let start = offset
                .checked_sub(lane * bytes)
                .filter(|&start| start >= bounds.start && start + self.vector_bytes <= bounds.end);
            if let Some(start) = start {
                let vector = self.movement(Instruction::Load(self.in_region(region, start)), kind);
                return Some(Piece { vector, lane: Some(lane) });
            }
        }
        if self.packs.all.get(pack as usize).is_some_and(|pack| pack.width == kind.lanes)
            && u32::from(first_lane) % size == 0
            && values
                .iter()
                .zip(first_lane..)
                .all(|(value, lane)| self.packs.seats[value.index()] == (pack, lane))
        {
            return Some(Piece { vector: self.vectors[pack as usize], lane: Some(first_lane.into()) });
        }
        if values.iter().any(|&value| value != first) {
            return None;
        }
        let everywhere = match input {
            Some((region, offset)) => Instruction::Broadcast(self.in_region(region, offset)),
            None if pack != NO_PACK && kind.dtype != DType::Bool => {
                Instruction::Broadcast(self.lane_in_memory(pack, first_lane))
            }
            None if values.len() == 1 && kind.dtype.is_inexact() => {
                return Some(Piece { vector: self.scalar(first), lane: Some(0) });
            }
            None => Instruction::Splat(self.scalar(first)),
        };
        Some(Piece { vector: self.movement(everywhere, kind), lane: None })
    }

    /// A vector with the piece's values at another lane.
    fn shift(&mut self, piece: Piece, lane: Option<u32>, kind: Kind) -> Value {
        let (Some(from), Some(to)) = (piece.lane, lane) else { return piece.vector };
        let blocks =
            (0..kind.lanes.ilog2()).rev().map(|bit| 1 << bit).filter(|block| (from ^ to) & block != 0);
        blocks.fold(piece.vector, |vector, block| self.shuffle(from, block, [vector; 2], kind))
    }

    /// Interleaves those blocks of two vectors that are odd or even as `lane`'s is.
    fn shuffle(&mut self, lane: u32, block: u32, vectors: [Value; 2], kind: Kind) -> Value {
        let bytes = (block * self.vector_bytes / u32::from(kind.lanes)) as u8;
        let shuffle = if lane & block == 0 { Shuffle::Even(bytes) } else { Shuffle::Odd(bytes) };
        self.movement(Instruction::Shuffle(shuffle, vectors), kind)
    }
}
