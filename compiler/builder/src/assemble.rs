//! Arrays that are joined from others.

use roneo_ir::ShapeText;
use roneo_ir::graph::{NodeId, Operation};

use crate::shape::axis_of;
use crate::{Arg, Builder, Result, require};

/// Joining more parts than this keeps their elements out of reach of rewrites, whose search would be quadratic.
const FLAT_PARTS: usize = 64;

impl Builder {
    /// Converts values and literals to the type that they promote to.
    pub fn promote(&mut self, args: &[Arg]) -> Result<Vec<NodeId>> {
        let dtype = self.joined_type(args);
        args.iter().map(|arg| self.convert(*arg, dtype)).collect()
    }

    /// Joins arrays along an axis that they have.
    pub fn concatenate(&mut self, parts: &[NodeId], axis: isize) -> Result<NodeId> {
        require!(!parts.is_empty(), "there is nothing to concatenate");
        let mut shape = self.dims(parts[0]);
        let axis = axis_of(axis, shape.len())?;
        for part in &parts[1..] {
            let (first, other) = (self.shape(parts[0]), self.shape(*part));
            let fits =
                other.len() == first.len() && (0..first.len()).all(|i| i == axis || first[i] == other[i]);
            require!(
                fits,
                "shapes {} and {} do not join along axis {axis}",
                ShapeText(first),
                ShapeText(other)
            );
            shape[axis] += other[axis];
        }
        let mut parts = self.promote(&parts.iter().map(|part| Arg::Node(*part)).collect::<Vec<_>>())?;
        let dtype = self.dtype(parts[0]);
        parts.retain(|part| self.shape(*part)[axis] > 0);
        if parts.len() > FLAT_PARTS {
            // A shallow tree, so that finding an element's part stays quick.
            let groups = parts.chunks(FLAT_PARTS).map(|group| self.concatenate(group, axis as isize));
            let groups: Vec<NodeId> = groups.collect::<Result<_>>()?;
            return self.concatenate(&groups, axis as isize);
        }
        match parts[..] {
            [only] => Ok(only),
            _ => self.make(Operation::Concatenate(parts.into(), axis as u8), dtype, &shape),
        }
    }

    /// Joins values of one shape along a new axis. Along axis 0, this is `numpy.array` of a list.
    pub fn stack(&mut self, parts: &[Arg], axis: isize) -> Result<NodeId> {
        require!(!parts.is_empty(), "there is nothing to stack");
        let parts = self.promote(parts)?;
        let mut shape = self.dims(parts[0]);
        let position = axis_of(axis, shape.len() + 1)?;
        for other in parts.iter().map(|part| self.shape(*part)) {
            require!(
                other == &shape[..],
                "shapes {} and {} do not stack",
                ShapeText(&shape),
                ShapeText(other)
            );
        }
        if shape.is_empty() {
            return self.pack(&parts);
        }
        let is_packed = |part: &NodeId| matches!(self.graph[*part].operation, Operation::Pack(_));
        if position == 0 && parts.iter().all(is_packed) {
            let rows: Vec<_> = parts.iter().map(|part| self.elements(*part)).collect::<Result<_>>()?;
            shape.insert(0, parts.len());
            return self.pack_as(&rows.concat(), &shape);
        }
        let parts: Vec<NodeId> =
            parts.iter().map(|part| self.expand_dims(*part, axis)).collect::<Result<_>>()?;
        self.concatenate(&parts, axis)
    }

    /// Adds `before` and `after` copies of a number at the ends of an axis.
    pub fn pad(&mut self, x: NodeId, axis: isize, [before, after]: [usize; 2], fill: Arg) -> Result<NodeId> {
        let (mut shape, position) = (self.dims(x), axis_of(axis, self.rank(x))?);
        let fill = self.store(fill, self.dtype(x), "the padded array")?;
        let mut border = |length: usize| {
            shape[position] = length;
            self.broadcast_to(fill, &shape)
        };
        let parts = [border(before)?, x, border(after)?];
        self.concatenate(&parts, axis)
    }
}
