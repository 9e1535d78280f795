//! Drops the groups of packs that would cost more than they save. Costs are in instructions, roughly.

use std::hash::{Hash, Hasher};

use roneo_stencil_db::Implementation;
use roneo_types::DType;
use rustc_hash::{FxHashMap, FxHasher};

use super::ports::Ports;
use super::{NO_PACK, Pack, Packs};
use crate::backend::stencils::Stencils;
use crate::backend::usage::Usage;
use crate::kernel::{Instruction, Kernel, Value};

/// A group must save this much, and this share of its scalar cost: moving data also adds latency.
const LEAST_SAVING: f32 = 6.0;
const LEAST_SHARE: f32 = 0.1;
const SHUFFLE: f32 = 1.0;
/// The loads and spills that a scalar op brings with it, on average.
const SCALAR_TRAFFIC: f32 = 0.4;
/// A load, which is often a memory operand.
const LOAD: f32 = 0.5;

/// Taking a comparison's operands out of their vectors, and comparing them again.
const RECOMPUTED_TEST: f32 = 3.0;

/// Unseats the members of unprofitable packs, and says whether any pack is left.
pub(super) fn prune(
    kernel: &Kernel,
    usage: &Usage,
    stencils: &Stencils,
    ports: &Ports,
    packs: &mut Packs,
) -> bool {
    let mut kept: Vec<usize> = (0..packs.all.len()).collect();
    let mut groups = Groups((0..packs.all.len()).collect());
    for (id, &pack) in packs.all.iter().enumerate() {
        packs
            .operands(pack)
            .filter_map(|values| packs.producer(values, pack))
            .for_each(|other| groups.join(id, other));
    }
    // Dropping one group makes gathers from it dearer, so the rest are judged once more.
    for _ in 0..2 {
        let accounts = Judge { kernel, usage, stencils, ports, packs }.accounts(&kept, &mut groups);
        let before = kept.len();
        kept.retain(|&id| {
            let (scalar, vector) = accounts[groups.root(id)];
            let pays = scalar - vector >= LEAST_SAVING.max(scalar * LEAST_SHARE);
            let Pack { start, count, .. } = packs.all[id];
            for member in packs.lanes[start as usize..][..count.into()].iter().filter(|_| !pays) {
                packs.seats[member.index()].0 = NO_PACK;
            }
            pays
        });
        if kept.is_empty() || kept.len() == before {
            break;
        }
    }
    !kept.is_empty()
}

/// Packs that pass whole vectors to each other, as a union-find forest.
struct Groups(Vec<usize>);

impl Groups {
    fn root(&mut self, mut id: usize) -> usize {
        while self.0[id] != id {
            self.0[id] = self.0[self.0[id]];
            id = self.0[id];
        }
        id
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}

struct Judge<'a> {
    kernel: &'a Kernel,
    usage: &'a Usage,
    stencils: &'a Stencils<'a>,
    ports: &'a Ports,
    packs: &'a Packs,
}

/// A vector that is put together from others.
struct Gather {
    /// Its sources, whatever their lanes. Gathers with the same ones are columns of one transpose.
    sources: u64,
    pieces: u32,
    /// How many packs use it.
    users: u32,
}

impl Judge<'_> {
    /// For each group's root, its cost as scalars and as vectors.
    fn accounts(&self, kept: &[usize], groups: &mut Groups) -> Vec<(f32, f32)> {
        let packs = self.packs;
        let mut accounts = vec![(0.0, 0.0); packs.all.len()];
        // For each pack: the reads of its lanes by other packs, and whether any is not of the whole vector.
        let mut reads = vec![(0, false); packs.all.len()];
        let mut gathers: FxHashMap<&[Value], Gather> = FxHashMap::default();
        let mut columns: FxHashMap<u64, u32> = FxHashMap::default();
        let mut charges = Vec::new();
        for &id in kept {
            let (pack, root) = (packs.all[id], groups.root(id));
            let (scalar, vector) = self.cost(pack);
            accounts[root] = (
                accounts[root].0 + (scalar + SCALAR_TRAFFIC) * f32::from(pack.count),
                accounts[root].1 + vector,
            );
            for (position, values) in packs.operands(pack).enumerate() {
                if packs.operands(pack).take(position).any(|earlier| earlier == values) {
                    continue;
                }
                if let Some(producer) = packs.producer(values, pack) {
                    reads[producer].0 += u32::from(pack.count);
                } else if matches!(self.kernel[values[0]], Instruction::Constant(_))
                    && self.kernel.kind(values[0]).dtype != DType::Bool
                {
                    accounts[root].1 += LOAD / 2.0;
                } else {
                    for value in values {
                        if let Some(read) = reads.get_mut(packs.seats[value.index()].0 as usize) {
                            *read = (read.0 + 1, true);
                        }
                    }
                    let gather = gathers.entry(values).or_insert_with(|| {
                        let gather = self.gather(values, pack.width);
                        *columns.entry(gather.sources).or_default() += 1;
                        gather
                    });
                    gather.users += 1;
                    charges.push((root, values));
                }
            }
        }
        for (root, values) in charges {
            let Gather { sources, pieces, users } = gathers[values];
            let alone = pieces as f32 * LOAD + (pieces - 1) as f32 * SHUFFLE;
            let transpose = pieces as f32 * (LOAD + pieces.next_power_of_two().ilog2() as f32 * SHUFFLE);
            accounts[root].1 += LOAD / 2.0 + alone.min(transpose / columns[&sources] as f32) / users as f32;
        }
        for &id in kept {
            let (members, (packed_reads, is_gathered)) = (packs.members(packs.all[id]), reads[id]);
            let all_reads: u32 = members.iter().map(|member| self.usage.users[member.index()]).sum();
            let scalar_reads = all_reads.saturating_sub(packed_reads).min(members.len() as u32);
            let is_mask = self.kernel.kind(members[0]).dtype == DType::Bool;
            let each = if is_mask { RECOMPUTED_TEST } else { LOAD };
            if scalar_reads > 0 || is_gathered {
                accounts[groups.root(id)].1 += 1.0 + scalar_reads as f32 * each;
            }
        }
        accounts
    }

    /// What one member costs as a scalar, and what the pack does.
    fn cost(&self, pack: Pack) -> (f32, f32) {
        let Instruction::Apply(overload, _) = self.kernel[self.packs.members(pack)[0]] else {
            return (1.0, 1.0);
        };
        let latency = self.stencils.ops[overload.op].latency;
        match self.stencils.implementation(overload, pack.width) {
            Ok(Implementation::Call(_)) => (f32::from(latency), f32::from(latency) * 1.5),
            _ => (f32::from(1 + latency / 6), f32::from(1 + latency / 5)),
        }
    }

    fn gather(&self, values: &[Value], width: u8) -> Gather {
        let bytes = self.stencils.machine.vector_bytes / u32::from(width);
        let first_lane = self
            .ports
            .input(self.kernel, values[0])
            .map_or(0, |(_, offset)| offset / bytes % u32::from(width));
        // Each value as a source and a position in it.
        let locate =
            |value: Value| match (self.ports.input(self.kernel, value), self.packs.seats[value.index()]) {
                (Some((_, offset)), _) => ((0, 0), offset / bytes),
                (_, (NO_PACK, _)) => ((1, value.0), 0),
                (_, (pack, lane)) => ((2, pack), lane.into()),
            };
        let (mut sources, mut pieces, mut previous) = (FxHasher::default(), 0, None);
        for &value in values {
            let (source, position) = locate(value);
            let continues = previous
                .is_some_and(|(last, at): (_, u32)| last == source && (position == at || position == at + 1));
            if !continues {
                pieces += 1;
                (source, if source.0 == 0 { position.wrapping_sub(first_lane) } else { 0 })
                    .hash(&mut sources);
            }
            previous = Some((source, position));
        }
        Gather { sources: sources.finish(), pieces, users: 0 }
    }
}
