//! Copies of an array in which some elements have changed.

use roneo_types::{DType, OpId};

use super::index::Pick;
use super::{Arg, Builder, Index, contiguous, select};
use crate::Result;
use crate::graph::{NodeId, Operation};

/// An array this small that is made of scalars stays so when one of them is replaced.
const REPACKED: usize = 256;

/// Whether so few elements of so many are better changed in place, one by one, than by a pass over all.
pub(crate) fn is_sparse(few: usize, all: usize) -> bool {
    all >= 1024 && few <= all / 32
}

impl Builder {
    /// A copy of `x` after `x[indices] = value`.
    pub fn set(&mut self, x: NodeId, indices: &[Index], value: impl Into<Arg>) -> Result<NodeId> {
        self.update(x, indices, value.into(), None)
    }

    /// A copy of `x` with `x[indices]` set to `value`, or to `op(old, value)` once for each time that it is named.
    pub fn update(&mut self, x: NodeId, indices: &[Index], value: Arg, op: Option<OpId>) -> Result<NodeId> {
        let dtype = self.open_kind(x.into()).map_or(self.dtype(x), |kind| self.type_after_store(kind, value));
        let (array, stored) =
            (self.convert(x, dtype)?, self.store_over(x.into(), value, dtype, "the array")?);
        let result = self.overwrite(array, indices, stored, op)?;
        if self.is_bare(x) && matches!(value, Arg::Literal(_)) && self.stored_size(result).is_some() {
            let wide = roneo_types::Scalar::zero(dtype).to_literal().widest_dtype();
            let unrounded = self.astype(self.unrounded(x), wide)?;
            let unrounded = self.update(unrounded, indices, value, op)?;
            return self.remember_unrounded(result, unrounded);
        }
        self.inherit_weakness(result, &[x.into(), value]);
        Ok(result)
    }

    fn overwrite(&mut self, x: NodeId, indices: &[Index], value: NodeId, op: Option<OpId>) -> Result<NodeId> {
        if let [Index::At(Arg::Node(mask))] = *indices
            && (self.dtype(mask), self.shape(mask), self.rank(value)) == (DType::Bool, self.shape(x), 0)
        {
            let value = self.combine(op, x, value)?;
            return self.eval(select(mask, value, x));
        }
        let (old, mut picks) = (self.index(x, indices)?, self.picks(x, indices)?);
        let extra = self.rank(value).saturating_sub(self.rank(old));
        let value = self.squeeze(value, Some(&(0..extra as isize).collect::<Vec<_>>()))?;
        let value = self.broadcast_to(value, &self.dims(old))?;
        picks.retain(|pick| !matches!(pick, Pick::NewAxis));
        let is_scattered = |pick: &Pick| match *pick {
            Pick::Traced(index) => self.rank(index) > 0,
            Pick::Range(_, step, _) => step != 1,
            _ => false,
        };
        // Below the leading scalars, `replace` copies all that it does not change.
        let scalars = picks.iter().take_while(|pick| !matches!(pick, Pick::Range(..))).count();
        if self.size(old) == 0 {
            Ok(x)
        } else if picks.iter().any(is_scattered)
            || is_sparse(self.size(old), self.shape(x)[scalars..].iter().product())
        {
            let (shape, numbers) = (self.dims(x), self.iota(self.size(x))?);
            let numbers = self.with_shape(numbers, &shape)?;
            let (flat, targets) = (self.ravel(x)?, self.index(numbers, indices)?);
            let updated = self.scatter(flat, targets, value, op)?;
            self.with_shape(updated, &shape)
        } else {
            let value = self.combine(op, old, value)?;
            self.replace(x, &picks, 0, value)
        }
    }

    fn combine(&mut self, op: Option<OpId>, old: NodeId, value: NodeId) -> Result<NodeId> {
        let Some(mut op) = op else { return Ok(value) };
        if op == self.host.known.add && self.dtype(old) == DType::Bool {
            op = self.op("logical_or")?;
        }
        let combined = self.apply(op, &[old.into(), value.into()])?;
        self.store(combined.into(), self.dtype(old), "the array")
    }

    /// Updates the row of `x` at each of the `int32` indices in turn, from the matching row of `rows`.
    pub(crate) fn scatter(
        &mut self,
        x: NodeId,
        indices: NodeId,
        rows: NodeId,
        op: Option<OpId>,
    ) -> Result<NodeId> {
        let update = |builder: &mut Builder, x: NodeId, index: NodeId, row: NodeId| {
            let old = builder.take_row(x, index)?;
            let row = builder.with_shape(row, &builder.dims(old))?;
            let row = builder.combine(op, old, row)?;
            builder.put_row(x, index, row)
        };
        if self.rank(indices) == 0 {
            return update(self, x, indices, rows);
        }
        let count = self.size(indices);
        let (indices, rows) =
            (self.ravel(indices)?, self.with_shape(rows, &[&[count], &self.shape(x)[1..]].concat())?);
        let [updated] = self.fold_loop(count, false, [x], |builder, counter, [x]| {
            let (index, row) = (builder.take_row(indices, counter)?, builder.take_row(rows, counter)?);
            Ok([update(builder, x, index, row)?])
        })?;
        Ok(updated)
    }

    /// Replaces the block that scalars and unit-step ranges pick from `axis` on with as many elements.
    fn replace(&mut self, x: NodeId, picks: &[Pick], axis: usize, value: NodeId) -> Result<NodeId> {
        let shape = self.dims(x);
        let is_scalar = |pick: &&Pick| !matches!(pick, Pick::Range(..));
        let scalars = picks.iter().take_while(is_scalar).count();
        let are_fixed = picks.iter().all(|pick| !matches!(pick, Pick::Traced(_)));
        match picks.first() {
            None => self.with_shape(value, &shape),
            Some(_) if are_fixed && scalars == shape.len() && self.is_made_of_scalars(x) => {
                let (mut elements, dense) = (self.elements(x)?, contiguous(&shape));
                let offsets = picks
                    .iter()
                    .zip(dense)
                    .map(|(pick, unit)| if let Pick::Fixed(at) = pick { at * unit as usize } else { 0 });
                elements[offsets.sum::<usize>()] = self.element(value, 0)?;
                self.pack_as(&elements, &shape)
            }
            Some(&Pick::Range(first, _, count)) => {
                let middle = self.narrow(x, axis, first, count)?;
                let middle = self.replace(middle, &picks[1..], axis + 1, value)?;
                let after = self.narrow(x, axis, first + count, shape[axis] - first - count)?;
                let parts = [self.narrow(x, axis, 0, first)?, middle, after];
                self.concatenate(&parts, axis as isize)
            }
            Some(&Pick::Fixed(index)) if axis > 0 => {
                self.replace(x, &[&[Pick::Range(index, 1, 1)], &picks[1..]].concat(), axis, value)
            }
            Some(_) => {
                let scalars = if axis == 0 { scalars } else { 1 };
                let index_of = |pick: &Pick| match *pick {
                    Pick::Traced(index) => Ok(index),
                    Pick::Fixed(index) | Pick::Range(index, ..) => self.node(index),
                    Pick::NewAxis => self.node(0),
                };
                let indices: Vec<NodeId> = picks[..scalars].iter().map(index_of).collect::<Result<_>>()?;
                let moved = self.moveaxis(x, axis as isize, 0)?;
                let (rows, index) = self.merge_axes(moved, &indices)?;
                let row = self.take_row(rows, index)?;
                let row = self.replace(row, &picks[scalars..], axis, value)?;
                let rows = self.put_row(rows, index, row)?;
                let moved = self.with_shape(rows, &self.dims(moved))?;
                self.moveaxis(moved, 0, axis as isize)
            }
        }
    }

    fn is_made_of_scalars(&self, x: NodeId) -> bool {
        let base = if let Operation::View(base, _) = self.graph[x].operation { base } else { x };
        self.size(x) <= REPACKED
            && (self.stored_size(x).is_some() || matches!(self.graph[base].operation, Operation::Pack(_)))
    }
}
