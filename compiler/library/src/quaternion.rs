//! Quaternions, each the vector `[w, x, y, z]`.

use roneo_builder::{Arg, Builder, Formula, call, require, select};
use roneo_ir::graph::NodeId;
use roneo_ir::{Result, ShapeText};

use crate::{geometry, products};

fn parts(builder: &mut Builder, q: NodeId) -> Result<[NodeId; 4]> {
    require!(builder.shape(q) == [4], "a quaternion has shape (4,), not {}", ShapeText(builder.shape(q)));
    products::components(builder, q, "a quaternion")
}

fn stacked_parts(builder: &mut Builder, q: NodeId) -> Result<[NodeId; 4]> {
    products::components(builder, q, "a quaternion")
}

/// The Hamilton product, along the last axis.
pub fn quaternion_product(builder: &mut Builder, p: NodeId, q: NodeId) -> Result<NodeId> {
    let ([a, b, c, d], [w, x, y, z]) = (stacked_parts(builder, p)?, stacked_parts(builder, q)?);
    builder.vector([
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ])
}

/// The quaternion with its vector part negated.
pub fn quaternion_conjugate(builder: &mut Builder, q: NodeId) -> Result<NodeId> {
    let [w, x, y, z] = parts(builder, q)?;
    builder.vector([w.into(), -x, -y, -z])
}

/// `q / divisor`, or the identity if that is zero.
fn divided_or_identity(builder: &mut Builder, q: NodeId, divisor: NodeId) -> Result<NodeId> {
    let ([w, x, y, z], is_zero) = (parts(builder, q)?, builder.eval(divisor.equals(0))?);
    let divisor = builder.eval(select(is_zero, 1, divisor))?;
    builder.vector([select(is_zero, 1, w) / divisor, x / divisor, y / divisor, z / divisor])
}

/// The inverse; the identity for zero.
pub fn quaternion_inverse(builder: &mut Builder, q: NodeId) -> Result<NodeId> {
    let q = builder.inexact(q)?;
    let (conjugate, squared) = (quaternion_conjugate(builder, q)?, builder.matmul(q, q)?);
    divided_or_identity(builder, conjugate, squared)
}

/// The quaternion of norm one for the same rotation; the identity for zero.
pub fn quaternion_normalize(builder: &mut Builder, q: NodeId) -> Result<NodeId> {
    let q = geometry::rescaled(builder, q)?;
    let norm = geometry::magnitude(builder, q)?;
    divided_or_identity(builder, q, norm)
}

/// The vector part of `q (0, v) q⁻¹`: `v` rotated. `q` need not have norm one.
pub fn quaternion_rotate(builder: &mut Builder, q: NodeId, v: NodeId) -> Result<NodeId> {
    let q = builder.convert(q, builder.result_type(&[q.into(), v.into(), 1.0.into()]))?;
    let ([w, x, y, z], axis) = (parts(builder, q)?, builder.narrow(q, 0, 1, 3)?);
    let squared = builder.eval(w * w + x * x + y * y + z * z)?;
    let (scale, once) = (
        builder.eval(Formula::from(2) / select(squared.equals(0), 1, squared))?,
        products::cross(builder, axis, v)?,
    );
    let twice = products::cross(builder, axis, once)?;
    builder.eval(v + (once * w + twice) * scale)
}

/// The rotation `Rz(yaw) Ry(pitch) Rx(roll)`, for scalar angles in radians.
pub fn quaternion_from_euler(builder: &mut Builder, angles: [Arg; 3]) -> Result<NodeId> {
    let dtype = builder.result_type(&[angles[0], angles[1], angles[2], 1.0.into()]);
    let mut half = |angle: Arg| -> Result<[NodeId; 2]> {
        let angle = builder.convert(angle, dtype)?;
        Ok([builder.eval(call("cos", [angle * 0.5]))?, builder.eval(call("sin", [angle * 0.5]))?])
    };
    let ([cr, sr], [cp, sp], [cy, sy]) = (half(angles[0])?, half(angles[1])?, half(angles[2])?);
    builder.vector([
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    ])
}

/// The right-handed rotation about an axis of any length, by an angle in radians.
pub fn quaternion_from_axis_angle(builder: &mut Builder, axis: NodeId, angle: Arg) -> Result<NodeId> {
    let dtype = builder.result_type(&[axis.into(), angle, 1.0.into()]);
    let (axis, angle) = (builder.convert(axis, dtype)?, builder.convert(angle, dtype)?);
    let (axis, sin) = (geometry::normalize(builder, axis)?, builder.eval(call("sin", [angle * 0.5]))?);
    let [x, y, z] = products::components(builder, axis, "an axis")?;
    builder.vector([call("cos", [angle * 0.5]), x * sin, y * sin, z * sin])
}

/// The rotation matrix of a quaternion of norm one: 3 by 3, or 4 by 4 if `homogeneous`.
pub fn quaternion_to_matrix(builder: &mut Builder, q: NodeId, homogeneous: bool) -> Result<NodeId> {
    let q = builder.inexact(q)?;
    let [w, x, y, z] = stacked_parts(builder, q)?;
    let (zero, one) = (builder.zeros_like(w)?, builder.filled(&builder.dims(w), 1, builder.dtype(w))?);
    let diagonal = |a: NodeId, b: NodeId| Formula::from(1) - (a * a + b * b) * 2;
    let rows = [
        [diagonal(y, z), (x * y - w * z) * 2, (x * z + w * y) * 2, zero.into()],
        [(x * y + w * z) * 2, diagonal(x, z), (y * z - w * x) * 2, zero.into()],
        [(x * z - w * y) * 2, (y * z + w * x) * 2, diagonal(x, y), zero.into()],
        [zero, zero, zero, one].map(Formula::from),
    ];
    let side = 3 + usize::from(homogeneous);
    let flat = builder.vector(rows.into_iter().take(side).flat_map(|row| row.into_iter().take(side)))?;
    builder.with_shape(flat, &[builder.shape(w), &[side, side]].concat())
}

/// `[roll, pitch, yaw]`. At a pitch of ±π/2 only their difference or sum counts: there the yaw may be any.
pub fn quaternion_to_euler(builder: &mut Builder, q: NodeId) -> Result<NodeId> {
    let q = builder.inexact(q)?;
    let [w, x, y, z] = stacked_parts(builder, q)?;
    // Two vectors, at the angles `(roll - yaw) / 2` and `(roll + yaw) / 2`. As one vanishes, so does its say
    // in the rotation, and both angles take the same error from it.
    let [a, b, c, d] = [w + y, x - z, w - y, x + z].map(|part| builder.eval(part));
    let [a, b, c, d] = [a?, b?, c?, d?];
    let cosine = call("hypot", [a * c - b * d, a * d + b * c]);
    let pitch = call("arctan2", [(w * y - x * z) * 2, cosine]);
    let mut or_else = |[p, q]: [NodeId; 2], [r, s]: [NodeId; 2]| -> Result<[NodeId; 2]> {
        let vanishes = builder.eval(p.equals(0) & q.equals(0))?;
        Ok([builder.eval(select(vanishes, r, p))?, builder.eval(select(vanishes, s, q))?])
    };
    let ([a, b], [c, d]) = (or_else([a, b], [c, d])?, or_else([c, d], [a, b])?);
    let roll = call("arctan2", [a * d + b * c, a * c - b * d]);
    builder.vector([roll, pitch, call("arctan2", [a * d - b * c, a * c + b * d])])
}

/// The unit axis and the angle, from 0 to 2 pi, of the rotation. With none, they are `[1, 0, 0]` and 0.
pub fn quaternion_to_axis_angle(builder: &mut Builder, q: NodeId) -> Result<[NodeId; 2]> {
    let ([w, x, y, z], axis) = (parts(builder, q)?, builder.narrow(q, 0, 1, 3)?);
    let sine = geometry::magnitude(builder, axis)?;
    let still = builder.eval(sine.equals(0))?;
    let axis = builder.vector([
        select(still, 1, x / sine),
        select(still, 0, y / sine),
        select(still, 0, z / sine),
    ])?;
    Ok([axis, builder.eval(select(still, 0, call("arctan2", [sine, w]) * 2))?])
}
