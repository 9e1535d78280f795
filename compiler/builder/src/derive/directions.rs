//! Forward mode in many directions at once: each change has one more axis, the last, with an item for each.
//!
//! A large array's rule is applied to all directions in vectors. Work on scalars and small arrays is taken together
//! instead: its own small Jacobian is written out, without the products that are known to be zero, and multiplies the
//! changes that enter it.

use roneo_ir::graph::{Cond, Loop, NodeId, Operation, Routine};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Copies;
use super::change::{Application, Change};
use super::cone::Cone;
use super::forward::Tangents;
use crate::{Arg, Builder, Interior, Result, Substitution};

/// The most elements of a value that counts as small, and of all that enter one piece of small work.
const SMALL: usize = 32;
const MOST_ENTERING: usize = 96;

/// The changes in the values of one region.
pub(super) struct Directions {
    count: usize,
    changes: FxHashMap<NodeId, NodeId>,
    /// The small work whose change has not been asked for.
    waiting: FxHashSet<NodeId>,
    results: FxHashMap<NodeId, Vec<NodeId>>,
}

impl Builder {
    /// The changes in the `ends`, for these changes in the `starts` of a cone, each in `count` directions.
    pub(super) fn sweep_directions(
        &mut self,
        cone: &Cone,
        count: usize,
        starts: &[(NodeId, NodeId)],
        ends: &[NodeId],
    ) -> Result<Vec<NodeId>> {
        let (waiting, results) = Default::default();
        let mut all = Directions { count, changes: starts.iter().copied().collect(), waiting, results };
        self.for_each_step(cone.steps.iter(), |builder, id| {
            let mut is_small = builder.size(id) <= SMALL
                && !cone.is_start(id)
                && !builder.adds_to_a_row(id)
                && builder.unrolling_cost(id, cone).is_some();
            let is_view = matches!(builder.graph[id].operation, Operation::View(..));
            builder.graph[id].operation.for_each_operand(|x| {
                is_small &= builder.size(x) <= SMALL || (!cone.is_active(x) && !is_view);
            });
            if is_small {
                all.waiting.insert(id);
                return Ok(());
            }
            builder.step_directions(id, &mut all)
        })?;
        ends.iter().map(|end| self.changes_or_zeros(*end, &mut all)).collect()
    }

    /// Whether it adds to a row of a running sum, whose changes would only widen the small Jacobian.
    fn adds_to_a_row(&self, id: NodeId) -> bool {
        let is_row = |x: &NodeId| match self.graph[*x].operation {
            Operation::Take { array, .. } => {
                matches!(self.graph[array].operation, Operation::Carry(_) | Operation::Put { .. })
            }
            _ => false,
        };
        matches!(&self.graph[id].operation, Operation::Apply(it, operands) if it.op == self.known().add && operands.iter().any(is_row))
    }

    fn changes_or_zeros(&mut self, of: NodeId, all: &mut Directions) -> Result<NodeId> {
        match self.changes_in(of, all)? {
            Some(changes) => Ok(changes),
            None => self.zeros(&[self.shape(of), &[all.count]].concat(), self.change_type_of(of)),
        }
    }

    /// The changes in a value, which are made now if it is waiting.
    fn changes_in(&mut self, of: NodeId, all: &mut Directions) -> Result<Option<NodeId>> {
        if !all.waiting.contains(&of) {
            return Ok(all.changes.get(&of).copied());
        }
        let (mut steps, mut entering, mut pending, mut seen) =
            (Vec::new(), Vec::new(), vec![of], FxHashSet::default());
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            } else if all.waiting.contains(&id) {
                steps.push(id);
                self.graph[id].operation.for_each_operand(|operand| pending.push(operand));
            } else if all.changes.contains_key(&id) {
                entering.push(id);
            }
        }
        steps.sort_unstable();
        entering.sort_unstable();
        let (rows, columns) = (self.size(of), entering.iter().map(|x| self.size(*x)).sum::<usize>());
        if steps.len() <= 2 || columns > MOST_ENTERING || columns == 0 {
            for id in steps {
                all.waiting.remove(&id);
                self.step_directions(id, all)?;
            }
            return Ok(all.changes.get(&of).copied());
        }
        all.waiting.remove(&of);
        let slopes = self.unrolled_jacobian(&steps, &entering, of, &entering)?;
        let parts = entering.iter().map(|x| self.with_shape(all.changes[x], &[self.size(*x), all.count]));
        let parts: Vec<NodeId> = parts.collect::<Result<_>>()?;
        let entering = self.concatenate(&parts, 0)?;
        debug_assert_eq!(self.shape(slopes), [rows, columns]);
        let product = self.multiply_matrices(Change::with_holes(entering), slopes, true)?.value;
        let product = self.with_shape(product, &[self.shape(of), &[all.count]].concat())?;
        let changes = self.astype(product, self.change_type_of(of))?;
        all.changes.insert(of, changes);
        Ok(Some(changes))
    }

    fn step_directions(&mut self, id: NodeId, all: &mut Directions) -> Result<()> {
        let (operation, count) = (self.graph[id].operation.clone(), all.count);
        let shape = [self.shape(id), &[count]].concat();
        let mut of = |builder: &mut Builder, xs: &[NodeId]| -> Result<Vec<NodeId>> {
            xs.iter().map(|x| builder.changes_or_zeros(*x, all)).collect()
        };
        let changes = match operation {
            Operation::Loop(_) | Operation::Cond(_) | Operation::Call(..) => {
                let results = match &operation {
                    Operation::Loop(it) => self.loop_directions(it, &self.interior(id), all)?,
                    Operation::Cond(it) => self.cond_directions(it, &self.interior(id), all)?,
                    _ => self.each_direction(id, all)?,
                };
                all.results.insert(id, results);
                return Ok(());
            }
            Operation::Result(owner, position) => all.results[&owner][position as usize],
            Operation::Routine(Routine::Variable(_), [x, _]) => of(self, &[x])?[0],
            Operation::View(x, view) => {
                let strides: Vec<isize> =
                    view.strides.iter().map(|stride| stride * count as isize).chain([1]).collect();
                of(self, &[x]).and_then(|x| self.view(x[0], view.offset * count, &strides, &shape))?
            }
            Operation::Pack(elements) => {
                let rows: Vec<Arg> = of(self, &elements)?.into_iter().map(Arg::Node).collect();
                self.stack(&rows, 0)?
            }
            Operation::Concatenate(parts, axis) => {
                of(self, &parts).and_then(|parts| self.concatenate(&parts, axis.into()))?
            }
            Operation::Take { array, index } => {
                of(self, &[array]).and_then(|x| self.take_row(x[0], index))?
            }
            Operation::Put { array, index, row } => {
                of(self, &[array, row]).and_then(|x| self.put_row(x[0], index, x[1]))?
            }
            Operation::Reduce { with, operand, axes } if with.op == self.op_set.known.add => {
                let terms =
                    of(self, &[operand]).and_then(|x| self.moveaxis(x[0], -1, self.rank(id) as isize))?;
                self.combine_last("add", terms, axes.into())?
            }
            Operation::Apply(overload, operands) => {
                let [a, b, c, result] =
                    [operands[0], operands[1], operands[2], id].map(|x| match self.rank(x) {
                        0 => Ok(x),
                        _ => self.expand_dims(x, -1),
                    });
                let (at, mut sum) =
                    (Application { overload, operands: [a?, b?, c?], result: result?, forward: true }, None);
                for (position, operand) in operands[..self.op_set.facts(overload).arity].iter().enumerate() {
                    let Some(changes) = self.changes_in(*operand, all)? else { continue };
                    let term = self.chain(Change::with_holes(changes), &at, position)?;
                    sum = self.add_changes(sum, term)?;
                }
                let Some(sum) = sum else { return Ok(()) };
                self.settle(sum).and_then(|sum| self.broadcast_to(sum.value, &shape))?
            }
            Operation::MatMul(a, b) => {
                let mut sum = None;
                for (changing, fixed, is_first) in [(a, b, false), (b, a, true)] {
                    let Some(changes) = self.changes_in(changing, all)? else { continue };
                    // As `fixed @ changes`, with the directions among the columns.
                    let (fixed, changes) = if is_first {
                        (fixed, changes)
                    } else {
                        (self.matrix_transpose(fixed)?, self.swapaxes(changes, -3, -2)?)
                    };
                    let (own, rank) = (self.dims(changes), self.rank(changes));
                    let wide =
                        self.with_shape(changes, &[&own[..rank - 2], &[own[rank - 2] * count]].concat())?;
                    let term =
                        self.multiply_matrices(Change::with_holes(wide), fixed, true)?.map(|product| {
                            let product = self.with_shape(
                                product,
                                &[&self.shape(fixed)[..rank - 2], &own[rank - 2..]].concat(),
                            )?;
                            if is_first { Ok(product) } else { self.swapaxes(product, -3, -2) }
                        })?;
                    sum = self.add_changes(sum, Some(term))?;
                }
                let Some(sum) = sum else { return Ok(()) };
                sum.value
            }
            _ => self.each_direction(id, all)?[0],
        };
        let (own, changes) = (all.changes.get(&id).copied(), self.astype(changes, self.change_type_of(id))?);
        all.changes.insert(id, own.map_or(Ok(changes), |own| self.eval(own + changes))?);
        Ok(())
    }

    /// The changes in a routine's value or a call's results, by a loop over the directions.
    fn each_direction(&mut self, id: NodeId, all: &mut Directions) -> Result<Vec<NodeId>> {
        let (operation, mut operands, mut entering) =
            (self.graph[id].operation.clone(), Vec::new(), Vec::new());
        operation.for_each_operand(|operand| operands.push(operand));
        for operand in operands {
            if let Some(changes) = self.changes_in(operand, all)? {
                entering.push((operand, self.moveaxis(changes, -1, 0)?));
            }
        }
        let results = self.iterate(all.count, false, &[], |builder, direction, _| {
            let mut tangents = Tangents::default();
            for &(operand, changes) in &entering {
                tangents.insert(operand, Change::with_holes(builder.take_row(changes, direction)?));
            }
            let (changes, models) = match &operation {
                Operation::Call(function, arguments) => (
                    builder.call_forward(*function, arguments, &tangents)?,
                    builder.function_at(*function).results.clone(),
                ),
                _ => {
                    let change = builder.step_forward(id, operation.clone(), &tangents)?;
                    (vec![change.map(|change| builder.fit(change, id)).transpose()?], vec![id])
                }
            };
            let row = |(change, model)| builder.change_or_zeros(change, model).map(Arg::Node);
            Ok(crate::Iteration {
                stacks: changes.into_iter().zip(models).map(row).collect::<Result<_>>()?,
                ..Default::default()
            })
        })?;
        results.stacks.into_iter().map(|stack| self.moveaxis(stack, 0, -1)).collect()
    }

    /// The substitution for a copy of a body, and the changes that enter the copy from outside.
    fn entering_directions(
        &mut self,
        interior: &Interior,
        outer: &mut Directions,
    ) -> Result<(Copies, Vec<(NodeId, NodeId)>)> {
        let (mut free, mut changes) = (Vec::new(), Vec::new());
        for &x in &interior.free {
            if let Some(found) = self.changes_in(x, outer)? {
                free.push(x);
                changes.push(found);
            }
        }
        let (copies, variables) = self.isolate(&free)?;
        Ok((copies, variables.into_iter().zip(changes).collect()))
    }

    fn body_directions(
        &mut self,
        count: usize,
        seeds: &[(NodeId, NodeId)],
        ends: &[NodeId],
    ) -> Result<Vec<Arg>> {
        let starts: Vec<NodeId> = seeds.iter().map(|seed| seed.0).collect();
        let changes = self.sweep_directions(&Cone::new(self, ends, &starts, &starts), count, seeds, ends)?;
        Ok(changes.into_iter().map(Arg::Node).collect())
    }

    fn cond_directions(
        &mut self,
        it: &Cond,
        interior: &Interior,
        outer: &mut Directions,
    ) -> Result<Vec<NodeId>> {
        let (mut copies, seeds) = self.entering_directions(interior, outer)?;
        self.cond(it.test, |builder, test| {
            let (region, results) = &it.branches[usize::from(!test)];
            builder.replay(interior, *region, &[], &mut copies)?;
            let ends: Vec<NodeId> =
                results.iter().map(|result| Substitution::get(&copies, *result)).collect();
            builder.body_directions(outer.count, &seeds, &ends)
        })
    }

    fn loop_directions(
        &mut self,
        it: &Loop,
        interior: &Interior,
        outer: &mut Directions,
    ) -> Result<Vec<NodeId>> {
        let (carried, mut firsts) =
            (it.carries.len(), Vec::from_iter(it.carries.iter().map(|carry| Arg::Node(carry.0))));
        for (first, _) in &it.carries {
            firsts.push(self.changes_or_zeros(*first, outer)?.into());
        }
        let (mut copies, seeds) = self.entering_directions(interior, outer)?;
        let results = self.iterate(it.count as usize, it.reverse, &firsts, |builder, counter, carries| {
            let (carries, changes) = carries.split_at(carried);
            let mut step = builder.replay_body(interior, it, counter, carries, &mut copies)?;
            let ends = it.carries.iter().map(|carry| &carry.1).chain(&it.stacks);
            let ends: Vec<NodeId> = ends.map(|end| Substitution::get(&copies, *end)).collect();
            let own = carries
                .iter()
                .copied()
                .zip(changes.iter().copied())
                .filter(|(x, _)| builder.dtype(*x).is_inexact());
            let mut nexts = builder.body_directions(
                outer.count,
                &Vec::from_iter(own.chain(seeds.iter().copied())),
                &ends,
            )?;
            step.stacks = nexts.split_off(carried);
            step.carries.extend(nexts);
            Ok(step)
        })?;
        Ok([&results.carries[carried..], &results.stacks].concat())
    }
}
