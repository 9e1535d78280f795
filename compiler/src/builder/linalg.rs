//! Factors, solves and determinants. Each is a [`Routine`] until derivatives are taken.

use super::elementwise::broadcast_shapes;
use super::{Builder, require};
use crate::Result;
use crate::graph::{NodeId, Operation, Routine};
use crate::tensor::ShapeText;

/// Half of a matrix, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Triangle {
    Lower,
    Upper,
}

impl Builder {
    /// The side of square matrices.
    fn side(&self, a: NodeId, function: &str) -> Result<usize> {
        let shape = self.shape(a);
        require!(
            matches!(shape, [.., m, n] if m == n),
            "`{function}` needs square matrices, not shape {}",
            ShapeText(shape)
        );
        Ok(shape[shape.len() - 1])
    }

    /// A routine on two matrices of one inexact type, or on two equally long stacks of them.
    pub(crate) fn routine(&mut self, routine: Routine, a: NodeId, b: NodeId) -> Result<NodeId> {
        let shape = self.dims(b);
        let (batch, core) = shape.split_at(shape.len() - 2);
        let result = if routine == Routine::Determinant { batch } else { &shape };
        if self.size(b) == 0 {
            return self.filled(result, true, self.dtype(b));
        } else if batch.is_empty() {
            return self.make(Operation::Routine(routine, [a, b]), self.dtype(b), result);
        }
        let count = batch.iter().product();
        let (a, b) = (
            self.with_shape(a, &[count, core[0], core[0]])?,
            self.with_shape(b, &[count, core[0], core[1]])?,
        );
        let results = self.tabulate(count, |builder, counter| {
            let (a, b) = (builder.take_row(a, counter)?, builder.take_row(b, counter)?);
            builder.routine(routine, a, b)
        })?;
        self.with_shape(results, result)
    }

    /// The lower triangular `L` with `L @ L.T == a`, from the lower triangle of `a`. NaN unless `a` is positive definite.
    pub fn cholesky(&mut self, a: NodeId) -> Result<NodeId> {
        let (side, a) = (self.side(a, "cholesky")?, self.inexact(a)?);
        if self.is_complex(a) && self.rank(a) == 2 && side > 0 {
            // The routine's derivative is for real matrices; this one is differentiated step by step.
            return self.expand(Routine::Cholesky, a, a, &[side, side]);
        } else if self.is_complex(a) && self.size(a) > 0 {
            return self.tabulate(self.shape(a)[0], |builder, counter| {
                let matrices = builder.take_row(a, counter)?;
                builder.cholesky(matrices)
            });
        }
        self.routine(Routine::Cholesky, a, a)
    }

    /// The `x` with `a @ x == b`, by elimination with partial pivoting. NaN if a pivot is zero.
    pub fn solve(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.solve_by(Routine::Solve, a, b)
    }

    /// The `x` with `a @ x == b`, from one triangle of `a`. NaN if its diagonal has a zero.
    pub fn solve_triangular(&mut self, a: NodeId, b: NodeId, triangle: Triangle) -> Result<NodeId> {
        self.solve_by(
            if triangle == Triangle::Lower { Routine::SolveLower } else { Routine::SolveUpper },
            a,
            b,
        )
    }

    /// The `x` with `a @ x == b`, given the Cholesky factor of `a`.
    pub fn cho_solve(&mut self, factor: NodeId, b: NodeId) -> Result<NodeId> {
        let (columns, upper) =
            (if self.rank(b) == 1 { self.expand_dims(b, 1)? } else { b }, self.matrix_transpose(factor)?);
        let (half, upper) =
            (self.solve_triangular(factor, columns, Triangle::Lower)?, self.conjugate(upper)?);
        let x = self.solve_triangular(upper, half, Triangle::Upper)?;
        if self.rank(b) == 1 { self.squeeze(x, Some(&[-1])) } else { Ok(x) }
    }

    fn solve_by(&mut self, routine: Routine, a: NodeId, b: NodeId) -> Result<NodeId> {
        let (side, left, right) = (self.side(a, "solve")?, self.dims(a), self.dims(b));
        let (batch, core) = right.split_at(right.len().saturating_sub(2));
        require!(
            core.first() == Some(&side),
            "shapes {} and {} do not fit `solve`",
            ShapeText(&left),
            ShapeText(&right)
        );
        let (columns, all) = (core[1..].iter().product(), broadcast_shapes(&left[..left.len() - 2], batch)?);
        let dtype = self.result_type(&[a.into(), b.into(), 1.0.into()]);
        let (a, b) = (self.convert(a, dtype)?, self.convert(b, dtype)?);
        let b = self.with_shape(b, &[batch, &[side, columns]].concat())?;
        let a = self.broadcast_to(a, &[&all[..], &[side, side]].concat())?;
        let b = self.broadcast_to(b, &[&all[..], &[side, columns]].concat())?;
        let x = self.routine(routine, a, b)?;
        self.with_shape(x, &[&all[..], core].concat())
    }

    /// The inverse. NaN if a pivot is zero.
    pub fn inv(&mut self, a: NodeId) -> Result<NodeId> {
        let side = self.side(a, "inv")?;
        let identity = self.eye(side, side, 0, self.dtype(a))?;
        self.solve(a, identity)
    }

    /// The determinant, by elimination with partial pivoting.
    pub fn det(&mut self, a: NodeId) -> Result<NodeId> {
        let (_, a) = (self.side(a, "det")?, self.inexact(a)?);
        self.routine(Routine::Determinant, a, a)
    }

    /// A square matrix multiplied by itself; a negative exponent inverts it first.
    pub fn matrix_power(&mut self, a: NodeId, exponent: i32) -> Result<NodeId> {
        let (side, mut power) = (self.side(a, "matrix_power")?, None);
        let mut square = if exponent < 0 { self.inv(a)? } else { a };
        for bit in 0..u32::BITS - exponent.unsigned_abs().leading_zeros() {
            if exponent.unsigned_abs() >> bit & 1 == 1 {
                power = Some(power.map_or(Ok(square), |power| self.matmul(power, square))?);
            }
            square = self.matmul(square, square)?;
        }
        let identity = self.eye(side, side, 0, self.dtype(a))?;
        self.broadcast_to(power.unwrap_or(identity), &self.dims(a))
    }
}
