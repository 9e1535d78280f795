//! Proves that a rolled kernel does what its original does, by unrolling the new loops.
//!
//! The checker of vectorised kernels first proves that the original may be put in the order of its schedule.
//! Unrolled, the new kernel must run the original's ops, stores and branches, all of them and in their order, on operands that
//! are the original's. Loads and constants may stand anywhere: each is known by what it reads and when.

use roneo_ir::kernel::{Instruction, Kernel, Place, Storage, Value};
use roneo_stencil_db::{Archive, Kind, Machine};

use super::memory::{History, Time, keeps_buffers};
use super::{Verdict, check_vectorisation, require};
use crate::reroll::Rerolled;
use crate::{Error, Fault};

/// What a value of the rolled kernel is now.
#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    Unknown,
    /// This value of the original.
    Value(Value),
    /// This position in the rolled kernel's scalars.
    Constant(u32),
    /// What this load or broadcast gives at a time. The new loop's term is part of its offset.
    Read(Instruction, Time),
}

/// What was stored in a new buffer, as which kind, and within which of the original's loops or `If`s.
type Cell = Option<(Symbol, Kind, Option<Value>)>;

pub(crate) fn check_rerolling(old: &Kernel, rolled: &Rerolled, archive: &Archive) -> Result<(), Error> {
    check_vectorisation(old, &rolled.straight, archive)?;
    let mut unroller = Unroller::new(&rolled.straight.kernel, rolled, archive.machine());
    unroller.run().map_err(|fault| Error::Refused { step: unroller.at.index(), fault })
}

struct Unroller<'a> {
    old: &'a Kernel,
    new: &'a Kernel,
    new_loops: &'a [Value],
    machine: &'a Machine,
    /// The next instruction of the rolled kernel, and the position in the original up to which it has been followed.
    at: Value,
    followed: u32,
    symbols: Vec<Symbol>,
    /// The open new loop, and its iteration.
    iteration: Option<(Value, u32)>,
    history: History,
    /// The copies of the original's loops and `If`s that are open.
    blocks: Vec<Value>,
    /// For each new buffer: the size of its cells, and those.
    tables: Vec<(u32, Vec<Cell>)>,
}

impl<'a> Unroller<'a> {
    fn new(old: &'a Kernel, rolled: &'a Rerolled, machine: &'a Machine) -> Self {
        Unroller {
            old,
            new: &rolled.kernel,
            new_loops: &rolled.loops,
            machine,
            at: Value(0),
            followed: 0,
            symbols: vec![Symbol::Unknown; rolled.kernel.instructions.len()],
            iteration: None,
            history: History::of(old, machine),
            blocks: Vec::new(),
            tables: vec![(0, Vec::new()); rolled.kernel.buffers.len().saturating_sub(old.buffers.len())],
        }
    }

    fn run(&mut self) -> Verdict {
        while self.at.index() < self.new.instructions.len() {
            match self.new[self.at] {
                Instruction::Loop(count) if self.new_loops.binary_search(&self.at).is_ok() => {
                    self.unroll(count)?
                }
                _ => self.instruction()?,
            }
        }
        require(self.next_original().is_none(), Fault::WrongControl)?;
        keeps_buffers(self.old, self.new, |new, old| {
            self.symbols.get(new.index()) == Some(&Symbol::Value(old))
        })
    }

    fn unroll(&mut self, count: u32) -> Verdict {
        let (new, head) = (self.new, self.at);
        let mut carried = Vec::new();
        while let Some(&Instruction::Carry(first)) = new.instructions.get(head.index() + 1 + carried.len()) {
            carried.push(first);
        }
        let carries = (head.0 + 1..head.0 + 1 + carried.len() as u32).map(Value);
        let body = super::run_from(new, head.0 + 1 + carried.len() as u32);
        let mut bottom = new.instructions[body.end as usize..].iter().copied();
        let nexts = carries.clone().map(|carry| match bottom.next() {
            Some(Instruction::Next(given, next)) if given == carry && next.0 < body.end => Ok(next),
            _ => Err(Fault::WrongControl),
        });
        let nexts = nexts.collect::<Verdict<Vec<_>>>()?;
        require(count > 0 && bottom.next() == Some(Instruction::EndLoop(None)), Fault::WrongControl)?;
        let is_fit = |(carry, (&first, &next)): (Value, (&Value, &Value))| {
            first < head && new.kind(first) == new.kind(carry) && new.kind(next) == new.kind(carry)
        };
        require(carries.clone().zip(carried.iter().zip(&nexts)).all(is_fit), Fault::LoopState)?;

        let mut symbols = Vec::new();
        for iteration in 0..count {
            let given = if iteration == 0 { &carried } else { &nexts };
            symbols.extend(given.iter().map(|value| self.symbols[value.index()]));
            carries
                .clone()
                .zip(symbols.drain(..))
                .for_each(|(carry, symbol)| self.symbols[carry.index()] = symbol);
            (self.iteration, self.at) = (Some((head, iteration)), Value(body.start));
            body.clone().try_for_each(|_| self.instruction())?;
        }
        carries.for_each(|carry| self.symbols[carry.index()] = Symbol::Unknown);
        (self.iteration, self.at) = (None, Value(body.end + nexts.len() as u32 + 1));
        Ok(())
    }

    #[inline]
    fn instruction(&mut self) -> Verdict {
        let (value, instruction) = (self.at, self.new[self.at]);
        let (kind, wrong) = (self.new.kind(value), Fault::WrongRepeat(value.0));
        require(instruction.operands().into_iter().all(|operand| operand < value), wrong)?;
        let terms = instruction.place().map_or(&[][..], |place| self.new.terms(place));
        let is_open = |head: Value| self.iteration.is_some_and(|open| open.0 == head);
        let is_known =
            |term: Value| is_open(term) || term < value && self.new_loops.binary_search(&term).is_err();
        require(terms.iter().all(|term| is_known(term.0)), wrong)?;
        let instruction = instruction.map_place(|place| self.in_this_iteration(place));
        let is_scratch = |place: Place| {
            place.buffer.index() >= self.old.buffers.len()
                && !matches!(self.new.buffers[place.buffer.index()].storage, Storage::Constant(_))
        };
        self.symbols[value.index()] = match instruction {
            Instruction::Constant(id) => Symbol::Constant(id),
            Instruction::Store(place, stored) if is_scratch(place) => {
                require(self.new.kind(stored) == kind, wrong)?;
                // A cell is written once, so the later iterations of the original's loops find it as the first did.
                let contents = (self.symbols[stored.index()], kind, self.blocks.last().copied());
                require(self.cell(place, kind).ok_or(wrong)?.replace(contents).is_none(), wrong)?;
                Symbol::Unknown
            }
            Instruction::Load(place) if is_scratch(place) => {
                let (symbol, stored_as, block) =
                    self.cell(place, kind).and_then(|cell| *cell).ok_or(wrong)?;
                require(stored_as == kind && block.is_none_or(|block| self.blocks.contains(&block)), wrong)?;
                symbol
            }
            Instruction::Load(place) | Instruction::Broadcast(place) => {
                Symbol::Read(instruction, self.history.now(place.buffer))
            }
            _ => Symbol::Value(self.follow(instruction, kind).ok_or(wrong)?),
        };
        self.at.0 += 1;
        Ok(())
    }

    /// The place with the new loop's term added to its offset.
    #[inline]
    fn in_this_iteration(&self, place: Place) -> Place {
        let Some((head, iteration)) = self.iteration else { return place };
        let stride = self.new.terms(place).iter().filter(|term| term.0 == head).map(|term| i64::from(term.1));
        let offset = i64::from(place.offset) + stride.sum::<i64>() * i64::from(iteration);
        Place { offset: offset.try_into().unwrap_or(i32::MIN), ..place }
    }

    /// A place's terms but that of its new loop, which has been added to its offset.
    fn other_terms(&self, place: Place) -> impl Iterator<Item = (Symbol, i32)> {
        let terms =
            self.new.terms(place).iter().filter(|term| self.new_loops.binary_search(&term.0).is_err());
        terms.map(|&(value, stride)| (self.symbols[value.index()], stride))
    }

    /// A cell of a new scratch buffer. All its cells have one size, so no two overlap.
    fn cell(&mut self, place: Place, kind: Kind) -> Option<&mut Cell> {
        let (buffer, bytes) = (&self.new.buffers[place.buffer.index()], self.machine.bytes(kind));
        let keeps_contents = match buffer.storage {
            Storage::Scratch => true,
            Storage::Local(head) => self.blocks.contains(&head),
            _ => false,
        };
        let is_plain = keeps_contents && self.other_terms(place).next().is_none();
        let (size, cells) = &mut self.tables[place.buffer.index() - self.old.buffers.len()];
        if cells.is_empty() {
            (*size, *cells) = (bytes, vec![None; (buffer.bytes / bytes) as usize]);
        }
        let offset = u32::try_from(place.offset).ok().filter(|offset| offset % bytes == 0)?;
        cells.get_mut((offset / bytes) as usize).filter(|_| is_plain && *size == bytes)
    }

    /// The original's next instruction that is neither a load nor a constant.
    #[inline]
    fn next_original(&mut self) -> Option<Value> {
        use Instruction::{Broadcast, Constant, Load};
        let rest = &self.old.instructions[self.followed as usize..];
        let skipped = rest.iter().position(|next| !matches!(next, Constant(_) | Load(_) | Broadcast(_)))?;
        self.followed += skipped as u32 + 1;
        Some(Value(self.followed - 1))
    }

    /// The original's next instruction, if this one does the same.
    #[inline]
    fn follow(&mut self, instruction: Instruction, kind: Kind) -> Option<Value> {
        let original = self.next_original()?;
        let wanted = self.old[original];
        let mut operands = wanted.operands().into_iter();
        let translated = instruction
            .map_operands(|new| operands.next().filter(|&old| self.holds(new, old)).unwrap_or(Value::UNSET));
        if !self.is_same(translated, wanted) || kind != self.old.kind(original) {
            return None;
        }
        match wanted {
            Instruction::Store(place, _) => self.history.make_store(original, place.buffer).then_some(())?,
            _ if wanted.is_control() => {
                self.history.pass_control();
                match wanted {
                    Instruction::Loop(_) | Instruction::If(_) => self.blocks.push(self.at),
                    Instruction::EndLoop(_) | Instruction::EndIf => _ = self.blocks.pop(),
                    _ => {}
                }
            }
            _ => {}
        }
        Some(original)
    }

    /// Whether two instructions are equal, taking each one's place as its own kernel does.
    #[inline]
    fn is_same(&self, new: Instruction, old: Instruction) -> bool {
        let Some((place, wanted)) = new.place().zip(old.place()) else { return new == old };
        let terms = self.old.terms(wanted).iter().map(|&(value, stride)| (Symbol::Value(value), stride));
        new.map_place(|place| Place { strides: wanted.strides, ..place }) == old
            && self.other_terms(place).eq(terms)
    }

    /// Whether a value of the rolled kernel is now one of the original.
    #[inline]
    fn holds(&self, new: Value, old: Value) -> bool {
        let (kind, wanted) = (self.old.kind(old), self.old[old]);
        self.new.kind(new) == kind
            && match (self.symbols[new.index()], self.old.known(old)) {
                (Symbol::Value(held), _) => held == old,
                (Symbol::Constant(id), Some(scalar)) => self.new.scalars[id as usize] == scalar,
                (Symbol::Read(Instruction::Load(place), _), Some(scalar)) => {
                    let Storage::Constant(table) = &self.new.buffers[place.buffer.index()].storage else {
                        return false;
                    };
                    let found = usize::try_from(place.offset).ok().and_then(|offset| table.get(offset..));
                    kind.lanes == 1
                        && self.other_terms(place).next().is_none()
                        && found.is_some_and(|found| found.starts_with(scalar.bytes()))
                }
                (Symbol::Read(read, time), None) => {
                    self.is_same(read, wanted) && self.history.reads_alike(self.old, old, time)
                }
                _ => false,
            }
    }
}
