//! Arrays that are put together from parts of another.

use roneo_builder::{Builder, axis_of, require, select};
use roneo_ir::graph::NodeId;
use roneo_ir::graph::limits::check_shape;
use roneo_ir::{Error, Result, ShapeText};

use crate::shape;

/// Moves each item `shift` places along an axis; those that fall off the end come back at the start.
pub fn roll(builder: &mut Builder, x: NodeId, shift: isize, axis: isize) -> Result<NodeId> {
    let position = axis_of(axis, builder.rank(x))?;
    let length = builder.shape(x)[position];
    let moved = shift.rem_euclid(length.max(1) as isize) as usize;
    let parts = [
        builder.narrow(x, position, length - moved, moved)?,
        builder.narrow(x, position, 0, length - moved)?,
    ];
    builder.concatenate(&parts, axis)
}

/// The difference of each item and the one before it along an axis.
pub fn diff(builder: &mut Builder, x: NodeId, axis: isize) -> Result<NodeId> {
    let axis = axis_of(axis, builder.rank(x))?;
    let length = builder.shape(x)[axis].saturating_sub(1);
    let (earlier, later) = (builder.narrow(x, axis, 0, length)?, builder.narrow(x, axis, 1, length)?);
    builder.eval(if builder.dtype(x) == roneo_types::DType::Bool {
        later.differs(earlier)
    } else {
        later - earlier
    })
}

/// A matrix's diagonal, or the matrix that has a vector as that diagonal.
pub fn diag(builder: &mut Builder, x: NodeId, offset: isize) -> Result<NodeId> {
    let &[length] = builder.shape(x) else {
        require!(
            builder.rank(x) == 2,
            "`diag` takes a vector or a matrix, not shape {}",
            ShapeText(builder.shape(x))
        );
        return shape::diagonal(builder, x, offset, [0, 1]);
    };
    // Rows one longer than the matrix's shear a column into its diagonal.
    let side = length.saturating_add(offset.unsigned_abs());
    check_shape(&[side, side], builder.dtype(x))?;
    let column = builder.with_shape(x, &[length, 1])?;
    let rows = builder.pad(column, 1, [0, side], false.into())?;
    let flat = builder.ravel(rows)?;
    let start = offset.unsigned_abs() * if offset < 0 { side } else { 1 };
    let flat = builder.pad(
        flat,
        0,
        [start, (side * side).saturating_sub(start + builder.size(flat))],
        false.into(),
    )?;
    builder.view(flat, 0, &[side as isize, 1], &[side, side])
}

/// Zeroes the elements above a diagonal.
pub fn tril(builder: &mut Builder, x: NodeId, offset: isize) -> Result<NodeId> {
    let diagonal = diagonal_numbers(builder, x)?;
    builder.eval(select(diagonal.at_most(roneo_types::Literal::Int(offset as i128)), x, false))
}

/// Zeroes the elements below a diagonal.
pub fn triu(builder: &mut Builder, x: NodeId, offset: isize) -> Result<NodeId> {
    let diagonal = diagonal_numbers(builder, x)?;
    builder.eval(select(diagonal.at_least(roneo_types::Literal::Int(offset as i128)), x, false))
}

/// Column minus row, for the last two axes of `x`. A vector is each row of a square.
pub(crate) fn diagonal_numbers(builder: &mut Builder, x: NodeId) -> Result<NodeId> {
    let (&[.., rows, columns] | &[rows @ columns]) = builder.shape(x) else {
        return Err(Error::Shape(format!("shape {} is no matrix", ShapeText(builder.shape(x)))));
    };
    let (row, column) = (builder.iota(rows)?, builder.iota(columns)?);
    let row = builder.with_shape(row, &[rows, 1])?;
    builder.eval(column - row)
}
