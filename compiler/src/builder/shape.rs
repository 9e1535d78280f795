//! NumPy's functions that rearrange an array without copying it.

use super::view::{Strides, contiguous};
use super::{Axes, Builder, check_shape, require};
use crate::Result;
use crate::graph::{NodeId, Shape};
use crate::tensor::ShapeText;

/// The position of an axis that may count from the end.
pub(super) fn axis_of(axis: isize, rank: usize) -> Result<usize> {
    let position = if axis < 0 { axis.saturating_add(rank as isize) } else { axis };
    require!((0..rank as isize).contains(&position), "axis {axis} is out of range for {rank} dimension(s)");
    Ok(position as usize)
}

/// The positions of distinct axes.
pub(super) fn axes_of(axes: Axes<'_>, rank: usize) -> Result<Shape> {
    let Some(axes) = axes else { return Ok((0..rank).collect()) };
    let mut positions = Shape::new();
    for &axis in axes {
        require!(!positions.contains(&axis_of(axis, rank)?), "axis {axis} is given twice");
        positions.push(axis_of(axis, rank)?);
    }
    Ok(positions)
}

impl Builder {
    /// The same elements in another shape. One length may be -1, for whatever is left.
    pub fn reshape(&mut self, x: NodeId, shape: &[isize]) -> Result<NodeId> {
        let product = |total: usize, length: &isize| total.saturating_mul(length.unsigned_abs());
        let (size, given) = (self.size(x), shape.iter().fold(1, product));
        let fits = match shape.iter().filter(|length| **length < 0).collect::<Vec<_>>()[..] {
            [] => given == size,
            [-1] => given > 0 && size.is_multiple_of(given),
            _ => false,
        };
        require!(fits, "cannot reshape {} into {}", ShapeText(self.shape(x)), ShapeText(shape));
        let shape: Shape = shape.iter().map(|&n| if n < 0 { size / given } else { n as usize }).collect();
        self.with_shape(x, &shape)
    }

    /// The elements as a vector, row-major.
    pub fn ravel(&mut self, x: NodeId) -> Result<NodeId> {
        self.with_shape(x, &[self.size(x)])
    }

    /// Repeats the value along new leading axes and along axes of length one.
    pub fn broadcast_to(&mut self, x: NodeId, shape: &[usize]) -> Result<NodeId> {
        let own = self.shape(x);
        if own == shape {
            return Ok(x);
        }
        let fits = own.len() <= shape.len()
            && own.iter().rev().zip(shape.iter().rev()).all(|(a, b)| a == b || *a == 1);
        require!(fits, "shape {} does not broadcast to {}", ShapeText(own), ShapeText(shape));
        let mut strides = Strides::from_elem(0, shape.len() - own.len());
        strides.extend(contiguous(own).iter().zip(own).map(|(stride, n)| if *n == 1 { 0 } else { *stride }));
        self.view(x, 0, &strides, shape)
    }

    /// Puts the axes in this order; `None` reverses them.
    pub fn transpose(&mut self, x: NodeId, order: Axes<'_>) -> Result<NodeId> {
        let mut positions = axes_of(order, self.rank(x))?;
        require!(
            positions.len() == self.rank(x),
            "{} axes do not order shape {}",
            positions.len(),
            ShapeText(self.shape(x))
        );
        if order.is_none() {
            positions.reverse();
        }
        self.permute(x, &positions)
    }

    /// Exchanges two axes.
    pub fn swapaxes(&mut self, x: NodeId, a: isize, b: isize) -> Result<NodeId> {
        let mut order: Shape = (0..self.rank(x)).collect();
        order.swap(axis_of(a, self.rank(x))?, axis_of(b, self.rank(x))?);
        self.permute(x, &order)
    }

    /// Exchanges the last two axes.
    pub fn matrix_transpose(&mut self, x: NodeId) -> Result<NodeId> {
        self.swapaxes(x, -2, -1)
    }

    /// Moves one axis, and keeps the order of the others.
    pub fn moveaxis(&mut self, x: NodeId, from: isize, to: isize) -> Result<NodeId> {
        let mut order: Shape = (0..self.rank(x)).collect();
        let moved = order.remove(axis_of(from, self.rank(x))?);
        order.insert(axis_of(to, self.rank(x))?, moved);
        self.permute(x, &order)
    }

    /// Inserts an axis of length one.
    pub fn expand_dims(&mut self, x: NodeId, axis: isize) -> Result<NodeId> {
        let mut shape = self.dims(x);
        shape.insert(axis_of(axis, shape.len() + 1)?, 1);
        self.with_shape(x, &shape)
    }

    /// Removes these axes, or all that have length one.
    pub fn squeeze(&mut self, x: NodeId, axes: Axes<'_>) -> Result<NodeId> {
        let (shape, listed) = (self.dims(x), axes_of(axes, self.rank(x))?);
        let single = axes.is_none() || listed.iter().all(|axis| shape[*axis] == 1);
        require!(single, "only axes of length one can be squeezed out of shape {}", ShapeText(&shape));
        let kept = (0..shape.len()).filter(|axis| shape[*axis] != 1 || !listed.contains(axis));
        self.with_shape(x, &kept.map(|axis| shape[axis]).collect::<Shape>())
    }

    /// Reverses the order along these axes.
    pub fn flip(&mut self, x: NodeId, axes: Axes<'_>) -> Result<NodeId> {
        let (shape, mut strides, mut offset) = (self.dims(x), contiguous(self.shape(x)), 0);
        for axis in axes_of(axes, shape.len())? {
            offset += shape[axis].saturating_sub(1) * strides[axis] as usize;
            strides[axis] = -strides[axis];
        }
        self.view(x, offset, &strides, &shape)
    }

    /// A diagonal of two axes, as the last axis. A positive `offset` is above the main one.
    pub fn diagonal(&mut self, x: NodeId, offset: isize, axes: [isize; 2]) -> Result<NodeId> {
        let (own, dense, pair) =
            (self.dims(x), contiguous(self.shape(x)), axes_of(Some(&axes), self.rank(x))?);
        let shifted = pair[usize::from(offset > 0)];
        let skipped = offset.unsigned_abs().min(own[shifted]);
        let length = (own[shifted] - skipped).min(own[pair[usize::from(offset <= 0)]]);
        let others = (0..own.len()).filter(|axis| !pair.contains(axis));
        let axes =
            others.map(|axis| (own[axis], dense[axis])).chain([(length, dense[pair[0]] + dense[pair[1]])]);
        let (shape, strides): (Shape, Strides) = axes.unzip();
        self.view(x, skipped * dense[shifted] as usize, &strides, &shape)
    }

    /// Every run of `length` items along an axis, as a new last axis.
    pub fn sliding_windows(&mut self, x: NodeId, length: usize, axis: isize) -> Result<NodeId> {
        let (mut shape, mut strides, axis) =
            (self.dims(x), contiguous(self.shape(x)), axis_of(axis, self.rank(x))?);
        require!(length <= shape[axis], "a window of {length} is longer than its axis, {}", shape[axis]);
        shape[axis] = shape[axis] - length + 1;
        shape.push(length);
        strides.push(strides[axis]);
        self.view(x, 0, &strides, &shape)
    }

    /// Repeats the whole array along each axis.
    pub fn tile(&mut self, x: NodeId, repeats: &[usize]) -> Result<NodeId> {
        let rank = self.rank(x).max(repeats.len());
        let padded = |lengths: &[usize]| [&vec![1; rank - lengths.len()], lengths].concat();
        let (own, repeats) = (padded(self.shape(x)), padded(repeats));
        let shape: Shape =
            own.iter().zip(&repeats).map(|(length, count)| length.saturating_mul(*count)).collect();
        check_shape(&shape, self.dtype(x))?;
        let strides: Strides = contiguous(&own).into_iter().flat_map(|stride| [0, stride]).collect();
        let split: Shape = repeats.iter().zip(&own).flat_map(|(count, length)| [*count, *length]).collect();
        let tiles = self.view(x, 0, &strides, &split)?;
        self.with_shape(tiles, &shape)
    }

    /// Repeats each item along an axis.
    pub fn repeat(&mut self, x: NodeId, count: usize, axis: isize) -> Result<NodeId> {
        let (mut shape, mut strides, axis) =
            (self.dims(x), contiguous(self.shape(x)), axis_of(axis, self.rank(x))?);
        shape.insert(axis + 1, count);
        strides.insert(axis + 1, 0);
        let copies = self.view(x, 0, &strides, &shape)?;
        shape.remove(axis + 1);
        shape[axis] *= count;
        self.with_shape(copies, &shape)
    }
}
