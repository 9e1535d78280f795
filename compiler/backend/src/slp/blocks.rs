//! Gathers by fixed shuffles, each of which interleaves the blocks of two vectors.
//!
//! Halves are gathered first and joined by one shuffle. The partial results are shared, so gathering all the
//! columns of a block comes out as its transpose.

use roneo_ir::kernel::{Instruction, Place, Value};
use roneo_stencil_db::{Kind, Shuffle};

use super::emit::VectorEmitter;
use super::sources::Finder;

/// A vector that has some wanted values side by side.
#[derive(Clone, Copy)]
struct Piece {
    vector: Value,
    /// The lane of the first; none if they repeat throughout.
    lane: Option<u32>,
}

impl VectorEmitter<'_> {
    /// A vector that starts with a gather's values.
    pub fn interleave(&mut self, finder: Finder, kind: Kind) -> Value {
        let values = self.packs.values(finder.gather.values);
        // Reading each input into the lane that it would have in an aligned vector lets columns share their loads.
        let lane = finder.place(values[0]).map_or(0, |place| (place.offset / finder.lane_bytes()) as u32);
        self.piece(finder, values, kind.lanes.into(), kind, lane % u32::from(kind.lanes)).vector
    }

    /// Gathers `values` into an aligned block of `size` lanes, near `lane` if there is a choice.
    fn piece(&mut self, finder: Finder, values: &[Value], size: u32, kind: Kind, lane: u32) -> Piece {
        if let Some(piece) = self.ready_made(finder, values, size, kind, lane & !(size - 1)) {
            return piece;
        }
        let half = size / 2;
        let (low, high) = values.split_at(values.len().min(half as usize));
        let low = self.piece(finder, low, half, kind, lane);
        if high.is_empty() {
            let at = low.lane.map(|at| at & !half);
            return Piece { vector: self.shift(low, at, kind), lane: at };
        }
        let high = self.piece(finder, high, half, kind, low.lane.unwrap_or(lane));
        let at = low.lane.or(high.lane);
        let high = self.shift(high, at, kind);
        Piece {
            vector: self.shuffle(at.unwrap_or(0), half, [low.vector, high], kind),
            lane: at.map(|at| at & !half),
        }
    }

    /// The piece, if it takes no shuffle.
    fn ready_made(
        &mut self,
        finder: Finder,
        values: &[Value],
        size: u32,
        kind: Kind,
        lane: u32,
    ) -> Option<Piece> {
        let (first, bytes) = (values[0], finder.lane_bytes());
        if let Some(place) = finder.place(first) {
            let further = |lanes: i32| Place { offset: place.offset + lanes * bytes, ..place };
            let start = further(-(lane as i32));
            if values.iter().zip(0..).all(|(&value, lanes)| finder.place(value) == Some(further(lanes)))
                && finder.window(start) == Some(start)
            {
                return Some(Piece {
                    vector: self.shared_movement(Instruction::Load(start), kind),
                    lane: Some(lane),
                });
            }
        }
        if let Some((pack, first_lane)) = finder.lane(first)
            && u32::from(first_lane) % size == 0
            && values.iter().zip(first_lane..).all(|(&value, lane)| finder.lane(value) == Some((pack, lane)))
        {
            return Some(Piece { vector: self.vectors[pack as usize], lane: Some(first_lane.into()) });
        }
        if values.iter().any(|&value| value != first) {
            return None;
        }
        let is_in_memory = finder.place(first).is_some() || finder.pack_lane(first).is_some();
        Some(if values.len() == 1 && kind.dtype.is_inexact() && !is_in_memory {
            Piece { vector: self.scalar(first), lane: Some(0) }
        } else {
            Piece { vector: self.everywhere(first, kind), lane: None }
        })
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
        let bytes = (block * self.context.stencils.machine.vector_bytes / u32::from(kind.lanes)) as u8;
        let shuffle = if lane & block == 0 { Shuffle::Even(bytes) } else { Shuffle::Odd(bytes) };
        self.shared_movement(Instruction::Shuffle(shuffle, vectors), kind)
    }
}
