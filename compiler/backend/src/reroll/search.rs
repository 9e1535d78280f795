//! Finds the repeats that are worth a loop, from the start of the sequence to its end.
//!
//! The periods tried at an item are its distances to later items that start with the same few ops, and the distance
//! between the ends of the last two short repeats, which are often the rows of a longer one.

use std::hash::BuildHasher;

use roneo_ir::kernel::{Instruction, Place, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Policy;
use super::repeat::{Evolution, FEWEST_ITERATIONS, Repeat, TableSlots};
use super::sequence::Sequence;

/// How many periods may fail at one item.
const MOST_FAILURES: usize = 4;
/// The comparisons that the search may waste at first. It earns one more for each item that it passes, and tries
/// nothing while it is in debt, which keeps it quick on any program.
const SAVINGS: usize = 2048;
/// How often the items of a loop may be compared for nothing.
const FREE_PASSES: usize = 16;
/// What it costs to try a period at all, in comparisons.
const TRIAL_COST: usize = 8;
/// The instructions that start and end a loop.
const LOOP_COST: usize = 8;

pub(super) struct Search<'a> {
    sequence: &'a Sequence<'a>,
    policy: Policy,
    /// For each rank: a byte for each of the next eight ops, and the next rank at which the same ones start.
    ops_ahead: Vec<u64>,
    next_alike: Vec<u32>,
    rank: usize,
    /// Where the shortest repeat at the latest item that had one ended.
    latest_end: usize,
    /// The comparisons made in vain.
    spent: usize,
}

impl<'a> Search<'a> {
    pub fn new(sequence: &'a Sequence<'a>, policy: Policy) -> Self {
        let (kernel, count) = (sequence.kernel, sequence.items.len());
        let (mut next_alike, mut ops_ahead) = (vec![0; count], vec![0_u64; count]);
        let (mut latest, mut ops) = (FxHashMap::default(), 0);
        for (rank, &item) in sequence.items.iter().enumerate().rev() {
            let follows = |operand| sequence.rank(operand).is_some_and(|other| other + 1 == rank);
            let outline: Instruction = kernel[item]
                .map_operands(|operand| Value(follows(operand).into()))
                .map_place(|place| Place { offset: 0, ..place });
            ops = ops << 8 | FxBuildHasher.hash_one(outline) & 0xff;
            (ops_ahead[rank], next_alike[rank]) = (ops, latest.insert(ops, rank as u32).unwrap_or(u32::MAX));
        }
        Search { sequence, policy, ops_ahead, next_alike, rank: 0, latest_end: 0, spent: 0 }
    }

    pub fn next(&mut self, slots: &TableSlots) -> Option<Repeat> {
        loop {
            self.rank = self.rank.max(self.spent.saturating_sub(SAVINGS));
            if self.rank >= self.sequence.items.len() {
                return None;
            }
            let spent = self.spent;
            let (best, reach) = self.best_here(slots);
            self.rank = best.as_ref().map_or(reach, Repeat::end);
            if let Some(repeat) = best {
                self.spent =
                    spent.max(self.spent.saturating_sub(FREE_PASSES * (repeat.end() - repeat.start)));
                return Some(repeat);
            }
        }
    }

    /// The repeat from the current item that saves most, and the rank from which to look for another if none pays.
    fn best_here(&mut self, slots: &TableSlots) -> (Option<Repeat>, usize) {
        let (start, mut best) = (self.rank, (None, self.policy.least_saving));
        let (mut alike, mut failures, mut reach) = (start, 0, None);
        while failures < MOST_FAILURES && self.next_alike[alike] != u32::MAX {
            alike = self.next_alike[alike] as usize;
            let Some(repeat) = self.repeat(slots, start, alike - start) else {
                failures += 1;
                continue;
            };
            // What repeats this repeat starts again after it.
            let (end, period) = (repeat.end(), repeat.period);
            while (self.next_alike[alike] as usize) < end {
                alike = self.next_alike[alike] as usize;
            }
            self.consider(slots, repeat, &mut best);
            if reach.is_none() {
                reach = Some(end - period);
                let row = end.saturating_sub(std::mem::replace(&mut self.latest_end, end));
                if let Some(rows) = (row >= end - start).then(|| self.repeat(slots, start, row)).flatten() {
                    self.consider(slots, rows, &mut best);
                }
            }
        }
        (best.0, reach.unwrap_or(start + 1))
    }

    /// Makes a repeat the `best` if it saves more than that does.
    fn consider(&mut self, slots: &TableSlots, repeat: Repeat, best: &mut (Option<Repeat>, usize)) {
        let Some(repeat) = self.lengthened(slots, repeat) else { return };
        // First iterations that read other memory than the rest would make a list of a whole stream.
        let skipped = repeat.irregular_start(self.sequence, slots);
        let peeled =
            skipped.and_then(|count| self.repeat(slots, repeat.start + count * repeat.period, repeat.period));
        for repeat in peeled.into_iter().chain([repeat]) {
            let saving = self.saving(&repeat);
            if saving >= best.1 {
                *best = (Some(repeat), saving);
            }
        }
    }

    fn repeat(&mut self, slots: &TableSlots, start: usize, period: usize) -> Option<Repeat> {
        // Most periods fail on their ops alone.
        let ops_at = |iteration: usize| {
            self.ops_ahead.get(start + iteration * period + period / 2).map(|ops| ops & 0xff)
        };
        if (1..FEWEST_ITERATIONS).any(|iteration| ops_at(iteration) != ops_at(0)) {
            return None;
        }
        let found = Repeat::at(self.sequence, slots, start, period);
        let compared = found.as_ref().map_or_else(|&matched| matched, |repeat| repeat.end() - repeat.start);
        self.spent += TRIAL_COST + compared;
        found.ok()
    }

    /// The repeat with enough iterations taken together for a body, leaving as few over as can be.
    fn lengthened(&mut self, slots: &TableSlots, repeat: Repeat) -> Option<Repeat> {
        let loads = repeat
            .streams
            .iter()
            .filter(|stream| matches!(stream.evolution, Evolution::Strided(..) | Evolution::Tabulated));
        let body = repeat.period + loads.count() + repeat.live_outs(self.sequence).len();
        let fewest = self.policy.shortest_body.div_ceil(body);
        let lanes = if repeat.count >= FEWEST_ITERATIONS * self.policy.lanes { self.policy.lanes } else { 1 };
        // Whole vectors, and whole periods of its lists.
        let unit =
            (0..).step_by(repeat.list_period(self.sequence, slots)).skip(1).find(|unit| unit % lanes == 0)?;
        let fewest = fewest.next_multiple_of(unit);
        if fewest == 1 {
            return Some(repeat);
        }
        let together =
            (fewest..2 * fewest).step_by(unit).min_by_key(|together| together + repeat.count % together)?;
        (repeat.count >= FEWEST_ITERATIONS * together)
            .then(|| self.repeat(slots, repeat.start, repeat.period * together))?
    }

    /// The instructions that a loop removes; none if moving its operands would slow it by much.
    fn saving(&self, repeat: &Repeat) -> usize {
        let sequence = self.sequence;
        let (mut loads, mut lists, mut carries) = (0, 0, 0);
        for &stream in &repeat.streams {
            match stream.evolution {
                Evolution::Invariant => {}
                Evolution::Carried(_) => carries += 1,
                _ if repeat.is_computed_list(sequence, stream) => lists += 1,
                Evolution::Tabulated | Evolution::Strided(..) => loads += 1,
            }
        }
        if 2 * lists + carries > repeat.period / 2 {
            return 0;
        }
        let live_outs = repeat.live_outs(sequence).len();
        let cost = LOOP_COST + live_outs + carries + lists * (2 * repeat.count + 1);
        ((repeat.count - 1) * (repeat.period + loads)).saturating_sub(cost)
    }
}
