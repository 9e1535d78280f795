//! Proves that a vectorised kernel does what its scalar kernel does, by following each lane.

use roneo_stencil_db::{Archive, Kind, Shuffle};
use roneo_types::DType;

use super::memory::{History, Time, keeps_buffers};
use super::{Verdict, require, run_from};
use crate::backend::pack::{Claim, List, Packed};
use crate::backend::{Error, Fault};
use crate::kernel::{Instruction, Kernel, Place, Storage, Value};

/// What a value of the vectorised kernel holds.
#[derive(Clone, Copy)]
enum Contents {
    Nothing,
    /// This value of the scalar kernel, which may be a vector itself.
    Whole(Value),
    /// These values, one to a lane.
    Members(List),
    /// What its own instruction gives: a constant, or a read at this time.
    Fetched(Time),
    /// This lane, in every lane.
    Every(Lane),
    /// The lanes from this position on in [`LaneChecker::moved`].
    Moved(u32),
}

/// A lane of a value that no movement made.
#[derive(Clone, Copy)]
struct Lane(Value, u8);

pub(in crate::backend) fn check_packing(
    old: &Kernel,
    packed: &Packed,
    archive: &Archive,
) -> Result<(), Error> {
    let steps = packed.kernel.instructions.len();
    let mut checker = LaneChecker {
        old,
        new: &packed.kernel,
        packed,
        archive,
        contents: Vec::with_capacity(steps),
        moved: Vec::new(),
        history: History::of(old),
        run: run_from(old, 0),
        copies: vec![None; packed.kernel.buffers.len().saturating_sub(old.buffers.len())],
    };
    for step in 0..steps {
        let contents =
            checker.instruction(Value(step as u32)).map_err(|fault| Error::Refused { step, fault })?;
        checker.contents.push(contents);
    }
    checker.finish().map_err(|fault| Error::Refused { step: steps, fault })
}

struct LaneChecker<'a> {
    old: &'a Kernel,
    new: &'a Kernel,
    packed: &'a Packed,
    archive: &'a Archive,
    contents: Vec<Contents>,
    moved: Vec<Option<Lane>>,
    history: History,
    /// The old instructions between the control instruction that was copied last and the next.
    run: std::ops::Range<u32>,
    /// The vector in each new buffer that lanes are read from, and the run that put it there.
    copies: Vec<Option<(Value, u32)>>,
}

impl LaneChecker<'_> {
    fn finish(&self) -> Verdict {
        require(
            self.history.is_complete() && self.run.end as usize == self.old.instructions.len(),
            Fault::WrongControl,
        )?;
        keeps_buffers(self.old, self.new, |new, old| self.is_copy(new, old))
    }

    fn is_copy(&self, new: Value, old: Value) -> bool {
        matches!(self.contents.get(new.index()), Some(&Contents::Whole(held)) if held == old)
    }

    /// The lane that a lane of a value was moved from, or else itself.
    #[inline]
    fn origin(&self, value: Value, lane: u8) -> Option<Lane> {
        match self.contents[value.index()] {
            _ if lane >= self.new.kind(value).lanes => None,
            Contents::Every(lane) => Some(lane),
            Contents::Moved(start) => self.moved[start as usize + usize::from(lane)],
            _ => Some(Lane(value, lane)),
        }
    }

    /// Whether a lane holds an old value. Movement keeps the type, so that is for the caller to compare.
    #[inline]
    fn holds(&self, lane: Option<Lane>, old: Value) -> bool {
        let Some(Lane(value, lane)) = lane else { return false };
        match self.contents[value.index()] {
            Contents::Whole(held) => held == old && lane == 0,
            Contents::Members(list) => {
                lane < list.count && self.packed.lanes[list.start as usize + usize::from(lane)] == old
            }
            Contents::Fetched(time) => self.fetches(Lane(value, lane), time, old),
            _ => false,
        }
    }

    /// Whether a lane of a constant, load or broadcast is an old scalar.
    fn fetches(&self, Lane(value, lane): Lane, time: Time, old: Value) -> bool {
        let (instruction, kind) = (self.new[value], self.new.kind(value));
        let (wanted, step) =
            (self.old[old], if matches!(instruction, Instruction::Load(_)) { kind.dtype.bytes() } else { 0 });
        // In memory a mask's lanes are not bools.
        let has_elements = kind.lanes == 1
            || kind.dtype.bytes() * u32::from(kind.lanes) == self.archive.machine().vector_bytes;
        let place = instruction.place().map(|place| Place {
            offset: place.offset.wrapping_add_unsigned(u32::from(lane) * step),
            ..place
        });
        self.old.kind(old).lanes == 1
            && match (wanted, place.filter(|_| has_elements)) {
                (Instruction::Constant(id), None) => {
                    self.new.known(value) == Some(self.old.scalars[id as usize])
                }
                (Instruction::Constant(id), Some(place)) => {
                    self.constant_at(place, kind.dtype) == Some(self.old.scalars[id as usize].bits())
                }
                (Instruction::Load(wanted), Some(place)) => {
                    place == wanted && self.history.reads_alike(self.old, old, time)
                }
                _ => false,
            }
    }

    #[inline]
    fn constant_at(&self, place: Place, dtype: DType) -> Option<u128> {
        let Storage::Constant(table) = &self.new.buffers[place.buffer.index()].storage else { return None };
        let rest = table.get(usize::try_from(place.offset).ok()?..).filter(|_| place.strides.0 == 0)?;
        match dtype.bytes() {
            4 => Some(u32::from_le_bytes(*rest.first_chunk()?).into()),
            8 => Some(u64::from_le_bytes(*rest.first_chunk()?).into()),
            _ => None,
        }
    }

    /// A bit for each member whose lane of a vector holds its operand.
    #[inline]
    fn holds_operands(&self, vector: Value, members: &[Value], operand: impl Fn(Value) -> Value) -> u64 {
        let mut previous = None;
        let mut is_right = |lane: u8, old: Value| match self.contents[vector.index()] {
            Contents::Every(_) if previous == Some(old) => true,
            _ => {
                self.holds(self.origin(vector, lane), old) && {
                    previous = Some(old);
                    true
                }
            }
        };
        members
            .iter()
            .zip(0..)
            .fold(0, |bits, (&member, lane)| bits | u64::from(is_right(lane, operand(member))) << lane)
    }

    fn instruction(&mut self, value: Value) -> Verdict<Contents> {
        let (instruction, kind, wrong) = (self.new[value], self.new.kind(value), Fault::WrongLane(value.0));
        require(instruction.operands().iter().all(|&operand| operand < value), wrong)?;
        if let Some(place) = instruction.place() {
            require(self.has_same_terms(place), wrong)?;
        }
        match self.packed.claims[value.index()] {
            Claim::Same(old) => self.same(instruction, kind, old),
            Claim::Lanes(members) => self.lanes(instruction, kind, members),
            Claim::Movement => self.movement(instruction, kind).ok_or(wrong),
        }
    }

    /// Whether a place's list of terms means what the list with its number does in the scalar kernel.
    fn has_same_terms(&self, place: Place) -> bool {
        let (terms, old_terms) = (self.new.terms(place), self.old.terms(place));
        let is_there = |&(old, stride): &(Value, i32)| {
            terms.iter().any(|term| term.1 == stride && self.is_copy(term.0, old))
        };
        terms.len() == old_terms.len() && old_terms.iter().all(is_there)
    }

    fn same(&mut self, new: Instruction, kind: Kind, old: Value) -> Verdict<Contents> {
        let (wanted, wrong) = (self.old[old], Fault::WrongLane(old.0));
        let mut operands = wanted.operands().into_iter();
        let translated = new.map_operands(|operand| {
            let fits = |&old: &Value| {
                self.new.kind(operand) == self.old.kind(old) && self.holds(self.origin(operand, 0), old)
            };
            operands.next().filter(fits).unwrap_or(Value(u32::MAX))
        });
        require(translated == wanted && kind == self.old.kind(old), wrong)?;
        match wanted {
            Instruction::Constant(id) => {
                require(self.new.scalars[id as usize] == self.old.scalars[id as usize], wrong)?
            }
            Instruction::Store(place, _) => self.make_store(old, place)?,
            Instruction::Load(place) | Instruction::Broadcast(place) => {
                require(
                    self.history.reads_alike(self.old, old, self.history.now(place.buffer)),
                    Fault::StaleLoad(old.0),
                )?;
            }
            _ if wanted.is_control() => {
                require(old.0 == self.run.end, Fault::WrongControl)?;
                self.run = run_from(self.old, old.0 + 1);
                self.history.pass_control();
            }
            _ => {}
        }
        Ok(Contents::Whole(old))
    }

    fn make_store(&mut self, store: Value, place: Place) -> Verdict {
        require(self.history.make_store(store, place.buffer), Fault::StoreOrder(store.0))
    }

    fn lanes(&mut self, new: Instruction, kind: Kind, list: List) -> Verdict<Contents> {
        let members = &self.packed.lanes[list.start as usize..][..list.count.into()];
        let (old, wrong) = (self.old, Fault::WrongLane(members.first().map_or(0, |first| first.0)));
        require((1..=kind.lanes.min(63)).contains(&list.count), wrong)?;
        require(members.iter().all(|&member| old.kind(member) == Kind::scalar(kind.dtype)), wrong)?;
        let all_lanes = (1 << list.count) - 1;
        match new {
            Instruction::Apply(overload, vectors) => {
                let method = self.archive.method(overload, kind.lanes).ok_or(wrong)?;
                let is_typed =
                    |at: usize| self.new.kind(vectors[at]) == Kind { dtype: method.inputs[at], ..kind };
                let is_the_op =
                    |&member: &Value| matches!(old[member], Instruction::Apply(own, _) if own == overload);
                require((0..method.arity.into()).all(is_typed) && members.iter().all(is_the_op), wrong)?;
                let feeds = |vector: usize, position: usize| {
                    let operand = |member| {
                        if let Instruction::Apply(_, operands) = old[member] {
                            operands[position]
                        } else {
                            member
                        }
                    };
                    if position < method.arity.into() {
                        self.holds_operands(vectors[vector], members, operand)
                    } else {
                        all_lanes
                    }
                };
                let mut right = feeds(0, 0);
                right &= if right != 0 { feeds(1, 1) } else { 0 };
                if right != all_lanes && method.commutative {
                    right |= feeds(1, 0) & feeds(0, 1);
                }
                require(right & feeds(2, 2) == all_lanes, wrong)?;
            }
            Instruction::Store(place, vector) => {
                let bytes = kind.dtype.bytes();
                let is_whole = u32::from(list.count) * bytes == self.archive.machine().vector_bytes;
                require(is_whole && list.count == kind.lanes && self.new.kind(vector) == kind, wrong)?;
                for (&member, lane) in members.iter().zip(0..) {
                    let Instruction::Store(wanted, value) = old[member] else { return Err(wrong) };
                    let offset = place.offset.wrapping_add_unsigned(u32::from(lane) * bytes);
                    require(
                        wanted == Place { offset, ..place } && self.holds(self.origin(vector, lane), value),
                        wrong,
                    )?;
                    self.make_store(member, wanted)?;
                }
            }
            _ => return Err(wrong),
        }
        Ok(Contents::Members(list))
    }

    /// Whether lanes may be taken from a value for one of this kind: from a vector as wide, or from a scalar float.
    fn suits(&self, source: Value, kind: Kind) -> bool {
        let given = self.new.kind(source);
        let is_opaque = matches!(self.contents[source.index()], Contents::Whole(_)) && given.lanes > 1;
        !is_opaque
            && given.dtype == kind.dtype
            && (given.lanes == kind.lanes || given.lanes == 1 && kind.dtype.is_inexact())
    }

    fn moved(&mut self, kind: Kind, lane: impl Fn(&Self, u8) -> Option<Lane>) -> Contents {
        let start = self.moved.len() as u32;
        (0..kind.lanes).for_each(|position| self.moved.push(lane(self, position)));
        Contents::Moved(start)
    }

    fn movement(&mut self, instruction: Instruction, kind: Kind) -> Option<Contents> {
        let vector_bytes = self.archive.machine().vector_bytes;
        let fills = kind.dtype.bytes() * u32::from(kind.lanes) == vector_bytes;
        let copy =
            instruction.place().and_then(|place| place.buffer.index().checked_sub(self.old.buffers.len()));
        let copy = copy.filter(|&id| {
            !matches!(self.new.buffers[self.old.buffers.len() + id].storage, Storage::Constant(_))
        });
        Some(match (instruction, copy) {
            (Instruction::Splat(source), _) if self.new.kind(source) == Kind::scalar(kind.dtype) => {
                Contents::Every(self.origin(source, 0)?)
            }
            (Instruction::Reinterpret(source), _) if kind.lanes == 1 && kind.dtype.is_inexact() => {
                self.suits(source, Kind { lanes: self.new.kind(source).lanes, ..kind }).then_some(())?;
                Contents::Every(self.origin(source, 0)?)
            }
            (Instruction::Shuffle(shuffle @ (Shuffle::Even(bytes) | Shuffle::Odd(bytes)), sources), _) => {
                let block = (u32::from(bytes) * u32::from(kind.lanes) / vector_bytes) as u8;
                (block.is_power_of_two() && sources.iter().all(|&source| self.suits(source, kind)))
                    .then_some(())?;
                self.moved(kind, |this, lane| {
                    let from = if shuffle == Shuffle::Odd(bytes) { lane | block } else { lane & !block };
                    this.origin(sources[usize::from(lane & block != 0)], from)
                })
            }
            (Instruction::Permute([a, b, numbers]), _)
                if fills && self.suits(a, kind) && self.suits(b, kind) =>
            {
                let (Instruction::Load(place), given) = (self.new[numbers], self.new.kind(numbers)) else {
                    return None;
                };
                (given.dtype == DType::U32 && given.lanes > 1).then_some(())?;
                self.moved(kind, |this, lane| {
                    let offset = place.offset.wrapping_add_unsigned(u32::from(lane) * kind.dtype.bytes());
                    // The numbers count words, and a wide lane must take both of another's.
                    let number = match this.constant_at(Place { offset, ..place }, kind.dtype)? {
                        word if kind.dtype.bytes() == 4 => word,
                        words => {
                            Some(words as u32 as u128).filter(|low| low % 2 == 0 && words >> 32 == low + 1)?
                                / 2
                        }
                    };
                    let number = u8::try_from(number).ok()?;
                    number
                        .checked_sub(kind.lanes)
                        .map_or_else(|| this.origin(a, number), |number| this.origin(b, number))
                })
            }
            (Instruction::Store(place, vector), Some(copy)) => {
                let is_private = matches!(
                    self.new.buffers[place.buffer.index()].storage,
                    Storage::Scratch | Storage::Local(_)
                );
                let is_first = self.copies[copy].replace((vector, self.run.start)).is_none();
                (is_private
                    && is_first
                    && fills
                    && place == Place::at(place.buffer, 0)
                    && self.suits(vector, kind))
                .then_some(())?;
                Contents::Nothing
            }
            (Instruction::Load(place) | Instruction::Broadcast(place), Some(copy)) => {
                let ((vector, run), bytes) = (self.copies[copy]?, kind.dtype.bytes() as i32);
                let is_one_element = kind.lanes == 1 || matches!(instruction, Instruction::Broadcast(_));
                let is_a_lane = place.strides.0 == 0
                    && place.offset % bytes == 0
                    && self.new.kind(vector).dtype == kind.dtype;
                (is_one_element && is_a_lane && run == self.run.start).then_some(())?;
                Contents::Every(self.origin(vector, u8::try_from(place.offset / bytes).ok()?)?)
            }
            (Instruction::Load(place) | Instruction::Broadcast(place), None) => {
                Contents::Fetched(self.history.now(place.buffer))
            }
            (Instruction::Constant(_), _) => Contents::Fetched(Time::default()),
            _ => return None,
        })
    }
}
