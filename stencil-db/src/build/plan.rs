//! Chooses the registers and numbers that a stencil is sampled with.
//!
//! Across the samples, each operand bit has a column of values. If all columns differ, from each other, from
//! their complements and from a constant, then a bit of code that has one of them follows that operand bit.

use std::collections::BTreeMap;

use super::registers::RegisterFile;
use crate::index::{FIELD_BITS, NUMBER_SHIFT, REGISTER_FIELDS};
use crate::{Reg, RegSet};

const MAX_SAMPLES: usize = 12;
/// Every register of a bank this small is sampled. Such CPUs give single registers special roles, and a
/// compiler that is short of temporaries borrows one; either shows only when that register is an operand.
const SMALL_BANK: u32 = 5;
/// Compilers have special forms for numbers up to this many steps, and for powers of two.
const SPECIAL_STEPS: u32 = 8;

/// The multiples of `step` from `min` to `max`, which is a run of one bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Numbers {
    pub min: u32,
    pub max: u32,
    pub step: u32,
}

/// The operands that one piece takes: a bank for each field that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Domain {
    pub banks: [RegSet; REGISTER_FIELDS],
    pub numbers: Option<Numbers>,
}

/// The operands of one sample.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Choice {
    pub registers: [Option<Reg>; REGISTER_FIELDS],
    pub number: u32,
    /// The same, as the operand word that runs read.
    pub word: u64,
}

/// The bits of one field that have one column. There are several if they move together in the whole bank.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub field: usize,
    /// Positions in the operand word.
    pub bits: Vec<u8>,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub choices: Vec<Choice>,
    /// By [`column`].
    pub sources: BTreeMap<u64, Source>,
}

/// A bit's values across samples, inverted if need be so that the first is zero.
pub(super) fn column(mut bits: impl Iterator<Item = bool>) -> u64 {
    let first = bits.next().unwrap_or(false);
    bits.enumerate().fold(0, |column, (sample, bit)| column | u64::from(bit != first) << sample)
}

/// A fixed sequence, so that a build does not depend on a library's generator.
struct Random(u64);

impl Random {
    fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        items.get((((self.0 >> 32) * items.len() as u64) >> 32) as usize).copied()
    }
}

/// The bits that vary among `values`, in groups that move together.
fn varying_bits(values: &[u8]) -> Vec<Vec<u8>> {
    let mut groups = BTreeMap::<u64, Vec<u8>>::new();
    for bit in 0..FIELD_BITS as u8 {
        groups.entry(column(values.iter().map(|value| value >> bit & 1 != 0))).or_default().push(bit);
    }
    groups.remove(&0);
    groups.into_values().collect()
}

impl Numbers {
    /// The top bit is left out if every number has it.
    fn varying_bits(self) -> impl Iterator<Item = u32> {
        let top = self.max.ilog2();
        self.step.ilog2()..top + u32::from(self.min < 1 << top)
    }
}

impl Plan {
    /// A plan with few samples, or `None` if the banks have too few registers to tell the fields apart.
    pub fn new(file: &RegisterFile, domain: &Domain) -> Option<Plan> {
        let mut banks = domain.banks;
        for field in (0..REGISTER_FIELDS).filter(|field| domain.banks[*field].size() == 1) {
            (0..REGISTER_FIELDS)
                .filter(|other| *other != field)
                .for_each(|other| banks[other] = banks[other].except(domain.banks[field]));
        }
        let numbers = |bank: &RegSet| bank.iter().map(|reg| file.number(reg)).collect::<Vec<_>>();
        let groups = banks.each_ref().map(|bank| varying_bits(&numbers(bank)));
        let columns = groups.iter().map(Vec::len).sum::<usize>()
            + domain.numbers.map_or(0, |n| n.varying_bits().count());
        // A third of the columns stay unused, so that code which follows no operand is likely to hit one.
        let enough = |samples: &usize| columns == 0 || (1 << (samples - 1)) > columns * 3 / 2 + 1;
        let mut random = Random(1);
        (1..=MAX_SAMPLES).filter(enough).flat_map(|samples| [samples; 20]).find_map(|samples| {
            let mut plan = Plan { choices: vec![Choice::default(); samples], sources: BTreeMap::new() };
            let mut fields: Vec<usize> =
                (0..REGISTER_FIELDS).filter(|field| domain.banks[*field].size() > 0).collect();
            fields.sort_by_key(|field| banks[*field].size());
            for field in fields {
                (0..300).find_map(|_| {
                    plan.add_registers(file, field, banks[field], &groups[field], &mut random)
                })?;
            }
            if let Some(numbers) = domain.numbers {
                (0..300).find_map(|_| plan.add_numbers(numbers, &mut random))?;
            }
            Some(plan)
        })
    }

    /// Only the first sample need keep its temporaries out of allocated registers, so the column that sets
    /// it apart from all others must mean nothing.
    fn is_free(&self, column: u64) -> bool {
        column != 0 && column != (1 << (self.choices.len() - 1)) - 1 && !self.sources.contains_key(&column)
    }

    fn add_registers(
        &mut self,
        file: &RegisterFile,
        field: usize,
        bank: RegSet,
        groups: &[Vec<u8>],
        random: &mut Random,
    ) -> Option<()> {
        let picks = self.choices.iter().map(|choice| {
            random
                .pick(&bank.iter().filter(|reg| !choice.registers.contains(&Some(*reg))).collect::<Vec<_>>())
        });
        let picks: Vec<Reg> = picks.collect::<Option<_>>()?;
        if bank.size() <= SMALL_BANK && !bank.iter().all(|reg| picks.contains(&reg)) {
            return None;
        }
        let mut sources = BTreeMap::new();
        for group in groups {
            let column = column(picks.iter().map(|reg| file.number(*reg) >> group[0] & 1 != 0));
            let bits = group.iter().map(|bit| bit + (field * FIELD_BITS) as u8).collect();
            if !self.is_free(column) || sources.insert(column, Source { field, bits }).is_some() {
                return None;
            }
        }
        self.sources.append(&mut sources);
        for (choice, reg) in self.choices.iter_mut().zip(picks) {
            choice.registers[field] = Some(reg);
            choice.word |= u64::from(file.number(reg)) << (field * FIELD_BITS);
        }
        Some(())
    }

    fn add_numbers(&mut self, numbers: Numbers, random: &mut Random) -> Option<()> {
        let mut free: Vec<u64> =
            (0..1 << (self.choices.len() - 1)).filter(|column| self.is_free(*column)).collect();
        let mut values = vec![numbers.max & !(numbers.step - 1); self.choices.len()];
        let mut sources = BTreeMap::new();
        for bit in numbers.varying_bits() {
            let column = random.pick(&free)?;
            free.retain(|other| *other != column);
            let cleared = column << 1 ^ random.pick(&[0, !0])?;
            (0..)
                .zip(&mut values)
                .for_each(|(sample, value)| *value ^= ((cleared >> sample & 1) as u32) << bit);
            sources.insert(
                column,
                Source { field: REGISTER_FIELDS, bits: vec![NUMBER_SHIFT as u8 + bit as u8] },
            );
        }
        // In a field of few bits, the top one must still vary.
        let special = (SPECIAL_STEPS * numbers.step).min(numbers.max / 4);
        let is_plain = |value: &u32| *value >= numbers.min && *value > special && !value.is_power_of_two();
        values.iter().all(is_plain).then(|| {
            self.sources.append(&mut sources);
            for (choice, value) in self.choices.iter_mut().zip(&values) {
                choice.number = *value;
                choice.word |= u64::from(*value) << NUMBER_SHIFT;
            }
        })
    }
}
