//! Lengths, projections, angles and rotations of vectors.

use super::{Arg, Builder, Formula, Norm, call, require, select};
use crate::Result;
use crate::graph::NodeId;
use crate::tensor::ShapeText;

/// A divisor that is one where it would be zero, so that a zero vector gives zeros.
fn nonzero(divisor: NodeId) -> Formula {
    select(divisor.equals(0), 1, divisor)
}

impl Builder {
    /// The Euclidean length.
    pub fn magnitude(&mut self, v: NodeId) -> Result<NodeId> {
        self.norm(v, Norm::Euclidean, None, false)
    }

    /// `v`, times a power of two if its squares would otherwise overflow or vanish.
    pub(super) fn rescaled(&mut self, v: NodeId) -> Result<NodeId> {
        let length = self.magnitude(v)?;
        self.rescaled_for(v, length)
    }

    /// The vector of length one in the same direction. A zero vector stays zero.
    pub fn normalize(&mut self, v: NodeId) -> Result<NodeId> {
        let v = self.rescaled(v)?;
        let length = self.magnitude(v)?;
        self.eval(v / nonzero(length))
    }

    fn check_vectors(&self, a: NodeId, b: NodeId) -> Result<()> {
        let (a, b) = (ShapeText(self.shape(a)), ShapeText(self.shape(b)));
        require!(
            a.0.len() == 1 && a.0 == b.0,
            "shapes {a} and {b} are not those of two vectors of one length"
        );
        Ok(())
    }

    /// The length of `a - b`.
    pub fn distance(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.check_vectors(a, b)?;
        let difference = self.float_difference(a, b)?;
        self.magnitude(difference)
    }

    /// The signed length of `a` along `b`; zero if `b` is.
    pub fn scalar_projection(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.check_vectors(a, b)?;
        let direction = self.normalize(b)?;
        self.matmul(a, direction)
    }

    /// The part of `a` that lies along `b`; zero if `b` is.
    pub fn vector_projection(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.check_vectors(a, b)?;
        let b = self.rescaled(b)?;
        let (along, squared) = (self.matmul(a, b)?, self.matmul(b, b)?);
        self.eval(b * (along / nonzero(squared)))
    }

    /// The angle from 0 to pi, accurate for nearly parallel vectors too. A zero vector is square to any other.
    pub fn angle_between(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.check_vectors(a, b)?;
        let (a, b) = (self.normalize(a)?, self.normalize(b)?);
        let (chord, sum) = (self.distance(a, b)?, self.eval(a + b)?);
        let bisector = self.magnitude(sum)?;
        self.eval(call("arctan2", [chord, bisector]) * 2)
    }

    /// The cosine and the sine of an angle, at the width of what it turns.
    fn turn(&mut self, angle: Arg, turned: NodeId) -> Result<[NodeId; 2]> {
        let angle = self.convert(angle, self.result_type(&[angle, turned.into(), 1.0.into()]))?;
        Ok([self.eval(call("cos", [angle]))?, self.eval(call("sin", [angle]))?])
    }

    /// Turns `v` about an axis of any length, right-handed, by an angle in radians.
    pub fn rotate_vector(&mut self, v: NodeId, axis: NodeId, angle: Arg) -> Result<NodeId> {
        self.check_vectors(v, axis)?;
        let axis = self.convert(axis, self.result_type(&[v.into(), axis.into()]))?;
        let (axis, [cos, sin]) = (self.normalize(axis)?, self.turn(angle, axis)?);
        let (across, along) = (self.cross(axis, v)?, self.matmul(axis, v)?);
        self.eval(v * cos + across * sin + axis * (along * (Formula::from(1) - cos)))
    }

    /// Turns each point `(x, y)` anticlockwise in its plane, by an angle in radians.
    pub fn rotate_plane(&mut self, x: NodeId, y: NodeId, angle: Arg) -> Result<[NodeId; 2]> {
        let [cos, sin] = self.turn(angle, x)?;
        Ok([self.eval(x * cos - y * sin)?, self.eval(x * sin + y * cos)?])
    }
}
