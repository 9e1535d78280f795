//! Rotations in space.

use std::ops::Mul;

use super::{Operand, Real, Var};
use crate::library;

/// A traced vector `[w, x, y, z]` as a quaternion. `*` is the Hamilton product.
#[derive(Clone, Copy, Debug)]
pub struct Quaternion<'t, T: Real>(pub Var<'t, T>);

impl<'t, T: Real> Quaternion<'t, T> {
    /// The rotation `Rz(yaw) Ry(pitch) Rx(roll)`, in radians.
    #[track_caller]
    pub fn from_euler(roll: Var<'t, T>, pitch: impl Operand<'t, T>, yaw: impl Operand<'t, T>) -> Self {
        Quaternion(roll.zip2(pitch, yaw, |builder, angles| {
            library::quaternion_from_euler(builder, angles.map(Into::into))
        }))
    }

    /// The right-handed rotation about an axis of any length, by an angle in radians.
    #[track_caller]
    pub fn from_axis_angle(axis: Var<'t, T>, angle: impl Operand<'t, T>) -> Self {
        Quaternion(axis.zip(angle, |builder, axis, angle| {
            library::quaternion_from_axis_angle(builder, axis, angle.into())
        }))
    }

    /// The rotation about a vector, by its length in radians. Its derivatives are right at zero too.
    #[track_caller]
    pub fn from_rotation_vector(vector: Var<'t, T>) -> Self {
        Quaternion(vector.map(library::quaternion_from_rotation_vector))
    }

    /// The quaternion of a 3 by 3 rotation matrix.
    #[track_caller]
    pub fn from_matrix(matrix: Var<'t, T>) -> Self {
        Quaternion(matrix.map(library::quaternion_from_matrix))
    }

    /// The axis times the angle, which is at most pi. Its derivatives are right at no rotation too.
    #[track_caller]
    pub fn to_rotation_vector(self) -> Var<'t, T> {
        self.0.map(library::quaternion_to_rotation_vector)
    }

    /// The quaternion with its vector part negated.
    #[track_caller]
    pub fn conjugate(self) -> Self {
        Quaternion(self.0.map(library::quaternion_conjugate))
    }

    /// The inverse; the identity for zero.
    #[track_caller]
    pub fn inverse(self) -> Self {
        Quaternion(self.0.map(library::quaternion_inverse))
    }

    /// The quaternion of norm one for the same rotation; the identity for zero.
    #[track_caller]
    pub fn normalize(self) -> Self {
        Quaternion(self.0.map(library::quaternion_normalize))
    }

    /// A 3-vector, rotated.
    #[track_caller]
    pub fn rotate(self, vector: impl Operand<'t, T>) -> Var<'t, T> {
        self.0.zip(vector, library::quaternion_rotate)
    }

    /// The 3 by 3 rotation matrix, if the norm is one.
    #[track_caller]
    pub fn to_matrix(self) -> Var<'t, T> {
        self.0.map(|builder, q| library::quaternion_to_matrix(builder, q, false))
    }

    /// `[roll, pitch, yaw]`, if the norm is one.
    #[track_caller]
    pub fn to_euler(self) -> Var<'t, T> {
        self.0.map(library::quaternion_to_euler)
    }

    /// The unit axis, and the angle from 0 to 2 pi.
    #[track_caller]
    pub fn to_axis_angle(self) -> (Var<'t, T>, Var<'t, T>) {
        let trace = self.0.tracer();
        trace.replace(
            &(self.0, self.0),
            trace.attempt(|builder| library::quaternion_to_axis_angle(builder, self.0.node()).map(Vec::from)),
        )
    }
}

impl<T: Real> Mul for Quaternion<'_, T> {
    type Output = Self;

    #[track_caller]
    fn mul(self, right: Self) -> Self {
        Quaternion(self.0.zip(right.0, library::quaternion_product))
    }
}
