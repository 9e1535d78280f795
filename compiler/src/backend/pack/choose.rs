//! Cuts classes into packs, users before their operands, so that lanes line up from one op to the next.

use std::cmp::Reverse;
use std::ops::Range;

use roneo_types::DType;
use smallvec::SmallVec;

use super::classes::{Class, Classes};
use super::ports::Ports;
use super::{NO_PACK, Pack, Packs};
use crate::kernel::{Instruction, Kernel, Value};

const SHORTEST_CHAIN: u8 = 2;
const LARGEST_TEAM: usize = 8;

/// A pack's wish that these values in [`Packs::lanes`] be a pack too. A class's wishes form a list.
#[derive(Clone, Copy)]
struct Wish {
    start: u32,
    count: u8,
    earlier: u32,
}

struct Chooser<'a> {
    kernel: &'a Kernel,
    classes: &'a Classes<'a>,
    packs: &'a mut Packs,
    wishes: Vec<Wish>,
    latest_wish: Vec<u32>,
    /// Room for the members of the packs in the making.
    values: Vec<Value>,
}

pub(super) fn choose(
    kernel: &Kernel,
    classes: &Classes,
    ports: &Ports,
    segment: Range<u32>,
    packs: &mut Packs,
) {
    let latest_wish = vec![u32::MAX; classes.all.len()];
    let mut chooser = Chooser { kernel, classes, packs, wishes: Vec::new(), latest_wish, values: Vec::new() };
    chooser.pack_stores(ports, segment);
    for (id, &class) in classes.all.iter().enumerate().rev() {
        if class.width > 0 && classes.members(id).len() > 1 {
            chooser.pack_class(id, class);
        }
    }
}

impl Chooser<'_> {
    fn is_loose(&self, value: Value) -> bool {
        self.packs.seats[value.index()].0 == NO_PACK
    }

    fn wished(&self, wish: Wish) -> &[Value] {
        &self.packs.lanes[wish.start as usize..][..wish.count.into()]
    }

    fn pack_class(&mut self, id: usize, class: Class) {
        let (first_pack, mut values) = (self.packs.all.len(), std::mem::take(&mut self.values));
        let wish = |link: u32| self.wishes.get(link as usize).copied();
        let mut wishes: SmallVec<[Wish; 8]> =
            std::iter::successors(wish(self.latest_wish[id]), |last| wish(last.earlier)).collect();
        // The first wish comes from the user nearest the outputs. Short ones wait, as they fragment the class.
        wishes.reverse();
        wishes.sort_by_key(|&wish| {
            (Reverse(wish.count), (wish.count < class.width).then(|| self.wished(wish)[0]))
        });
        let is_mask = self.kernel.kind(self.classes.members(id)[0]).dtype == DType::Bool;
        for equals in wishes.chunk_by(|a, b| a.count == b.count) {
            // Halves and quarters share a vector, from which a shuffle or two takes each back.
            let count = equals[0].count;
            let full = usize::from(if count.is_power_of_two() && !is_mask { class.width } else { count });
            values.clear();
            for &wish in equals {
                let before = values.len();
                values.extend_from_slice(self.wished(wish));
                if !(before..values.len())
                    .all(|lane| self.is_loose(values[lane]) && !values[..lane].contains(&values[lane]))
                {
                    values.truncate(before);
                } else if values.len() == full {
                    self.pack_ops(&values, class);
                    values.clear();
                }
            }
            if !values.is_empty() {
                self.pack_ops(&values, class);
            }
        }
        values.clear();
        values.extend(self.classes.members(id).iter().filter(|&&value| self.is_loose(value)));
        for members in values.chunks(class.width.into()).filter(|members| members.len() > 1) {
            self.pack_ops(members, class);
        }
        self.values = values;

        // Running sums that advance together hide each other's latency, and load what they share once.
        let packs = &mut self.packs.all[first_pack..];
        if class.chain >= SHORTEST_CHAIN && !packs.is_empty() {
            let size = packs.len().div_ceil(packs.len().div_ceil(LARGEST_TEAM));
            for team in packs.chunks_mut(size) {
                let range = (team[0].team.0, team[team.len() - 1].team.1);
                team.iter_mut().for_each(|pack| pack.team = range);
            }
        }
    }

    /// Packs each full vector of adjacent outputs whose values are of one class.
    fn pack_stores(&mut self, ports: &Ports, segment: Range<u32>) {
        let (kernel, classes) = (self.kernel, self.classes);
        let stores = segment.map(Value).filter_map(|store| {
            let Instruction::Store(place, value) = kernel[store] else { return None };
            let bytes = kernel.kind(value).dtype.bytes();
            let fills_a_vector =
                u32::from(classes.all[classes.of(value) as usize].width) * bytes == classes.vector_bytes();
            ports.locate(place).filter(|_| fills_a_vector).map(|(_, offset)| (offset, bytes, store, value))
        });
        let mut stores: Vec<_> = stores.collect();
        stores.sort();
        for run in stores.chunk_by(|a, b| a.0 + a.1 == b.0 && classes.of(a.3) == classes.of(b.3)) {
            let width = classes.all[classes.of(run[0].3) as usize].width;
            for chunk in run.chunks_exact(width.into()) {
                let pack = self.add(chunk.iter().map(|store| store.2), width, 1);
                self.packs.lanes.extend(chunk.iter().map(|store| store.3));
                self.wish(pack);
            }
        }
    }

    fn add(&mut self, members: impl ExactSizeIterator<Item = Value>, width: u8, arity: u8) -> Pack {
        let team = (self.packs.all.len() as u32, self.packs.all.len() as u32);
        let pack = Pack {
            team,
            start: self.packs.lanes.len() as u32,
            count: members.len() as u8,
            width,
            arity,
            segment: self.classes.segment_start,
        };
        for (member, lane) in members.zip(0..) {
            self.packs.seats[member.index()] = (self.packs.all.len() as u32, lane);
            self.packs.lanes.push(member);
        }
        self.packs.all.push(pack);
        pack
    }

    fn pack_ops(&mut self, members: &[Value], class: Class) {
        let pack = self.add(members.iter().copied(), class.width, class.arity);
        let (first, count) = (self.packs.lanes.len(), members.len());
        self.packs.lanes.resize(first + count * usize::from(class.arity), Value(0));
        let mut previous: Option<[Value; 3]> = None;
        for (lane, &member) in members.iter().enumerate() {
            let Instruction::Apply(_, mut operands) = self.kernel[member] else { continue };
            if class.commutative && self.is_better_swapped(operands, previous) {
                operands.swap(0, 1);
            }
            for (position, &operand) in operands[..class.arity.into()].iter().enumerate() {
                self.packs.lanes[first + position * count + lane] = operand;
            }
            previous = Some(operands);
        }
        self.wish(pack);
    }

    /// Each operand's lanes must be of one class. Where both are, they should continue the previous lane's.
    fn is_better_swapped(&self, [a, b, _]: [Value; 3], previous: Option<[Value; 3]>) -> bool {
        let (class_a, class_b) = (self.classes.of(a), self.classes.of(b));
        match previous {
            Some([x, y, _]) if class_a == class_b => a != x && b != y && (a == y || b == x),
            _ => class_a > class_b,
        }
    }

    fn wish(&mut self, pack: Pack) {
        for position in 1..=u32::from(pack.arity) {
            let start = pack.start + position * u32::from(pack.count);
            let values = &self.packs.lanes[start as usize..];
            let class = self.classes.of(values[0]) as usize;
            if self.classes.all[class].width == pack.width && values[0] != values[1] {
                let earlier = std::mem::replace(&mut self.latest_wish[class], self.wishes.len() as u32);
                self.wishes.push(Wish { start, count: pack.count, earlier });
            }
        }
    }
}
