//! Arrays that are joined from others.

use super::shape::axis_of;
use super::{Arg, Builder, require, select};
use crate::Result;
use crate::graph::{NodeId, Operation};
use crate::tensor::ShapeText;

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

    /// Moves each item `shift` places along an axis; those that fall off the end come back at the start.
    pub fn roll(&mut self, x: NodeId, shift: isize, axis: isize) -> Result<NodeId> {
        let position = axis_of(axis, self.rank(x))?;
        let length = self.shape(x)[position];
        let moved = shift.rem_euclid(length.max(1) as isize) as usize;
        let parts =
            [self.narrow(x, position, length - moved, moved)?, self.narrow(x, position, 0, length - moved)?];
        self.concatenate(&parts, axis)
    }

    /// The difference of each item and the one before it along an axis.
    pub fn diff(&mut self, x: NodeId, axis: isize) -> Result<NodeId> {
        let axis = axis_of(axis, self.rank(x))?;
        let length = self.shape(x)[axis].saturating_sub(1);
        let (earlier, later) = (self.narrow(x, axis, 0, length)?, self.narrow(x, axis, 1, length)?);
        self.eval(if self.dtype(x) == roneo_types::DType::Bool {
            later.differs(earlier)
        } else {
            later - earlier
        })
    }

    /// A matrix's diagonal, or the matrix that has a vector as that diagonal.
    pub fn diag(&mut self, x: NodeId, offset: isize) -> Result<NodeId> {
        let &[length] = self.shape(x) else {
            require!(
                self.rank(x) == 2,
                "`diag` takes a vector or a matrix, not shape {}",
                ShapeText(self.shape(x))
            );
            return self.diagonal(x, offset, [0, 1]);
        };
        // Rows one longer than the matrix's shear a column into its diagonal.
        let side = length.saturating_add(offset.unsigned_abs());
        super::check_shape(&[side, side], self.dtype(x))?;
        let column = self.with_shape(x, &[length, 1])?;
        let rows = self.pad(column, 1, [0, side], false.into())?;
        let flat = self.ravel(rows)?;
        let start = offset.unsigned_abs() * if offset < 0 { side } else { 1 };
        let flat =
            self.pad(flat, 0, [start, (side * side).saturating_sub(start + self.size(flat))], false.into())?;
        self.view(flat, 0, &[side as isize, 1], &[side, side])
    }

    /// Zeroes the elements above a diagonal.
    pub fn tril(&mut self, x: NodeId, offset: isize) -> Result<NodeId> {
        let diagonal = self.diagonal_numbers(x)?;
        self.eval(select(diagonal.at_most(roneo_types::Literal::Int(offset as i128)), x, false))
    }

    /// Zeroes the elements below a diagonal.
    pub fn triu(&mut self, x: NodeId, offset: isize) -> Result<NodeId> {
        let diagonal = self.diagonal_numbers(x)?;
        self.eval(select(diagonal.at_least(roneo_types::Literal::Int(offset as i128)), x, false))
    }

    /// Column minus row, for the last two axes of `x`. A vector is each row of a square.
    pub(crate) fn diagonal_numbers(&mut self, x: NodeId) -> Result<NodeId> {
        let (&[.., rows, columns] | &[rows @ columns]) = self.shape(x) else {
            return Err(crate::Error::Shape(format!("shape {} is no matrix", ShapeText(self.shape(x)))));
        };
        let (row, column) = (self.iota(rows)?, self.iota(columns)?);
        let row = self.with_shape(row, &[rows, 1])?;
        self.eval(column - row)
    }
}
