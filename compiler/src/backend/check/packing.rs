//! Proves that a vectorised kernel does what its scalar kernel does, by following each lane.

use roneo_stencil_db::{Archive, Kind, Shuffle};
use roneo_types::{DType, Law, Overload};
use rustc_hash::FxHashMap;

use super::{Verdict, require, run_from};
use crate::backend::pack::{Claim, Packed};
use crate::backend::{Error, Fault};
use crate::kernel::{Instruction, Kernel, Place, Storage, Value};

/// What a lane holds.
#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Unknown,
    /// This value of the scalar kernel.
    Value(Value),
    Bits(u64),
    /// What is at this offset in the frame, which the step never writes.
    Input(i64),
}

pub(in crate::backend) fn check_packing(
    old: &Kernel,
    packed: &Packed,
    archive: &Archive,
) -> Result<(), Error> {
    let mut checker = LaneChecker::new(old, packed, archive);
    let steps = packed.kernel.instructions.len();
    for step in 0..steps {
        checker.instruction(Value(step as u32)).map_err(|fault| Error::Refused { step, fault })?;
    }
    let is_complete = checker.stores_left == 0 && checker.run.end as usize == old.instructions.len();
    require(is_complete, Fault::WrongControl).map_err(|fault| Error::Refused { step: steps, fault })
}

/// How the scalar kernel uses a buffer.
#[derive(Clone, Copy, Default)]
struct Traffic {
    stores: u32,
    /// How many of those the vectorised kernel has made.
    made: u32,
    /// Whether the order of its stores matters: it is read, or they may overlap.
    is_ordered: bool,
    written_to: i64,
}

struct LaneChecker<'a> {
    old: &'a Kernel,
    packed: &'a Packed,
    archive: &'a Archive,
    /// The lanes of every new value, each starting at its entry of `starts`.
    lanes: Vec<Lane>,
    starts: Vec<u32>,
    traffic: Vec<Traffic>,
    /// For each old load and store, the stores to its buffer before it; for a store that is made, the maximum.
    turns: Vec<u32>,
    stores_left: usize,
    /// The old instructions between the control instruction that was copied last and the next.
    run: std::ops::Range<u32>,
    /// The vector in each new buffer that lanes are read from.
    copies: FxHashMap<u32, Value>,
    /// The parts of the frame that the scalar kernel writes, in order.
    written: Vec<(i64, i64)>,
    commutative: FxHashMap<Overload, bool>,
}

impl<'a> LaneChecker<'a> {
    fn new(old: &'a Kernel, packed: &'a Packed, archive: &'a Archive) -> Self {
        let (mut traffic, mut turns) =
            (vec![Traffic::default(); old.buffers.len()], vec![0; old.instructions.len()]);
        for (position, instruction) in old.instructions.iter().enumerate() {
            let Some(place) = instruction.place() else { continue };
            let (buffer, is_store) =
                (&mut traffic[place.buffer.0 as usize], matches!(instruction, Instruction::Store(..)));
            turns[position] = buffer.stores;
            buffer.is_ordered |=
                !is_store || !old.terms(place).is_empty() || i64::from(place.offset) < buffer.written_to;
            if is_store {
                buffer.stores += 1;
                buffer.written_to =
                    i64::from(place.offset) + i64::from(archive.machine().bytes(old.kinds[position]));
            }
        }
        let written = old.buffers.iter().zip(&traffic).filter_map(|(buffer, traffic)| match buffer.storage {
            Storage::Fixed(start) if traffic.stores > 0 => {
                Some((i64::from(start), i64::from(start) + i64::from(buffer.bytes)))
            }
            _ => None,
        });
        let mut written: Vec<_> = written.collect();
        written.sort();
        LaneChecker {
            old,
            packed,
            archive,
            lanes: Vec::with_capacity(old.instructions.len() * 2),
            starts: Vec::with_capacity(packed.claims.len()),
            stores_left: traffic.iter().map(|buffer| buffer.stores as usize).sum(),
            traffic,
            turns,
            run: run_from(old, 0),
            copies: FxHashMap::default(),
            written,
            commutative: FxHashMap::default(),
        }
    }

    /// What a lane that holds an old value looks like.
    #[inline]
    fn expected(&self, value: Value) -> Lane {
        let kind = self.old.kind(value);
        match self.old[value] {
            _ if kind.lanes > 1 => Lane::Value(value),
            Instruction::Constant(id) if kind.dtype.bytes() <= 8 => {
                Lane::Bits(bits(self.old.scalars[id as usize].bytes()))
            }
            Instruction::Load(place) if self.traffic[place.buffer.0 as usize].stores == 0 => {
                frame_offset(self.old, place).map_or(Lane::Value(value), Lane::Input)
            }
            _ => Lane::Value(value),
        }
    }

    /// Whether a lane of a new value holds an old one.
    #[inline]
    fn holds(&self, new: Value, lane: usize, old: Value) -> bool {
        self.lanes[self.starts[new.index()] as usize + lane] == self.expected(old)
    }

    /// The lanes of a new value that may be moved, after proving that they are of this type.
    fn movable(&self, new: Value, dtype: DType) -> Verdict<std::ops::Range<usize>> {
        let (kind, start) = (self.packed.kernel.kind(new), self.starts[new.index()] as usize);
        let is_opaque = kind.lanes > 1 && matches!(self.packed.claims[new.index()], Claim::Same(_));
        require(kind.dtype == dtype && !is_opaque, Fault::WrongLane(new.0))?;
        Ok(start..start + usize::from(kind.lanes))
    }

    fn instruction(&mut self, value: Value) -> Verdict {
        let (instruction, kind) = (self.packed.kernel[value], self.packed.kernel.kind(value));
        let mut is_ordered = true;
        instruction.map_operands(|operand| {
            is_ordered &= operand < value;
            operand
        });
        require(is_ordered, Fault::WrongLane(value.0))?;
        let start = self.lanes.len();
        self.starts.push(start as u32);
        match self.packed.claims[value.index()] {
            Claim::Same(old) => self.same(instruction, kind, old)?,
            Claim::Lanes { start, count } => {
                self.lanes(instruction, kind, &self.packed.lanes[start as usize..][..count.into()])?
            }
            Claim::Movement => self.movement(instruction, kind, Fault::WrongLane(value.0))?,
        }
        self.lanes.resize(start + usize::from(kind.lanes), Lane::Unknown);
        Ok(())
    }

    fn same(&mut self, new: Instruction, kind: Kind, old: Value) -> Verdict {
        let (kernel, wanted, wrong) = (&self.packed.kernel, self.old[old], Fault::WrongLane(old.0));
        let (mut operands, mut count) = ([old; 3], 0);
        wanted.map_operands(|operand| {
            (operands[count], count) = (operand, count + 1);
            operand
        });
        let mut operands = operands.into_iter();
        let translated = new.map_operands(|operand| {
            let fits =
                |&old: &Value| self.holds(operand, 0, old) && kernel.kind(operand) == self.old.kind(old);
            operands.next().filter(fits).unwrap_or(Value(u32::MAX))
        });
        let translated = translated.map_place(|place| {
            wanted
                .place()
                .filter(|&old| self.is_same_place(place, old))
                .unwrap_or(Place::at(place.buffer, i32::MIN))
        });
        require(translated == wanted && kind == self.old.kind(old), wrong)?;

        match wanted {
            Instruction::Constant(id) => {
                require(kernel.scalars[id as usize] == self.old.scalars[id as usize], wrong)?
            }
            Instruction::Store(place, _) => self.make_store(old, place)?,
            Instruction::Load(place) | Instruction::Broadcast(place) => {
                let traffic = self.traffic[place.buffer.0 as usize];
                let is_timely = self.run.contains(&old.0) && traffic.made == self.turns[old.index()];
                require(traffic.stores == 0 || is_timely, Fault::StaleLoad(old.0))?;
            }
            _ if wanted.is_control() => {
                require(old.0 == self.run.end, Fault::WrongControl)?;
                self.run = run_from(self.old, old.0 + 1);
            }
            _ => {}
        }
        self.lanes.push(self.expected(old));
        Ok(())
    }

    fn is_same_place(&self, new: Place, old: Place) -> bool {
        let kernel = &self.packed.kernel;
        if new.buffer != old.buffer {
            let traffic = self.traffic[old.buffer.0 as usize];
            let may_move = traffic.stores == 0 || !traffic.is_ordered;
            return may_move
                && frame_offset(self.old, old).is_some_and(|at| frame_offset(kernel, new) == Some(at));
        }
        let (terms, old_terms) = (kernel.terms(new), self.old.terms(old));
        let is_there = |&(old, stride): &(Value, i32)| {
            terms.iter().any(|term| {
                term.1 == stride && self.packed.claims.get(term.0.index()) == Some(&Claim::Same(old))
            })
        };
        new.offset == old.offset && terms.len() == old_terms.len() && old_terms.iter().all(is_there)
    }

    fn make_store(&mut self, store: Value, place: Place) -> Verdict {
        let (traffic, turn) = (
            &mut self.traffic[place.buffer.0 as usize],
            std::mem::replace(&mut self.turns[store.index()], u32::MAX),
        );
        let is_in_turn = turn == traffic.made || (turn != u32::MAX && !traffic.is_ordered);
        require(is_in_turn && self.run.contains(&store.0), Fault::StoreOrder(store.0))?;
        traffic.made += 1;
        self.stores_left -= 1;
        Ok(())
    }

    fn lanes(&mut self, new: Instruction, kind: Kind, members: &[Value]) -> Verdict {
        let wrong = Fault::WrongLane(members.first().map_or(0, |first| first.0));
        let mut has_lanes = members.len() <= kind.lanes.into();
        new.map_operands(|operand| {
            let given = self.packed.kernel.kind(operand);
            has_lanes &= given.lanes == kind.lanes && self.movable(operand, given.dtype).is_ok();
            operand
        });
        require(has_lanes, wrong)?;
        for (lane, &member) in members.iter().enumerate() {
            let is_right = match (new, self.old[member]) {
                (Instruction::Apply(overload, [a, b, c]), Instruction::Apply(wanted, wanted_operands))
                    if overload == wanted =>
                {
                    let ops = self.archive.ops();
                    let arity = ops.signature(overload).inputs.len();
                    let holds =
                        |new: [Value; 3]| (0..arity).all(|i| self.holds(new[i], lane, wanted_operands[i]));
                    holds([a, b, c])
                        || holds([b, a, c])
                            && *self
                                .commutative
                                .entry(overload)
                                .or_insert_with(|| ops.laws(overload).any(|law| law == Law::Commutative))
                }
                (Instruction::Store(place, vector), Instruction::Store(wanted, value)) => {
                    self.make_store(member, wanted)?;
                    let offset = place.offset + lane as i32 * kind.dtype.bytes() as i32;
                    let is_whole = members.len() == usize::from(kind.lanes) && kind.dtype != DType::Bool;
                    is_whole
                        && self.is_same_place(Place { offset, ..place }, wanted)
                        && self.holds(vector, lane, value)
                }
                _ => false,
            };
            require(
                is_right && self.old.kind(member) == Kind::scalar(kind.dtype),
                Fault::WrongLane(member.0),
            )?;
            self.lanes.push(Lane::Value(member));
        }
        Ok(())
    }

    fn movement(&mut self, instruction: Instruction, kind: Kind, wrong: Fault) -> Verdict {
        let (kernel, count) = (&self.packed.kernel, usize::from(kind.lanes));
        match instruction {
            Instruction::Constant(id) if kind.dtype.bytes() <= 8 => {
                self.lanes.extend(std::iter::repeat_n(
                    Lane::Bits(bits(kernel.scalars[id as usize].bytes())),
                    count,
                ));
            }
            Instruction::Splat(source) | Instruction::Reinterpret(source) => {
                require(
                    matches!(instruction, Instruction::Splat(_)) || (count == 1 && kind.dtype.is_inexact()),
                    wrong,
                )?;
                self.lanes
                    .extend(std::iter::repeat_n(self.lanes[self.movable(source, kind.dtype)?.start], count));
            }
            Instruction::Shuffle(shuffle @ (Shuffle::Even(bytes) | Shuffle::Odd(bytes)), [a, b]) => {
                let sources = [self.movable(a, kind.dtype)?, self.movable(b, kind.dtype)?];
                let block = usize::from(bytes) * count / self.archive.machine().vector_bytes as usize;
                let has_width = sources
                    .iter()
                    .all(|lanes| lanes.len() == count || (lanes.len() == 1 && kind.dtype.is_inexact()));
                require(block.is_power_of_two() && has_width, wrong)?;
                for lane in 0..count {
                    let from = if shuffle == Shuffle::Odd(bytes) { lane | block } else { lane & !block };
                    let found = sources[usize::from(lane & block != 0)].clone().nth(from);
                    self.lanes.push(found.map_or(Lane::Unknown, |at| self.lanes[at]));
                }
            }
            Instruction::Store(place, vector) => {
                let buffer = place.buffer.0 as usize;
                let is_private = buffer >= self.old.buffers.len()
                    && matches!(kernel.buffers[buffer].storage, Storage::Scratch | Storage::Local(_));
                require(
                    is_private
                        && place == Place::at(place.buffer, 0)
                        && self.copies.insert(place.buffer.0, vector).is_none(),
                    wrong,
                )?;
            }
            Instruction::Load(place) | Instruction::Broadcast(place) => {
                let (size, is_load) =
                    (kind.dtype.bytes() as usize, matches!(instruction, Instruction::Load(_)));
                let offset = usize::try_from(place.offset)
                    .ok()
                    .filter(|_| kernel.terms(place).is_empty() && matches!(size, 4 | 8))
                    .ok_or(wrong)?;
                let offsets = (0..count).map(|lane| offset + if is_load { lane * size } else { 0 });
                match &kernel.buffers[place.buffer.0 as usize].storage {
                    Storage::Constant(table) => self.lanes.extend(offsets.map(|at| {
                        table.get(at..at + size).map_or(Lane::Unknown, |lane| Lane::Bits(bits(lane)))
                    })),
                    &Storage::Fixed(start) => {
                        let (start, end) = (
                            i64::from(start),
                            i64::from(start) + (offset + size * if is_load { count } else { 1 }) as i64,
                        );
                        let before = &self.written[..self.written.partition_point(|range| range.0 < end)];
                        require(before.last().is_none_or(|range| range.1 <= start + offset as i64), wrong)?;
                        self.lanes.extend(offsets.map(|at| Lane::Input(start + at as i64)));
                    }
                    _ => {
                        let lanes =
                            self.movable(*self.copies.get(&place.buffer.0).ok_or(wrong)?, kind.dtype)?;
                        for at in offsets {
                            let found = lanes.clone().nth(at / size).filter(|_| at % size == 0);
                            self.lanes.push(found.map_or(Lane::Unknown, |at| self.lanes[at]));
                        }
                    }
                }
            }
            _ => return Err(wrong),
        }
        Ok(())
    }
}

/// A constant place's offset in the frame, if its buffer is fixed.
#[inline]
fn frame_offset(kernel: &Kernel, place: Place) -> Option<i64> {
    match kernel.buffers[place.buffer.0 as usize].storage {
        Storage::Fixed(start) if kernel.terms(place).is_empty() => {
            Some(i64::from(start) + i64::from(place.offset))
        }
        _ => None,
    }
}

#[inline]
fn bits(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}
