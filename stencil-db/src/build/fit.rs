//! Derives a piece's holes from its samples.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::elf::Constant;
use super::plan::{Plan, column};
use crate::index::{REGISTER_FIELDS, Relocation, Run};

/// Runs address a piece in 8-byte words, with one byte.
const MAX_BYTES: usize = 2048;

/// A stencil's code for one choice of operands, or with runs for all that a plan covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Code {
    pub bytes: Vec<u8>,
    pub runs: Vec<Run>,
    pub relocations: Vec<Relocation<Constant>>,
}

/// The template and runs that give every sample, if each bit of code is constant or follows an operand bit.
pub(super) fn fit(plan: &Plan, samples: &[Code]) -> Result<Code, String> {
    let first = &samples[0];
    if samples
        .iter()
        .any(|other| other.bytes.len() != first.bytes.len() || other.relocations != first.relocations)
    {
        return Err("changes length with its operands".to_owned());
    }
    if first.bytes.len() > MAX_BYTES {
        return Err(format!("is longer than {MAX_BYTES} bytes"));
    }
    let mut runs = Vec::<Run>::new();
    let mut uses = BTreeMap::<u64, usize>::new();
    for position in 0..first.bytes.len() * 8 {
        let column =
            column(samples.iter().map(|sample| sample.bytes[position / 8] >> (position % 8) & 1 != 0));
        if column == 0 {
            continue;
        }
        let source = plan
            .sources
            .get(&column)
            .ok_or_else(|| format!("has a bit in byte {} that follows no operand", position / 8))?;
        *uses.entry(column).or_default() += 1;
        let (word, to) = ((position / 64) as u8, (position % 64) as u8);
        match runs.last_mut() {
            Some(run)
                if (run.word, run.to + run.bits) == (word, to)
                    && source.bits.contains(&(run.from + run.bits)) =>
            {
                run.bits += 1
            }
            _ => runs.push(Run { word, to, from: source.bits[0], bits: 1 }),
        }
    }

    // Chance matches single bits; an instruction names a register or number whole.
    for field in 0..=REGISTER_FIELDS {
        let sources = plan.sources.iter().filter(|(_, source)| source.field == field);
        let counts: Vec<_> = sources
            .map(|(column, source)| (uses.get(column).copied().unwrap_or(0), source.bits.len()))
            .collect();
        let times = counts.first().map_or(0, |(count, bits)| count / bits);
        if counts.iter().any(|(count, bits)| *count != times * bits) {
            return Err("holds only some bits of an operand".to_owned());
        }
    }

    let mut bytes = first.bytes.clone();
    runs.iter().for_each(|run| run.toggle(&mut bytes, plan.choices[0].word));
    Ok(Code { bytes, runs, relocations: first.relocations.clone() })
}
