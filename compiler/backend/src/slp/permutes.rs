//! Gathers by permutes, each of which picks any lanes of two vectors.
//!
//! The sources are halved again and again. What several gathers want from one half travels in one vector as far
//! as it fits, so that the columns of a block come out as its transpose.

use roneo_ir::kernel::{Instruction, Value};
use roneo_stencil_db::Kind;
use roneo_types::DType;
use smallvec::SmallVec;

use super::emit::VectorEmitter;
use super::sources::Source;

/// The lanes wanted in one vector, each as a position among the sources and a lane of that.
type Picks = SmallVec<[(u8, u8); 16]>;

impl VectorEmitter<'_> {
    /// Makes all the gathers of a group.
    pub fn permute_group(&mut self, group: u32, kind: Kind) {
        let (routes, packs) = (self.routes, self.packs);
        let group = &routes.groups[group as usize];
        let sources: SmallVec<[Value; 16]> =
            group.sources.iter().map(|&source| self.source(source, kind)).collect();
        if routes.of_gather[group.gathers[0] as usize].is_in_place {
            return group.gathers.iter().for_each(|&gather| self.gathers[gather as usize] = sources[0]);
        }
        let wanted: SmallVec<[Picks; 2]> =
            group.gathers.iter().map(|&gather| routes.picks(packs, gather).into()).collect();
        for (&gather, vector) in group.gathers.iter().zip(self.collect(&sources, 0, &wanted, kind)) {
            self.gathers[gather as usize] = vector;
        }
    }

    fn source(&mut self, source: Source, kind: Kind) -> Value {
        match source {
            Source::Pack(pack) => self.vectors[pack as usize],
            Source::Window(place) => self.shared_movement(Instruction::Load(place), kind),
            Source::Scalar(value) if kind.dtype.is_inexact() => self.scalar(value),
            Source::Scalar(value) => self.everywhere(value, kind),
        }
    }

    /// A vector for each list of picks, from the sources that are numbered from `first` on.
    fn collect(
        &mut self,
        sources: &[Value],
        first: u8,
        wanted: &[Picks],
        kind: Kind,
    ) -> SmallVec<[Value; 16]> {
        let (low, high) = sources.split_at(sources.len().div_ceil(2));
        let middle = first + low.len() as u8;
        let high = if high.is_empty() { low } else { high };
        let halves = [(low, first), (high, middle)].map(|(half, first)| self.half(half, first, wanted, kind));
        let permute = |(position, picks): (usize, &Picks)| {
            let mut ends = halves.each_ref().map(|half| half[position].1);
            let lanes = picks.iter().map(|&(source, lane)| {
                let side = usize::from(source >= middle);
                let at = ends[side].as_mut().map_or(lane, |end| std::mem::replace(end, *end + 1));
                at + side as u8 * kind.lanes
            });
            self.permute(halves.each_ref().map(|half| half[position].0), lanes.collect(), kind)
        };
        wanted.iter().enumerate().map(permute).collect()
    }

    /// For each list, a vector with its picks from these sources: side by side from a lane on, or else where they are.
    fn half(
        &mut self,
        sources: &[Value],
        first: u8,
        wanted: &[Picks],
        kind: Kind,
    ) -> SmallVec<[(Value, Option<u8>); 16]> {
        if let [only] = *sources {
            return SmallVec::from_elem((only, None), wanted.len());
        }
        let (mut merged, mut starts) = (SmallVec::<[Picks; 2]>::new(), SmallVec::<[(usize, u8); 16]>::new());
        for picks in wanted {
            let own = picks.iter().filter(|pick| (first..first + sources.len() as u8).contains(&pick.0));
            if merged.last().is_none_or(|last| last.len() + own.clone().count() > kind.lanes.into()) {
                merged.push(Picks::new());
            }
            let last = merged.len() - 1;
            starts.push((last, merged[last].len() as u8));
            merged[last].extend(own.copied());
        }
        let vectors = self.collect(sources, first, &merged, kind);
        starts.into_iter().map(|(vector, start)| (vectors[vector], Some(start))).collect()
    }

    /// The lanes that are left over repeat the others, so that no later op is slowed by a subnormal there.
    fn permute(&mut self, [a, b]: [Value; 2], lanes: SmallVec<[u8; 16]>, kind: Kind) -> Value {
        let known = self.lane_numbers.get(&(lanes.clone(), kind.lanes)).copied();
        let numbers = known.unwrap_or_else(|| {
            let words = kind.dtype.bytes() as u8 / 4;
            let numbers = lanes.iter().flat_map(|&lane| lane * words..(lane + 1) * words).map(u64::from);
            let numbers = self.table(numbers, Kind { dtype: DType::U32, lanes: kind.lanes * words });
            self.lane_numbers.insert((lanes, kind.lanes), numbers);
            numbers
        });
        self.movement(Instruction::Permute([a, b, numbers]), kind)
    }
}
