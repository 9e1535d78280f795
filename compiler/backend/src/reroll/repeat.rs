//! Matches a stretch of the sequence against itself, a period further on.

use roneo_ir::kernel::{Instruction, Place, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::sequence::Sequence;

/// Any two addresses are a stride apart: it takes a third to make a pattern.
pub(super) const FEWEST_ITERATIONS: usize = 3;

/// More carries than this would be copied from slot to slot, and would hide the repetition within the body.
const MOST_CARRIES: usize = 32;

const LONGEST_LIST_PERIOD: usize = 16;

/// Where the results of earlier loops are kept.
pub(super) type TableSlots = FxHashMap<Value, Place>;

/// `count` iterations of `period` items each, from the rank `start`.
pub(super) struct Repeat {
    pub start: usize,
    pub period: usize,
    pub count: usize,
    pub body: Vec<BodyInst>,
    pub streams: Vec<Stream>,
}

/// One item of the body.
pub(super) struct BodyInst {
    pub sources: SmallVec<[OperandSource; 3]>,
    /// How far its place, if it has one, moves in an iteration.
    pub stride: i32,
}

/// Where an operand comes from.
#[derive(Clone, Copy)]
pub(super) enum OperandSource {
    /// This step of the same iteration.
    Local(u32),
    /// This position in [`Repeat::streams`].
    Stream(u32),
}

/// The values, one an iteration, that come into the body from outside.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub evolution: Evolution,
    /// The step that first reads it, and as which operand.
    step: u32,
    operand: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evolution {
    /// One value throughout.
    Invariant,
    /// This step of the iteration before.
    Carried(u32),
    /// This load, and others that are each so many bytes further.
    Strided(Instruction, i32),
    /// Any values from before the loop.
    Tabulated,
}

impl Repeat {
    /// The longest repeat with this start and period, or else how many items matched.
    pub fn at(sequence: &Sequence, slots: &TableSlots, start: usize, period: usize) -> Result<Repeat, usize> {
        let most = (sequence.items.len() - start) / period;
        if most < FEWEST_ITERATIONS {
            return Err(0);
        }
        let repeat = Repeat { start, period, count: 2, body: Vec::new(), streams: Vec::new() };
        let mut matcher =
            Matcher { sequence, slots, repeat, by_first_values: FxHashMap::default(), carries: 0 };
        for step in 0..period {
            let learnt = matcher.learn(step).ok_or(step)?;
            matcher.repeat.body.push(learnt);
        }
        while matcher.repeat.count < most && matcher.continues() {
            matcher.repeat.count += 1;
        }
        if matcher.repeat.count < FEWEST_ITERATIONS { Err(2 * period) } else { Ok(matcher.repeat) }
    }

    /// The rank that follows it.
    pub fn end(&self) -> usize {
        self.start + self.period * self.count
    }

    #[inline]
    fn rank(&self, iteration: usize, step: usize) -> usize {
        self.start + iteration * self.period + step
    }

    #[inline]
    pub fn item(&self, sequence: &Sequence, iteration: usize, step: usize) -> Value {
        sequence.items[self.rank(iteration, step)]
    }

    /// A stream's value in an iteration.
    #[inline]
    pub fn value(&self, sequence: &Sequence, stream: Stream, iteration: usize) -> Value {
        let reader = self.item(sequence, iteration, stream.step as usize);
        sequence.kernel[reader].operands()[usize::from(stream.operand)]
    }

    /// Whether a stream is a list that the step must write, as it is not of scalar constants alone.
    pub fn is_computed_list(&self, sequence: &Sequence, stream: Stream) -> bool {
        let kernel = sequence.kernel;
        let mut values = (0..self.count).map(|iteration| self.value(sequence, stream, iteration));
        stream.evolution == Evolution::Tabulated
            && values.any(|value| kernel.known(value).is_none() || kernel.kind(value).lanes > 1)
    }

    /// How many iterations come before those in which every computed list lies evenly spaced in memory, or else one.
    /// None if it has no such list.
    pub fn irregular_start(&self, sequence: &Sequence, slots: &TableSlots) -> Option<usize> {
        let regular_from = |&stream: &Stream| {
            let load = |iteration| self.load(sequence, slots, self.value(sequence, stream, iteration));
            let stride = |iteration| distance(load(iteration)?, load(iteration + 1)?);
            (1..self.count / 2)
                .find(|&at| stride(at).is_some_and(|bytes| stride(at + 1) == Some(bytes)))
                .unwrap_or(1)
        };
        self.streams.iter().filter(|&&stream| self.is_computed_list(sequence, stream)).map(regular_from).max()
    }

    /// After how many iterations its computed lists come back to the same evenly spaced memory, as when they take two
    /// tables in turn. One if they never do.
    pub fn list_period(&self, sequence: &Sequence, slots: &TableSlots) -> usize {
        let lists: Vec<_> =
            self.streams.iter().filter(|&&stream| self.is_computed_list(sequence, stream)).collect();
        let is_period = |period: usize, stream: Stream| {
            let load = |iteration| self.load(sequence, slots, self.value(sequence, stream, iteration));
            let stride = |iteration| distance(load(iteration)?, load(iteration + period)?);
            let is_even = |at| stride(at).is_some_and(|bytes| stride(at + period) == Some(bytes));
            (self.count / 2..self.count / 2 + period).all(is_even)
        };
        let mut periods = 1..=LONGEST_LIST_PERIOD.min(self.count / (2 * FEWEST_ITERATIONS));
        periods.find(|&period| lists.iter().all(|&&stream| is_period(period, stream))).unwrap_or(1)
    }

    /// The load that would give a value within the loop.
    fn load(&self, sequence: &Sequence, slots: &TableSlots, value: Value) -> Option<Instruction> {
        match sequence.rank(value) {
            Some(_) if !sequence.is_in_scope(value, sequence.items[self.start]) => None,
            Some(_) => slots.get(&value).copied().map(Instruction::Load),
            None => Some(sequence.kernel[value]).filter(|floating| floating.place().is_some()),
        }
    }

    /// The steps whose results later code needs from any iteration but the last, which the loop leaves behind.
    pub fn live_outs(&self, sequence: &Sequence) -> Vec<usize> {
        let last = sequence.position(sequence.items[self.end() - 1]);
        let is_needed = |iteration, step| sequence.last_use(self.item(sequence, iteration, step)) > last;
        (0..self.period)
            .filter(|&step| (0..self.count - 1).any(|iteration| is_needed(iteration, step)))
            .collect()
    }
}

struct Matcher<'a> {
    sequence: &'a Sequence<'a>,
    slots: &'a TableSlots,
    repeat: Repeat,
    by_first_values: FxHashMap<[Value; 2], u32>,
    carries: usize,
}

impl Matcher<'_> {
    /// Takes a step's pattern from the first two iterations.
    fn learn(&mut self, step: usize) -> Option<BodyInst> {
        let kernel = self.sequence.kernel;
        let [first, second] = [0, 1].map(|iteration| self.repeat.item(self.sequence, iteration, step));
        if kernel[first].is_control() || matches!(kernel[first], Instruction::Clamp(..)) {
            return None;
        }
        let stride = distance(kernel[first], kernel[second]).filter(|_| self.are_of_a_kind(first, second))?;
        let operands = kernel[first].operands().into_iter().zip(kernel[second].operands()).zip(0..);
        let sources = operands.map(|((a, b), operand)| self.source([a, b], step as u32, operand));
        Some(BodyInst { sources: sources.collect::<Option<_>>()?, stride })
    }

    fn source(&mut self, values: [Value; 2], step: u32, operand: u8) -> Option<OperandSource> {
        let (&Repeat { start, period, .. }, [first, second]) = (&self.repeat, values);
        let steps = values.map(|value| self.sequence.rank(value).and_then(|rank| rank.checked_sub(start)));
        if let [Some(a), b] = steps {
            return (b == Some(a + period)).then_some(OperandSource::Local(a as u32));
        }
        if let Some(&known) = self.by_first_values.get(&values) {
            return Some(OperandSource::Stream(known));
        }
        if !self.is_available(first) || !self.are_of_a_kind(first, second) {
            return None;
        }
        let evolution = match steps[1] {
            Some(earlier) if earlier < period => {
                self.carries += 1;
                (self.carries <= MOST_CARRIES).then_some(Evolution::Carried(earlier as u32))?
            }
            _ if !self.is_available(second) => return None,
            _ if first == second => Evolution::Invariant,
            _ => {
                let loads = self.load(first).zip(self.load(second));
                loads
                    .and_then(|(a, b)| Some(Evolution::Strided(a, distance(a, b)?)))
                    .unwrap_or(Evolution::Tabulated)
            }
        };
        let id = self.repeat.streams.len() as u32;
        self.repeat.streams.push(Stream { evolution, step, operand });
        self.by_first_values.insert(values, id);
        Some(OperandSource::Stream(id))
    }

    /// Whether one more iteration follows the pattern.
    fn continues(&self) -> bool {
        let (sequence, repeat) = (self.sequence, &self.repeat);
        let (kernel, iteration) = (sequence.kernel, repeat.count);
        let is_moved = |from, to, stride| {
            distance(from, to).is_some_and(|bytes| i64::from(bytes) == i64::from(stride) * iteration as i64)
        };
        let is_alike = |(step, learnt): (usize, &BodyInst)| {
            let [first, item] = [0, iteration].map(|iteration| repeat.item(sequence, iteration, step));
            let is_same_source = |(&source, operand)| match source {
                OperandSource::Local(step) => operand == repeat.item(sequence, iteration, step as usize),
                OperandSource::Stream(id) => {
                    operand == repeat.value(sequence, repeat.streams[id as usize], iteration)
                }
            };
            is_moved(kernel[first], kernel[item], learnt.stride)
                && self.are_of_a_kind(first, item)
                && learnt.sources.iter().zip(kernel[item].operands()).all(is_same_source)
        };
        let evolves_alike = |&stream: &Stream| {
            let [first, value] = [0, iteration].map(|iteration| repeat.value(sequence, stream, iteration));
            match stream.evolution {
                Evolution::Invariant => value == first,
                Evolution::Carried(step) => value == repeat.item(sequence, iteration - 1, step as usize),
                _ if !self.is_available(value) || !self.are_of_a_kind(first, value) => false,
                Evolution::Strided(from, stride) => {
                    self.load(value).is_some_and(|to| is_moved(from, to, stride))
                }
                Evolution::Tabulated => true,
            }
        };
        repeat.body.iter().enumerate().all(is_alike) && repeat.streams.iter().all(evolves_alike)
    }

    fn is_available(&self, value: Value) -> bool {
        self.sequence.is_available(value, self.repeat.start)
    }

    fn are_of_a_kind(&self, a: Value, b: Value) -> bool {
        self.sequence.kernel.kind(a) == self.sequence.kernel.kind(b)
    }

    fn load(&self, value: Value) -> Option<Instruction> {
        self.repeat.load(self.sequence, self.slots, value)
    }
}

/// The bytes between the places of two instructions, if they differ in nothing else but their operands.
#[inline]
fn distance(from: Instruction, to: Instruction) -> Option<i32> {
    let bare = |instruction: Instruction| {
        instruction.map_operands(|_| Value(0)).map_place(|place| Place { offset: 0, ..place })
    };
    let offset = |instruction: Instruction| instruction.place().map_or(0, |place| place.offset);
    (bare(from) == bare(to)).then(|| offset(to).checked_sub(offset(from)))?
}
