//! NumPy's functions that rearrange an array without copying it.

use roneo_builder::{Axes, Builder, axes_of, axis_of, require};
use roneo_ir::graph::limits::check_shape;
use roneo_ir::graph::{NodeId, Shape, Strides, contiguous};
use roneo_ir::{Result, ShapeText};

/// The same elements in another shape. One length may be -1, for whatever is left.
pub fn reshape(builder: &mut Builder, x: NodeId, shape: &[isize]) -> Result<NodeId> {
    let product = |total: usize, length: &isize| total.saturating_mul(length.unsigned_abs());
    let (size, given) = (builder.size(x), shape.iter().fold(1, product));
    let fits = match shape.iter().filter(|length| **length < 0).collect::<Vec<_>>()[..] {
        [] => given == size,
        [-1] => given > 0 && size.is_multiple_of(given),
        _ => false,
    };
    require!(fits, "cannot reshape {} into {}", ShapeText(builder.shape(x)), ShapeText(shape));
    let shape: Shape = shape.iter().map(|&n| if n < 0 { size / given } else { n as usize }).collect();
    builder.with_shape(x, &shape)
}

/// Puts the axes in this order; `None` reverses them.
pub fn transpose(builder: &mut Builder, x: NodeId, order: Axes<'_>) -> Result<NodeId> {
    let mut positions = axes_of(order, builder.rank(x))?;
    require!(
        positions.len() == builder.rank(x),
        "{} axes do not order shape {}",
        positions.len(),
        ShapeText(builder.shape(x))
    );
    if order.is_none() {
        positions.reverse();
    }
    builder.permute(x, &positions)
}

/// Removes these axes, or all that have length one.
pub fn squeeze(builder: &mut Builder, x: NodeId, axes: Axes<'_>) -> Result<NodeId> {
    let (shape, listed) = (builder.dims(x), axes_of(axes, builder.rank(x))?);
    let single = axes.is_none() || listed.iter().all(|axis| shape[*axis] == 1);
    require!(single, "only axes of length one can be squeezed out of shape {}", ShapeText(&shape));
    let kept = (0..shape.len()).filter(|axis| shape[*axis] != 1 || !listed.contains(axis));
    builder.with_shape(x, &kept.map(|axis| shape[axis]).collect::<Shape>())
}

/// A diagonal of two axes, as the last axis. A positive `offset` is above the main one.
pub fn diagonal(builder: &mut Builder, x: NodeId, offset: isize, axes: [isize; 2]) -> Result<NodeId> {
    let (own, dense, pair) =
        (builder.dims(x), contiguous(builder.shape(x)), axes_of(Some(&axes), builder.rank(x))?);
    let shifted = pair[usize::from(offset > 0)];
    let skipped = offset.unsigned_abs().min(own[shifted]);
    let length = (own[shifted] - skipped).min(own[pair[usize::from(offset <= 0)]]);
    let others = (0..own.len()).filter(|axis| !pair.contains(axis));
    let axes = others.map(|axis| (own[axis], dense[axis])).chain([(length, dense[pair[0]] + dense[pair[1]])]);
    let (shape, strides): (Shape, Strides) = axes.unzip();
    builder.view(x, skipped * dense[shifted] as usize, &strides, &shape)
}

/// Repeats the whole array along each axis.
pub fn tile(builder: &mut Builder, x: NodeId, repeats: &[usize]) -> Result<NodeId> {
    let rank = builder.rank(x).max(repeats.len());
    let padded = |lengths: &[usize]| [&vec![1; rank - lengths.len()], lengths].concat();
    let (own, repeats) = (padded(builder.shape(x)), padded(repeats));
    let shape: Shape =
        own.iter().zip(&repeats).map(|(length, count)| length.saturating_mul(*count)).collect();
    check_shape(&shape, builder.dtype(x))?;
    let strides: Strides = contiguous(&own).into_iter().flat_map(|stride| [0, stride]).collect();
    let split: Shape = repeats.iter().zip(&own).flat_map(|(count, length)| [*count, *length]).collect();
    let tiles = builder.view(x, 0, &strides, &split)?;
    builder.with_shape(tiles, &shape)
}

/// Repeats each item along an axis.
pub fn repeat(builder: &mut Builder, x: NodeId, count: usize, axis: isize) -> Result<NodeId> {
    let (mut shape, mut strides, axis) =
        (builder.dims(x), contiguous(builder.shape(x)), axis_of(axis, builder.rank(x))?);
    shape.insert(axis + 1, count);
    strides.insert(axis + 1, 0);
    let copies = builder.view(x, 0, &strides, &shape)?;
    shape.remove(axis + 1);
    shape[axis] *= count;
    builder.with_shape(copies, &shape)
}
