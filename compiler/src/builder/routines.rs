//! Writes each [`Routine`] out: as a loop of whole-row operations, or unrolled for a tiny matrix.

use super::{Builder, Formula, Reduction, call, select};
use crate::graph::{NodeId, Routine, limits};
use crate::tensor::ShapeText;
use crate::{Error, Result};

/// Triangular work on matrices up to this side is unrolled.
const UNROLLED_TRIANGLE: usize = 6;
/// Elimination is unrolled up to this side and as many right-hand sides.
const UNROLLED_PIVOTING: usize = 4;

impl Builder {
    /// The routine's result, which has this shape, in plain operations.
    pub(super) fn expand(
        &mut self,
        routine: Routine,
        a: NodeId,
        b: NodeId,
        shape: &[usize],
    ) -> Result<NodeId> {
        match routine {
            Routine::Variable(_) | Routine::Smoothed | Routine::StopGradient => Ok(a),
            Routine::Unstacked(rows) => Err(Error::TooLarge(format!(
                "a derivative keeps a carry of shape {} from each of a loop's {rows} iterations, which exceeds the \
                 limit of {} bytes: take fewer iterations, or use `jvp`, which keeps none",
                ShapeText(shape),
                limits::ARRAY_BYTES
            ))),
            Routine::Magnitude => {
                let square = self.mean_square(a, self.rank(a) - shape.len(), b)?;
                self.eval(call("sqrt", [square]))
            }
            Routine::Cholesky => {
                let n = self.shape(a)[0];
                if n <= UNROLLED_TRIANGLE { self.unrolled_cholesky(a, n) } else { self.rolled_cholesky(a, n) }
            }
            Routine::SolveLower => self.substitute(a, b, false),
            Routine::SolveUpper => self.substitute(a, b, true),
            Routine::Solve => {
                let (n, columns, augmented) =
                    (self.shape(b)[0], self.shape(b)[1], self.concatenate(&[a, b], 1)?);
                let [rows, _] = self.eliminate(augmented)?;
                let (upper, right) = (self.narrow(rows, 1, 0, n)?, self.narrow(rows, 1, n, columns)?);
                self.substitute(upper, right, true)
            }
            Routine::Determinant => {
                let [rows, sign] = self.eliminate(a)?;
                self.triangle_determinant(rows, sign)
            }
            Routine::Cofactors => self.cofactors(a),
        }
    }

    /// The root of a pivot, or NaN unless it is positive.
    fn pivot_root(&mut self, pivot: NodeId) -> Result<NodeId> {
        let pivot = if self.is_complex(pivot) { self.eval(call("real", [pivot]))? } else { pivot };
        self.eval(call("sqrt", [select(pivot.above(0), pivot, f64::NAN)]))
    }

    fn unrolled_cholesky(&mut self, a: NodeId, n: usize) -> Result<NodeId> {
        let (mut factor, zero) = (self.elements(a)?, self.zeros(&[], self.dtype(a))?);
        for column in 0..n {
            let mut root = zero;
            for row in column..n {
                let mut rest = factor[row * n + column];
                for earlier in 0..column {
                    let other = self.conjugate(factor[column * n + earlier])?;
                    rest = self.eval(rest - factor[row * n + earlier] * other)?;
                }
                if row == column {
                    root = self.pivot_root(rest)?;
                }
                factor[column * n + row] = zero;
                factor[row * n + column] =
                    if row == column { self.convert(root, self.dtype(a))? } else { self.eval(rest / root)? };
            }
        }
        // A bad pivot reaches the last one, and from there every element.
        let last = factor[n * n - 1];
        for element in &mut factor[..n * n - 1] {
            *element = self.eval(select(last.equals(last), *element, last))?;
        }
        self.pack_as(&factor, &[n, n])
    }

    /// Makes the transpose of the factor, a row at a time.
    fn rolled_cholesky(&mut self, a: NodeId, n: usize) -> Result<NodeId> {
        let (columns, numbers, empty) = (self.matrix_transpose(a)?, self.iota(n)?, self.zeros_like(a)?);
        let [upper] = self.fold_loop(n, false, [empty], |builder, j, [upper]| {
            let weights = builder.take(upper, j.into(), 1)?;
            let weights = builder.conjugate(weights)?;
            let rest = builder.take_row(columns, j)? - builder.matmul(weights, upper)?;
            let rest = builder.eval(rest)?;
            let pivot = builder.take_row(rest, j)?;
            let root = builder.pivot_root(pivot)?;
            let row =
                builder.eval(select(numbers.above(j), rest / root, select(numbers.equals(j), root, 0)))?;
            Ok([builder.put_row(upper, j, row)?])
        })?;
        let (last, lower) = (self.element(upper, n * n - 1)?, self.matrix_transpose(upper)?);
        self.eval(select(last.equals(last), lower, last))
    }

    /// Solves a triangular system a row at a time, upward if `upper`.
    pub(super) fn substitute(&mut self, a: NodeId, b: NodeId, upper: bool) -> Result<NodeId> {
        let (n, diagonal) = (self.shape(a)[0], self.diagonal(a, 0, [0, 1])?);
        if n > UNROLLED_TRIANGLE {
            let (numbers, empty, regular) =
                (self.iota(n)?, self.zeros_like(b)?, self.reduce_last(Reduction::All, diagonal, 1)?);
            let [x] = self.fold_loop(n, upper, [empty], |builder, i, [x]| {
                let solved = if upper { numbers.above(i) } else { numbers.below(i) };
                let weights = select(solved, builder.take_row(a, i)?, 0);
                let weights = builder.eval(weights)?;
                let rest = builder.take_row(b, i)? - builder.matmul(weights, x)?;
                let row = rest / select(regular, builder.take_row(diagonal, i)?, f64::NAN);
                let row = builder.eval(row)?;
                Ok([builder.put_row(x, i, row)?])
            })?;
            return Ok(x);
        }
        let (shape, weights) = (self.dims(b), self.elements(a)?);
        let regular = (0..n).fold(Formula::from(true), |regular, i| regular & weights[i * n + i].differs(0));
        let (regular, b) = (self.eval(regular)?, if shape[1] == 1 { self.ravel(b)? } else { b });
        let order: Vec<usize> = (0..n).map(|i| if upper { n - 1 - i } else { i }).collect();
        let mut rows = vec![b; n];
        for (solved, &i) in order.iter().enumerate() {
            let rest = order[..solved]
                .iter()
                .fold(Formula::from(self.row(b, i)?), |rest, &k| rest - weights[i * n + k] * rows[k]);
            // The first row feeds all others, so a NaN there reaches every element.
            let pivot = weights[i * n + i];
            rows[i] =
                self.eval(rest / if solved == 0 { select(regular, pivot, f64::NAN) } else { pivot.into() })?;
        }
        let x = self.stack(&rows.into_iter().map(Into::into).collect::<Vec<_>>(), 0)?;
        self.with_shape(x, &shape)
    }

    /// Makes the leading square of a matrix upper triangular by row operations; what is below its diagonal is
    /// left undefined. Gives that, and the determinant of the operations: 1 or -1.
    pub(super) fn eliminate(&mut self, matrix: NodeId) -> Result<[NodeId; 2]> {
        let (n, width, one) =
            (self.shape(matrix)[0], self.shape(matrix)[1], self.convert(1, self.dtype(matrix))?);
        if n <= UNROLLED_PIVOTING && width <= n + UNROLLED_PIVOTING {
            return self.unrolled_elimination(matrix, one);
        }
        let numbers = self.iota(n)?;
        self.fold_loop(n, false, [matrix, one], |builder, k, [matrix, sign]| {
            let column = builder.take(matrix, k.into(), 1)?;
            let sizes = builder.eval(select(numbers.at_least(k), call("absolute", [column]), -1))?;
            let best = builder.reduce_last(Reduction::ArgMax, sizes, 1)?;
            let best = builder.astype(best, roneo_types::DType::I32)?;
            let (leading, displaced) = (builder.take_row(matrix, best)?, builder.take_row(matrix, k)?);
            let matrix = builder.put_row(matrix, best, displaced)?;
            let matrix = builder.put_row(matrix, k, leading)?;
            let (column, pivot) = (builder.take(matrix, k.into(), 1)?, builder.take_row(leading, k)?);
            let factors = builder.eval(select(numbers.above(k) & pivot.differs(0), column / pivot, 0))?;
            let update = builder.outer(factors, leading)?;
            Ok([builder.eval(matrix - update)?, builder.eval(select(best.equals(k), sign, -sign))?])
        })
    }

    fn unrolled_elimination(&mut self, matrix: NodeId, mut sign: NodeId) -> Result<[NodeId; 2]> {
        let (shape, mut elements) = (self.dims(matrix), self.elements(matrix)?);
        let (n, width) = (shape[0], shape[1]);
        for k in 0..n {
            let (done, below) = elements.split_at_mut((k + 1) * width);
            let leading = &mut done[k * width..];
            for row in below.chunks_mut(width) {
                let swap = self.eval(call("absolute", [row[k]]).above(call("absolute", [leading[k]])))?;
                sign = self.eval(select(swap, -sign, sign))?;
                for (upper, lower) in leading.iter_mut().zip(row).skip(k) {
                    (*upper, *lower) =
                        (self.eval(select(swap, *lower, *upper))?, self.eval(select(swap, *upper, *lower))?);
                }
            }
            for row in below.chunks_mut(width) {
                let factor = self.eval(select(leading[k].equals(0), 0, row[k] / leading[k]))?;
                for (upper, lower) in leading.iter().zip(row).skip(k + 1) {
                    *lower = self.eval(*lower - factor * *upper)?;
                }
            }
        }
        Ok([self.pack_as(&elements, &shape)?, sign])
    }
}
