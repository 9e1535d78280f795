//! Lengths, projections, angles and rotations of vectors.

use roneo_builder::{Arg, Builder, Formula, call, require, select};
use roneo_ir::graph::NodeId;
use roneo_ir::{Result, ShapeText};

use crate::norm::Norm;
use crate::{norm, products, reduce};

/// A divisor that is one where it would be zero, so that a zero vector gives zeros.
fn nonzero(divisor: NodeId) -> Formula {
    select(divisor.equals(0), 1, divisor)
}

/// The Euclidean length.
pub fn magnitude(builder: &mut Builder, v: NodeId) -> Result<NodeId> {
    norm::norm(builder, v, Norm::Euclidean, None, false)
}

/// `v`, times a power of two if its squares would otherwise overflow or vanish.
pub(crate) fn rescaled(builder: &mut Builder, v: NodeId) -> Result<NodeId> {
    let length = magnitude(builder, v)?;
    builder.rescaled_for(v, length)
}

/// The vector of length one in the same direction. A zero vector stays zero.
pub fn normalize(builder: &mut Builder, v: NodeId) -> Result<NodeId> {
    let v = rescaled(builder, v)?;
    let length = magnitude(builder, v)?;
    builder.eval(v / nonzero(length))
}

fn check_vectors(builder: &Builder, a: NodeId, b: NodeId) -> Result<()> {
    let (a, b) = (ShapeText(builder.shape(a)), ShapeText(builder.shape(b)));
    require!(a.0.len() == 1 && a.0 == b.0, "shapes {a} and {b} are not those of two vectors of one length");
    Ok(())
}

/// The length of `a - b`.
pub fn distance(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    check_vectors(builder, a, b)?;
    let difference = reduce::float_difference(builder, a, b)?;
    magnitude(builder, difference)
}

/// The signed length of `a` along `b`; zero if `b` is.
pub fn scalar_projection(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    check_vectors(builder, a, b)?;
    let direction = normalize(builder, b)?;
    builder.matmul(a, direction)
}

/// The part of `a` that lies along `b`; zero if `b` is.
pub fn vector_projection(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    check_vectors(builder, a, b)?;
    let b = rescaled(builder, b)?;
    let (along, squared) = (builder.matmul(a, b)?, builder.matmul(b, b)?);
    builder.eval(b * (along / nonzero(squared)))
}

/// The angle from 0 to pi, accurate for nearly parallel vectors too. A zero vector is square to any other.
pub fn angle_between(builder: &mut Builder, a: NodeId, b: NodeId) -> Result<NodeId> {
    check_vectors(builder, a, b)?;
    let (a, b) = (normalize(builder, a)?, normalize(builder, b)?);
    let (chord, sum) = (distance(builder, a, b)?, builder.eval(a + b)?);
    let bisector = magnitude(builder, sum)?;
    builder.eval(call("arctan2", [chord, bisector]) * 2)
}

/// The cosine and the sine of an angle, at the width of what it turns.
fn turn(builder: &mut Builder, angle: Arg, turned: NodeId) -> Result<[NodeId; 2]> {
    let angle = builder.convert(angle, builder.result_type(&[angle, turned.into(), 1.0.into()]))?;
    Ok([builder.eval(call("cos", [angle]))?, builder.eval(call("sin", [angle]))?])
}

/// Turns `v` about an axis of any length, right-handed, by an angle in radians.
pub fn rotate_vector(builder: &mut Builder, v: NodeId, axis: NodeId, angle: Arg) -> Result<NodeId> {
    check_vectors(builder, v, axis)?;
    let axis = builder.convert(axis, builder.result_type(&[v.into(), axis.into()]))?;
    let (axis, [cos, sin]) = (normalize(builder, axis)?, turn(builder, angle, axis)?);
    let (across, along) = (products::cross(builder, axis, v)?, builder.matmul(axis, v)?);
    builder.eval(v * cos + across * sin + axis * (along * (Formula::from(1) - cos)))
}

/// Turns each point `(x, y)` anticlockwise in its plane, by an angle in radians.
pub fn rotate_plane(builder: &mut Builder, x: NodeId, y: NodeId, angle: Arg) -> Result<[NodeId; 2]> {
    let [cos, sin] = turn(builder, angle, x)?;
    Ok([builder.eval(x * cos - y * sin)?, builder.eval(x * sin + y * cos)?])
}
