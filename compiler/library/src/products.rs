//! Products of vectors and matrices.

use roneo_builder::{Builder, axes_of, require};
use roneo_ir::graph::{NodeId, Shape};
use roneo_ir::{Result, ShapeText};

use crate::reduce::Reduction;
use crate::{reduce, shape};

/// NumPy's `dot`: the sum over the last axis of `a` and the last but one of `b`.
pub fn dot(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    match (builder.rank(a), builder.rank(b)) {
        (0, _) | (_, 0) => builder.eval(a * b),
        (_, 1) => tensordot(builder, a, b, &[-1], &[0]),
        _ => tensordot(builder, a, b, &[-1], &[-2]),
    }
}

/// The sum of products over pairs of axes, one of `a` and one of `b`.
pub fn tensordot(
    builder: &mut Builder,
    a: NodeId,
    b: NodeId,
    a_axes: &[isize],
    b_axes: &[isize],
) -> Result<NodeId> {
    let mut as_matrix = |x: NodeId, axes: &[isize]| -> Result<(NodeId, Shape, Shape)> {
        let (shape, summed) = (builder.dims(x), axes_of(Some(axes), builder.rank(x))?);
        let kept = (0..shape.len()).filter(|axis| !summed.contains(axis));
        let moved = builder.permute(x, &kept.chain(summed.iter().copied()).collect::<Shape>())?;
        let shape = builder.dims(moved);
        let (kept, summed) = shape.split_at(shape.len() - summed.len());
        Ok((
            builder.with_shape(moved, &[kept.iter().product(), summed.iter().product()])?,
            kept.into(),
            summed.into(),
        ))
    };
    let ((left, rows, inner), (right, columns, other)) = (as_matrix(a, a_axes)?, as_matrix(b, b_axes)?);
    if inner != other {
        return Err(builder.mismatch("dot", a, b));
    }
    let right = builder.matrix_transpose(right)?;
    let product = builder.matmul(left, right)?;
    builder.with_shape(product, &[&rows[..], &columns].concat())
}

/// The matrix of each element of `a` times each of `b`.
pub fn outer(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    let (column, row) =
        (builder.with_shape(a, &[builder.size(a), 1])?, builder.with_shape(b, &[1, builder.size(b)])?);
    builder.matmul(column, row)
}

/// The items of the last axis, which must have `N`.
pub(crate) fn components<const N: usize>(
    builder: &mut Builder,
    x: NodeId,
    role: &str,
) -> Result<[NodeId; N]> {
    require!(
        builder.shape(x).last() == Some(&N),
        "{role} needs {N} components, not shape {}",
        ShapeText(builder.shape(x))
    );
    let (rows, mut parts) = (builder.moveaxis(x, -1, 0)?, [x; N]);
    for (index, part) in parts.iter_mut().enumerate() {
        *part = builder.row(rows, index)?;
    }
    Ok(parts)
}

/// The cross product along the last axis, of length 3.
pub fn cross(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    if builder.shape(a).last() != Some(&3) || builder.shape(b).last() != Some(&3) {
        return Err(builder.mismatch("cross", a, b));
    }
    let ([ax, ay, az], [bx, by, bz]) =
        (components(builder, a, "`cross`")?, components(builder, b, "`cross`")?);
    builder.vector([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
}

/// The sum of a diagonal of the first two axes.
pub fn trace(builder: &mut Builder, x: NodeId, offset: isize) -> Result<NodeId> {
    let diagonal = shape::diagonal(builder, x, offset, [0, 1])?;
    reduce::reduce_last(builder, Reduction::Sum, diagonal, 1)
}

/// The sum of products over the last axes.
pub fn inner(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    if builder.rank(a).min(builder.rank(b)) == 0 {
        dot(builder, a, b)
    } else {
        tensordot(builder, a, b, &[-1], &[-1])
    }
}

/// The dot product of the flattened arrays, the first conjugated.
pub fn vdot(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    let (a, b) = (builder.ravel(a)?, builder.ravel(b)?);
    let a = builder.conjugate(a)?;
    dot(builder, a, b)
}

/// The dot products of vectors along an axis, the first conjugated.
pub fn vecdot(builder: &mut Builder, a: NodeId, b: NodeId, axis: isize) -> Result<NodeId> {
    let a = builder.conjugate(a)?;
    let [rows, columns] = [(a, -2), (b, -1)].map(|(x, new_axis)| {
        let x = builder.moveaxis(x, axis, -1)?;
        builder.expand_dims(x, new_axis)
    });
    let products = builder.matmul(rows?, columns?)?;
    shape::squeeze(builder, products, Some(&[-2, -1]))
}

/// The Kronecker product.
pub fn kron(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    let rank = builder.rank(a).max(builder.rank(b));
    let [left, right] = [a, b].map(|x| [&vec![1; rank - builder.rank(x)], builder.shape(x)].concat());
    let a = builder.with_shape(a, &Vec::from_iter(left.iter().flat_map(|length| [*length, 1])))?;
    let b = builder.with_shape(b, &Vec::from_iter(right.iter().flat_map(|length| [1, *length])))?;
    let products = builder.eval(a * b)?;
    builder.with_shape(products, &Vec::from_iter(left.iter().zip(&right).map(|(m, n)| m * n)))
}
