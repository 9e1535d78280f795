//! The rules for functions that are differentiated as a whole.

use super::change::Change;
use crate::Result;
use crate::builder::{Builder, Formula, select};
use crate::graph::{NodeId, Routine};

impl Builder {
    /// The change in a routine's result.
    pub(super) fn routine_forward(
        &mut self,
        routine: Routine,
        [a, b]: [NodeId; 2],
        result: NodeId,
        [in_a, in_b]: [Option<Change>; 2],
    ) -> Result<Option<Change>> {
        match (routine, in_a) {
            (Routine::Solve | Routine::SolveLower | Routine::SolveUpper, _) => {
                let read = in_a
                    .map(|it| it.map(|all| self.part_read_by(routine, all).and_then(|part| self.eval(-part))))
                    .transpose()?;
                let residual = read.map(|read| self.multiply_matrices(read, result, false)).transpose()?;
                self.add_changes(in_b, residual)?
                    .map(|right| right.map(|right| self.routine(routine, a, right)))
                    .transpose()
            }
            (Routine::Smoothed, _) => Ok([in_a, in_b][self.derived.kinks.followed_operand()]),
            (_, None) | (Routine::Unstacked(_), _) => Ok(None),
            (Routine::Variable(_) | Routine::StopGradient, change) => Ok(change),
            (Routine::Magnitude, Some(change)) => {
                let (slopes, axes) =
                    (self.magnitude_slopes([a, b], result)?, self.rank(a) - self.rank(result));
                self.scale(change, slopes)?
                    .map(|terms| terms.map(|terms| self.combine_last("add", terms, axes)))
                    .transpose()
            }
            (Routine::Cofactors, Some(change)) => self.chain_cofactors(change, a).map(Some),
            (Routine::Determinant, Some(change)) => {
                let cofactors = self.routine(Routine::Cofactors, a, a)?;
                self.scale(change, cofactors)
            }
            (Routine::Cholesky, Some(change)) => {
                let change = change.map(|change| {
                    let half = self.lower_half(change)?;
                    let symmetric = half + self.matrix_transpose(half)?;
                    let symmetric = self.eval(symmetric)?;
                    let inner = self.solve_both_sides(Routine::SolveLower, result, symmetric)?;
                    let inner = self.lower_half(inner)?;
                    self.matmul(result, inner)
                })?;
                Ok(Some(Change { holes: true, ..change }))
            }
        }
    }

    /// The weights of a routine's two operands.
    pub(super) fn routine_back(
        &mut self,
        routine: Routine,
        [a, b]: [NodeId; 2],
        result: NodeId,
        weight: Change,
    ) -> Result<[Option<Change>; 2]> {
        let for_a = match routine {
            Routine::Variable(_) | Routine::StopGradient => Some(weight),
            Routine::Smoothed => {
                return Ok([0, 1].map(|at| (at == self.derived.kinks.followed_operand()).then_some(weight)));
            }
            Routine::Unstacked(_) => None,
            Routine::Magnitude => {
                let (slopes, spread) =
                    (self.magnitude_slopes([a, b], result)?, weight.map(|all| self.keep_axes(all, a))?);
                self.scale(spread, slopes)?
            }
            Routine::Cofactors => Some(self.chain_cofactors(weight, a)?),
            Routine::Determinant => {
                let cofactors = self.routine(Routine::Cofactors, a, a)?;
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

    /// The derivative of a [`Routine::Magnitude`] by each element. It does not depend on their scale, so it is found
    /// at one where their squares are safe.
    pub(super) fn magnitude_slopes(&mut self, [x, divisor]: [NodeId; 2], root: NodeId) -> Result<NodeId> {
        let (axes, root) = (self.rank(x) - self.rank(root), self.keep_axes(root, x)?);
        let x = self.rescaled_for(x, root)?;
        let root = self.root_of_squares(x, axes, divisor)?;
        let (root, x) = (self.keep_axes(root, x)?, self.conjugate(x)?);
        self.eval(x * select(root.equals(0), 0, Formula::from(1) / (root * divisor)))
    }

    /// The change in the cofactors of `a`, which are linear in each row. This map is its own transpose.
    fn chain_cofactors(&mut self, change: Change, a: NodeId) -> Result<Change> {
        let (n, zeros) = (self.shape(a)[0], self.zeros_like(a)?);
        let numbers = self.iota(n)?;
        let rows = self.keep_axes(numbers, a)?;
        change.map(|change| {
            let [sum] = self.fold_loop(n, false, [zeros], |builder, row, [sum]| {
                let changed = builder.eval(select(rows.equals(row), change, a))?;
                let cofactors = builder.routine(Routine::Cofactors, changed, changed)?;
                Ok([builder.eval(sum + select(rows.equals(row), 0, cofactors))?])
            })?;
            Ok(sum)
        })
    }

    /// The part of a matrix that a solve reads, with zeros elsewhere.
    fn part_read_by(&mut self, solve: Routine, matrix: NodeId) -> Result<NodeId> {
        match solve {
            Routine::SolveLower => self.tril(matrix, 0),
            Routine::SolveUpper => self.triu(matrix, 0),
            _ => Ok(matrix),
        }
    }

    /// The lower triangle, with its diagonal halved.
    fn lower_half(&mut self, matrix: NodeId) -> Result<NodeId> {
        let diagonal = self.diagonal_numbers(matrix)?;
        self.eval(select(diagonal.below(0), matrix, select(diagonal.equals(0), matrix * 0.5, 0)))
    }

    /// The transpose of `a⁻¹ matrix a⁻ᵀ`.
    fn solve_both_sides(&mut self, solve: Routine, a: NodeId, matrix: NodeId) -> Result<NodeId> {
        let left = self.routine(solve, a, matrix)?;
        let left = self.matrix_transpose(left)?;
        self.routine(solve, a, left)
    }
}
