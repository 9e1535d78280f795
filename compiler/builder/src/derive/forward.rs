//! Forward mode: each node's change follows from those of its operands.

use roneo_ir::graph::{Cond, Loop, NodeId, Operation};
use rustc_hash::FxHashMap;

use super::Copies;
use super::change::{Application, Change};
use super::cone::Cone;
use super::reverse_control::Carried;
use crate::{Arg, Builder, Interior, Result, Substitution};

/// The change in each value that has one.
#[derive(Default)]
pub(super) struct Tangents {
    values: FxHashMap<NodeId, Change>,
    /// For each loop and cond, by the position of its result.
    results: FxHashMap<NodeId, Vec<Option<Change>>>,
}

impl Tangents {
    pub fn get(&self, of: NodeId) -> Option<Change> {
        self.values.get(&of).copied()
    }

    pub fn insert(&mut self, of: NodeId, change: Change) {
        self.values.insert(of, change);
    }
}

impl Builder {
    /// Carries the changes in `tangents` from the cone's starts to its ends.
    pub(super) fn sweep_forward(&mut self, cone: &Cone, tangents: &mut Tangents) -> Result<()> {
        self.for_each_step(cone.steps.iter(), |builder, id| {
            let results = match builder.graph[id].operation.clone() {
                Operation::Loop(it) => builder.loop_forward(&it, &builder.interior(id), tangents)?,
                Operation::Cond(it) => builder.cond_forward(&it, &builder.interior(id), tangents)?,
                Operation::Call(function, arguments) => {
                    builder.call_forward(function, &arguments, tangents)?
                }
                operation => {
                    let change = builder
                        .step_forward(id, operation, tangents)?
                        .map(|it| builder.fit(it, id))
                        .transpose()?;
                    let change = builder.add_changes(tangents.get(id), change)?;
                    tangents.values.extend(change.map(|change| (id, change)));
                    return Ok(());
                }
            };
            tangents.results.insert(id, results);
            Ok(())
        })
    }

    pub(super) fn step_forward(
        &mut self,
        id: NodeId,
        operation: Operation,
        tangents: &Tangents,
    ) -> Result<Option<Change>> {
        let shape = self.dims(id);
        match operation {
            Operation::Apply(overload, operands) => {
                let (at, mut sum) = (Application { overload, operands, result: id, forward: true }, None);
                for (position, operand) in operands[..self.op_set.facts(overload).arity].iter().enumerate() {
                    let Some(change) = tangents.get(*operand) else { continue };
                    let term = self.chain(change, &at, position)?;
                    sum = self.add_changes(sum, term)?;
                }
                Ok(sum)
            }
            Operation::View(x, view) => self
                .arrange(&[x], tangents, |builder, x| builder.view(x[0], view.offset, &view.strides, &shape)),
            Operation::Pack(elements) => self.arrange(&elements, tangents, Builder::pack),
            Operation::Concatenate(parts, axis) => {
                self.arrange(&parts, tangents, |builder, parts| builder.concatenate(parts, axis.into()))
            }
            Operation::Take { array, index } => {
                self.arrange(&[array], tangents, |builder, array| builder.take_row(array[0], index))
            }
            Operation::Put { array, index, row } => self
                .arrange(&[array, row], tangents, |builder, both| builder.put_row(both[0], index, both[1])),
            Operation::Reduce { with, operand, axes } => {
                let terms = tangents
                    .get(operand)
                    .map_or(Ok(None), |change| self.chain_reduction(change, with, operand, id))?;
                terms.map(|terms| terms.map(|terms| self.combine_last("add", terms, axes.into()))).transpose()
            }
            Operation::MatMul(a, b) => {
                let left =
                    tangents.get(a).map(|change| self.multiply_matrices(change, b, false)).transpose()?;
                let right =
                    tangents.get(b).map(|change| self.multiply_matrices(change, a, true)).transpose()?;
                self.add_changes(left, right)
            }
            Operation::Result(owner, position) => Ok(tangents.results[&owner][position as usize]),
            Operation::Routine(routine, [a, b]) => {
                self.routine_forward(routine, [a, b], id, [tangents.get(a), tangents.get(b)])
            }
            _ => Ok(None),
        }
    }

    /// The change in a value that only moves the elements of others; nothing if it is plainly zero.
    fn arrange(
        &mut self,
        parts: &[NodeId],
        tangents: &Tangents,
        make: impl FnOnce(&mut Builder, &[NodeId]) -> Result<NodeId>,
    ) -> Result<Option<Change>> {
        let mut changes: Vec<Option<Change>> = parts.iter().map(|part| tangents.get(*part)).collect();
        let gate = self.share_gate(&mut changes.iter_mut().flatten().collect::<Vec<_>>())?;
        let holes = changes.iter().any(|change| change.is_none_or(|it| it.holes));
        let values: Vec<NodeId> = changes
            .iter()
            .zip(parts)
            .map(|(change, part)| self.change_or_zeros(*change, *part))
            .collect::<Result<_>>()?;
        let value = make(self, &values)?;
        Ok((!self.is_zero(value)?).then_some(Change { value, gate, holes }))
    }

    /// The changes in the `ends` of a body that has just been made again: what they are, and their numbers.
    pub(super) fn body_forward(
        &mut self,
        ends: &[NodeId],
        seeds: impl Iterator<Item = (NodeId, Change)>,
    ) -> Result<(Vec<Carried>, Vec<Arg>)> {
        let mut tangents = Tangents { values: seeds.collect(), ..Tangents::default() };
        let starts: Vec<NodeId> = tangents.values.keys().copied().collect();
        self.sweep_forward(&Cone::new(self, ends, &starts, &starts), &mut tangents)?;
        ends.iter()
            .map(|end| {
                Ok((
                    Carried::of(tangents.get(*end)),
                    Arg::Node(self.change_or_zeros(tangents.get(*end), *end)?),
                ))
            })
            .collect()
    }

    /// The substitution for a copy of a body, and the changes that enter the copy from outside.
    fn entering(&mut self, interior: &Interior, outer: &Tangents) -> Result<(Copies, Vec<(NodeId, Change)>)> {
        let (free, changes): (Vec<_>, Vec<_>) =
            interior.free.iter().filter_map(|free| Some((*free, outer.get(*free)?))).unzip();
        let (copies, variables) = self.isolate(&free)?;
        Ok((copies, variables.into_iter().zip(changes).collect()))
    }

    fn cond_forward(
        &mut self,
        it: &Cond,
        interior: &Interior,
        outer: &Tangents,
    ) -> Result<Vec<Option<Change>>> {
        let (mut found, (mut copies, seeds)) = (Vec::new(), self.entering(interior, outer)?);
        let values = self.cond(it.test, |builder, test| {
            let (region, results) = &it.branches[usize::from(!test)];
            builder.replay(interior, *region, &[], &mut copies)?;
            let ends: Vec<NodeId> =
                results.iter().map(|result| Substitution::get(&copies, *result)).collect();
            let (kinds, values) = builder.body_forward(&ends, seeds.iter().copied())?;
            found.push(kinds);
            Ok(values)
        })?;
        let kinds =
            found[0].iter().zip(&found[1]).map(|(yes, no)| if yes == no { *yes } else { Carried::Holes });
        Ok(kinds.zip(values).map(|(kind, value)| kind.change(value)).collect())
    }

    /// Makes the loop again, with a second carry and stack for the change in each.
    fn loop_forward(
        &mut self,
        it: &Loop,
        interior: &Interior,
        outer: &Tangents,
    ) -> Result<Vec<Option<Change>>> {
        let (count, mut firsts) =
            (it.carries.len(), it.carries.iter().map(|(first, _)| Arg::Node(*first)).collect::<Vec<_>>());
        for (first, _) in &it.carries {
            firsts.push(self.change_or_zeros(outer.get(*first), *first)?.into());
        }
        let initial: Vec<Carried> =
            it.carries.iter().map(|(first, _)| Carried::of(outer.get(*first))).collect();
        let (mut assumed, (mut copies, seeds)) = (initial.clone(), self.entering(interior, outer)?);
        for round in 0.. {
            let mut found = Vec::new();
            let results =
                self.iterate(it.count as usize, it.reverse, &firsts, |builder, counter, carries| {
                    let (carries, changes) = carries.split_at(count);
                    let mut step = builder.replay_body(interior, it, counter, carries, &mut copies)?;
                    let ends: Vec<NodeId> = it
                        .carries
                        .iter()
                        .map(|(_, next)| next)
                        .chain(&it.stacks)
                        .map(|end| Substitution::get(&copies, *end))
                        .collect();
                    let carried = (0..count).filter(|at| builder.dtype(carries[*at]).is_inexact());
                    let carried: Vec<_> = carried
                        .filter_map(|at| Some((carries[at], assumed[at].change(changes[at])?)))
                        .collect();
                    let (kinds, values) =
                        builder.body_forward(&ends, seeds.iter().copied().chain(carried))?;
                    found = kinds;
                    step.carries.extend(&values[..count]);
                    step.stacks = values[count..].to_vec();
                    Ok(step)
                })?;
            // A change that is nothing at the start, or after an iteration, is carried as zeros.
            let mixed =
                |(first, next): (&Carried, &Carried)| if first == next { *next } else { Carried::Holes };
            if Carried::confirm(
                &mut assumed,
                &initial.iter().zip(&found).map(mixed).collect::<Vec<_>>(),
                round,
            ) {
                let cut_short = |kind: Carried| {
                    if it.until.is_some() && kind == Carried::Plain { Carried::Holes } else { kind }
                };
                let values = results.carries[count..].iter().chain(&results.stacks);
                return Ok(found
                    .into_iter()
                    .zip(values)
                    .map(|(kind, value)| cut_short(kind).change(*value))
                    .collect());
            }
        }
        unreachable!("assumptions only rise")
    }
}
