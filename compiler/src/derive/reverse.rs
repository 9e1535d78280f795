//! Reverse mode: each node passes its weight on to its operands.

use super::change::{Application, Change};
use super::cone::Cone;
use super::totals::Totals;
use crate::Result;
use crate::builder::{Builder, Formula, Overlap, select};
use crate::graph::{NodeId, Operation, Routine};

impl Builder {
    /// Moves the weights in `totals` from the cone's ends to its starts.
    pub(super) fn sweep_back(&mut self, cone: &Cone, totals: &mut Totals) -> Result<()> {
        self.for_each_step(cone.steps.iter().rev(), |builder, id| {
            let operation = cone.operation(builder, id).clone();
            match &operation {
                Operation::Loop(_) | Operation::Cond(_) => return builder.control_back(id, cone, totals),
                Operation::Pack(elements) => {
                    for (position, weight) in totals.take_scalars(id).into_iter().flatten() {
                        totals.add(builder, elements[position], weight)?;
                    }
                }
                _ => {}
            }
            let Some(weight) = totals.take(builder, id)? else { return Ok(()) };
            if cone.is_start(id) {
                totals.add(builder, id, weight)?;
            }
            builder.step_back(id, operation, weight, cone, totals)
        })
    }

    /// Visits nodes, and attributes what is made for each to its line.
    pub(super) fn for_each_step<'a>(
        &mut self,
        steps: impl Iterator<Item = &'a NodeId>,
        mut visit: impl FnMut(&mut Builder, NodeId) -> Result<()>,
    ) -> Result<()> {
        let location = self.location;
        for &id in steps {
            self.location = self.graph.origins[id.0 as usize];
            visit(self, id)?;
        }
        self.location = location;
        Ok(())
    }

    fn step_back(
        &mut self,
        id: NodeId,
        operation: Operation,
        weight: Change,
        cone: &Cone,
        totals: &mut Totals,
    ) -> Result<()> {
        let mut pass = |builder: &mut Builder,
                        to: NodeId,
                        make: &mut dyn FnMut(&mut Builder) -> Result<Option<Change>>| {
            let Some(share) = (if cone.is_active(to) { make(builder)? } else { None }) else { return Ok(()) };
            let share = builder.fit(share, to)?;
            totals.add(builder, to, share)
        };
        match operation {
            Operation::Apply(overload, operands) => {
                let at = Application { overload, operands, result: id, forward: false };
                for (position, operand) in operands[..self.host.facts(overload).arity].iter().enumerate() {
                    pass(self, *operand, &mut |builder| builder.chain(weight, &at, position))?;
                }
            }
            Operation::View(x, view) => totals.add_view(self, x, &view, weight)?,
            Operation::Pack(elements) => {
                for (position, element) in elements.iter().enumerate() {
                    pass(self, *element, &mut |builder| {
                        builder.part_of(weight, |builder, all| builder.element(all, position))
                    })?;
                }
            }
            Operation::Concatenate(parts, axis) => {
                let (axis, mut start) = (usize::from(axis), 0);
                for part in parts {
                    let length = self.shape(part)[axis];
                    pass(self, part, &mut |builder| {
                        builder.part_of(weight, |builder, all| builder.narrow(all, axis, start, length))
                    })?;
                    start += length;
                }
            }
            Operation::Reduce { with, operand, axes } => {
                let column = [self.shape(id), &vec![1; axes.into()]].concat();
                let spread = weight.map(|value| self.with_shape(value, &column))?;
                pass(self, operand, &mut |builder| builder.chain_reduction(spread, with, operand, id))?;
            }
            Operation::MatMul(a, b)
                if !weight.holes
                    && !cone.is_start(a)
                    && let Some((signal, start)) = self.windows_of(a, b) =>
            {
                let windows = self.matrix_transpose(a)?;
                pass(self, b, &mut |builder| builder.multiply_matrices(weight, windows, true).map(Some))?;
                if cone.is_active(a) {
                    let (weights, kernel) = (self.ravel(weight.value)?, self.ravel(b)?);
                    let spread = weight.map(|_| self.convolve(weights, kernel, Overlap::Full))?;
                    totals.add_piece(self, signal, start, spread)?;
                }
            }
            Operation::MatMul(a, b) => {
                for (operand, other, first) in [(a, b, false), (b, a, true)] {
                    let other = self.matrix_transpose(other)?;
                    pass(self, operand, &mut |builder| {
                        builder.multiply_matrices(weight, other, first).map(Some)
                    })?;
                }
            }
            Operation::Take { array, index } => {
                let (rows, total) = (self.settle(weight)?.value, *totals.whole(array));
                let sum = self.change_or_zeros(total, array)?;
                let sum = if self.rank(index) == 0 {
                    let row = self.take_row(sum, index)? + rows;
                    let row = self.eval(row)?;
                    self.put_row(sum, index, row)?
                } else {
                    self.scatter(sum, index, rows, Some(self.host.known.add))?
                };
                let holes = total.is_none_or(|total| total.holes || total.gate.is_some());
                *totals.whole(array) = Some(Change { holes, ..Change::plain(sum) });
            }
            Operation::Put { array, index, row } => {
                pass(self, row, &mut |builder| {
                    builder.part_of(weight, |builder, all| builder.take_row(all, index))
                })?;
                let zero = self.zeros(&[], self.dtype(weight.value))?;
                pass(self, array, &mut |builder| {
                    Change { holes: true, ..weight }.map(|all| builder.put_row(all, index, zero)).map(Some)
                })?;
            }
            Operation::Result(owner, position) => {
                totals.results.entry(owner).or_default().insert(position as usize, weight);
            }
            Operation::Routine(routine, [a, b]) => {
                let [for_a, for_b] = self.routine_back(routine, a, id, weight)?;
                pass(self, a, &mut |_| Ok(for_a))?;
                pass(self, b, &mut |_| Ok(for_b))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// If `a @ b` is a convolution: the array that `a` shows windows of, and where they start.
    fn windows_of(&self, a: NodeId, b: NodeId) -> Option<(NodeId, usize)> {
        match &self.graph[a].operation {
            Operation::View(signal, view) if view.strides[..] == [1, 1] && self.shape(b)[1] == 1 => {
                Some((*signal, view.offset))
            }
            _ => None,
        }
    }

    /// Part of a change; nothing if it is plainly zero.
    fn part_of(
        &mut self,
        change: Change,
        part: impl FnOnce(&mut Builder, NodeId) -> Result<NodeId>,
    ) -> Result<Option<Change>> {
        let part = change.map(|all| part(self, all))?;
        Ok((!self.is_zero(part.value)?).then_some(part))
    }

    /// Whether every element is plainly zero.
    pub(super) fn is_zero(&mut self, x: NodeId) -> Result<bool> {
        Ok(self.uniform(x)?.is_some_and(|element| self.as_real(element) == Some(0.0)))
    }

    /// The weights of a routine's two operands.
    fn routine_back(
        &mut self,
        routine: Routine,
        a: NodeId,
        result: NodeId,
        weight: Change,
    ) -> Result<[Option<Change>; 2]> {
        let for_a = match routine {
            Routine::Variable(_) | Routine::StopGradient => Some(weight),
            Routine::Unstacked => None,
            Routine::Magnitude => self.chain_magnitude(weight, result)?,
            Routine::Determinant => {
                let cofactors = self.cofactors(a, result)?;
                self.scale(weight, cofactors)?
            }
            Routine::Cholesky => Some(weight.map(|weight| {
                let (upper, weight) = (self.matrix_transpose(result)?, self.tril(weight, 0)?);
                let product = self.matmul(upper, weight)?;
                let product = self.lower_half(product)?;
                let sandwich = self.solve_both_sides(Routine::SolveUpper, upper, product)?;
                let symmetric = sandwich + self.matrix_transpose(sandwich)?;
                let symmetric = self.eval(symmetric)?;
                self.lower_half(symmetric)
            })?),
            Routine::Solve | Routine::SolveLower | Routine::SolveUpper => {
                let transposed = match routine {
                    Routine::SolveLower => Routine::SolveUpper,
                    Routine::SolveUpper => Routine::SolveLower,
                    other => other,
                };
                let (a, solution) = (self.matrix_transpose(a)?, self.matrix_transpose(result)?);
                let for_b = weight.map(|weight| self.routine(transposed, a, weight))?;
                let product = self.multiply_matrices(for_b, solution, false)?;
                let for_a = product
                    .map(|product| self.eval(-product).and_then(|all| self.part_read_by(routine, all)))?;
                return Ok([
                    Some(Change { holes: for_a.holes || routine != Routine::Solve, ..for_a }),
                    Some(for_b),
                ]);
            }
        };
        Ok([for_a.map(|it| Change { holes: it.holes || routine == Routine::Cholesky, ..it }), None])
    }

    pub(super) fn chain_magnitude(&mut self, change: Change, root: NodeId) -> Result<Option<Change>> {
        let is_zero = self.eval(root.equals(0))?;
        let slope = self.eval(select(is_zero, 0, Formula::from(0.5) / root))?;
        self.scale(change, slope)
    }

    /// The derivative of a determinant by each element.
    pub(super) fn cofactors(&mut self, a: NodeId, determinant: NodeId) -> Result<NodeId> {
        let transposed = self.matrix_transpose(a)?;
        let cofactors = self.inv(transposed)? * determinant;
        self.eval(cofactors)
    }

    /// The part of a matrix that a solve reads, with zeros elsewhere.
    pub(super) fn part_read_by(&mut self, solve: Routine, matrix: NodeId) -> Result<NodeId> {
        match solve {
            Routine::SolveLower => self.tril(matrix, 0),
            Routine::SolveUpper => self.triu(matrix, 0),
            _ => Ok(matrix),
        }
    }

    /// The lower triangle, with its diagonal halved.
    pub(super) fn lower_half(&mut self, matrix: NodeId) -> Result<NodeId> {
        let diagonal = self.diagonal_numbers(matrix)?;
        self.eval(select(diagonal.below(0), matrix, select(diagonal.equals(0), matrix * 0.5, 0)))
    }

    /// The transpose of `a⁻¹ matrix a⁻ᵀ`.
    pub(super) fn solve_both_sides(&mut self, solve: Routine, a: NodeId, matrix: NodeId) -> Result<NodeId> {
        let left = self.routine(solve, a, matrix)?;
        let left = self.matrix_transpose(left)?;
        self.routine(solve, a, left)
    }
}
