//! Views that rearrange axes.

use roneo_ir::ShapeText;
use roneo_ir::graph::{NodeId, Shape, Strides, contiguous};

use crate::{Builder, Result, require};

/// Some axes, which may count from the end; `None` is all of them.
pub type Axes<'a> = Option<&'a [isize]>;

/// The position of an axis that may count from the end.
pub fn axis_of(axis: isize, rank: usize) -> Result<usize> {
    let position = if axis < 0 { axis.saturating_add(rank as isize) } else { axis };
    require!((0..rank as isize).contains(&position), "axis {axis} is out of range for {rank} dimension(s)");
    Ok(position as usize)
}

/// The positions of distinct axes.
pub fn axes_of(axes: Axes<'_>, rank: usize) -> Result<Shape> {
    let Some(axes) = axes else { return Ok((0..rank).collect()) };
    let mut positions = Shape::new();
    for &axis in axes {
        require!(!positions.contains(&axis_of(axis, rank)?), "axis {axis} is given twice");
        positions.push(axis_of(axis, rank)?);
    }
    Ok(positions)
}

impl Builder {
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

    /// Reverses the order along these axes.
    pub fn flip(&mut self, x: NodeId, axes: Axes<'_>) -> Result<NodeId> {
        let (shape, mut strides, mut offset) = (self.dims(x), contiguous(self.shape(x)), 0);
        for axis in axes_of(axes, shape.len())? {
            offset += shape[axis].saturating_sub(1) * strides[axis] as usize;
            strides[axis] = -strides[axis];
        }
        self.view(x, offset, &strides, &shape)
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
}
