//! Products of vectors and matrices.

use roneo_types::DType;

use super::elementwise::broadcast_shapes;
use super::shape::axes_of;
use super::{Builder, Reduction, require};
use crate::graph::{NodeId, Operation, Shape};
use crate::tensor::ShapeText;
use crate::{Error, Result};

impl Builder {
    fn mismatch(&self, function: &str, a: NodeId, b: NodeId) -> Error {
        Error::Shape(format!(
            "shapes {} and {} do not fit `{function}`",
            ShapeText(self.shape(a)),
            ShapeText(self.shape(b))
        ))
    }

    /// `a @ b`: a vector serves as a row or a column, and leading axes broadcast.
    pub fn matmul(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        let (left, right) = (self.dims(a), self.dims(b));
        let (left_batch, left_core) = left.split_at(left.len().saturating_sub(2));
        let (right_batch, right_core) = right.split_at(right.len().saturating_sub(2));
        let (Some((&k, rows)), Some((&inner, columns))) = (left_core.split_last(), right_core.split_first())
        else {
            return Err(self.mismatch("matmul", a, b));
        };
        let batch = broadcast_shapes(left_batch, right_batch).ok().filter(|_| k == inner);
        let batch = batch.ok_or_else(|| self.mismatch("matmul", a, b))?;
        let (m, n) = (rows.iter().product(), columns.iter().product());
        let operands = self.promote(&[a.into(), b.into()])?;
        let (dtype, shape) = (self.dtype(operands[0]), [&batch[..], rows, columns].concat());
        if k == 0 {
            return self.zeros(&shape, dtype);
        }
        let mut align = |x: NodeId, own: &[usize], core: [usize; 2]| {
            let x = self.with_shape(x, &[own, &core].concat())?;
            self.broadcast_to(x, &[&batch[..], &core].concat())
        };
        let (a, b) = (align(operands[0], left_batch, [m, k])?, align(operands[1], right_batch, [k, n])?);
        let product = match k {
            1 => self.eval(if dtype == DType::Bool { a & b } else { a * b })?,
            // As a sum, which has the same order, a dot product fuses with its operands and its neighbours.
            _ if shape.iter().all(|&length| length == 1) && dtype != DType::Bool => {
                let [a, b] = [self.with_shape(a, &[k])?, self.with_shape(b, &[k])?];
                let products = self.eval(a * b)?;
                self.combine_last("add", products, 1)?
            }
            _ => self.make(Operation::MatMul(a, b), dtype, &[&batch[..], &[m, n]].concat())?,
        };
        self.with_shape(product, &shape)
    }

    /// NumPy's `dot`: the sum over the last axis of `a` and the last but one of `b`.
    pub fn dot(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        match (self.rank(a), self.rank(b)) {
            (0, _) | (_, 0) => self.eval(a * b),
            (_, 1) => self.tensordot(a, b, &[-1], &[0]),
            _ => self.tensordot(a, b, &[-1], &[-2]),
        }
    }

    /// The sum of products over pairs of axes, one of `a` and one of `b`.
    pub fn tensordot(&mut self, a: NodeId, b: NodeId, a_axes: &[isize], b_axes: &[isize]) -> Result<NodeId> {
        let mut as_matrix = |x: NodeId, axes: &[isize]| -> Result<(NodeId, Shape, Shape)> {
            let (shape, summed) = (self.dims(x), axes_of(Some(axes), self.rank(x))?);
            let kept = (0..shape.len()).filter(|axis| !summed.contains(axis));
            let moved = self.permute(x, &kept.chain(summed.iter().copied()).collect::<Shape>())?;
            let shape = self.dims(moved);
            let (kept, summed) = shape.split_at(shape.len() - summed.len());
            Ok((
                self.with_shape(moved, &[kept.iter().product(), summed.iter().product()])?,
                kept.into(),
                summed.into(),
            ))
        };
        let ((left, rows, inner), (right, columns, other)) = (as_matrix(a, a_axes)?, as_matrix(b, b_axes)?);
        if inner != other {
            return Err(self.mismatch("dot", a, b));
        }
        let right = self.matrix_transpose(right)?;
        let product = self.matmul(left, right)?;
        self.with_shape(product, &[&rows[..], &columns].concat())
    }

    /// The matrix of each element of `a` times each of `b`.
    pub fn outer(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        let (column, row) =
            (self.with_shape(a, &[self.size(a), 1])?, self.with_shape(b, &[1, self.size(b)])?);
        self.matmul(column, row)
    }

    /// The items of the last axis, which must have `N`.
    pub(super) fn components<const N: usize>(&mut self, x: NodeId, role: &str) -> Result<[NodeId; N]> {
        require!(
            self.shape(x).last() == Some(&N),
            "{role} needs {N} components, not shape {}",
            ShapeText(self.shape(x))
        );
        let (rows, mut parts) = (self.moveaxis(x, -1, 0)?, [x; N]);
        for (index, part) in parts.iter_mut().enumerate() {
            *part = self.row(rows, index)?;
        }
        Ok(parts)
    }

    /// The cross product along the last axis, of length 3.
    pub fn cross(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        if self.shape(a).last() != Some(&3) || self.shape(b).last() != Some(&3) {
            return Err(self.mismatch("cross", a, b));
        }
        let ([ax, ay, az], [bx, by, bz]) = (self.components(a, "`cross`")?, self.components(b, "`cross`")?);
        self.vector([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
    }

    /// The sum of a diagonal of the first two axes.
    pub fn trace(&mut self, x: NodeId, offset: isize) -> Result<NodeId> {
        let diagonal = self.diagonal(x, offset, [0, 1])?;
        self.reduce_last(Reduction::Sum, diagonal, 1)
    }
}
