//! Convolution and sorting.

use roneo_types::DType;

use super::shape::axis_of;
use super::{Arg, Builder, Formula, call, require, select};
use crate::Result;
use crate::graph::NodeId;
use crate::tensor::ShapeText;

/// The sorting network for this many items, or fewer, is written out.
const UNROLLED_SORT: usize = 9;

/// Which shifts a convolution keeps: NumPy's `mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Each at which the vectors overlap at all.
    Full,
    /// The middle ones, as many as the longer vector has elements.
    Same,
    /// Each at which the shorter lies wholly within the longer.
    Valid,
}

/// The stages of a bitonic sorting network. In each, item `i` meets item `i ^ mask`, and the lower takes the lesser.
fn stages(length: usize) -> Vec<i32> {
    let merge =
        |level: u32| [((2u32 << level) - 1) as i32].into_iter().chain((0..level).rev().map(|step| 1 << step));
    (0..length.next_power_of_two().ilog2()).flat_map(merge).collect()
}

/// Whether `a` sorts strictly before `b`; NaN goes last.
fn precedes(a: NodeId, b: NodeId) -> Formula {
    a.below(b) | (b.differs(b) & a.equals(a))
}

impl Builder {
    /// The convolution of two vectors.
    pub fn convolve(&mut self, a: NodeId, b: NodeId, overlap: Overlap) -> Result<NodeId> {
        let (left, right) = (ShapeText(self.shape(a)), ShapeText(self.shape(b)));
        let is_vector = |shape: &[usize]| shape.len() <= 1 && !shape.contains(&0);
        require!(
            is_vector(left.0) && is_vector(right.0),
            "`convolve` needs two vectors with elements, not shapes {left} and {right}"
        );
        let (signal, kernel) = if self.size(a) < self.size(b) { (b, a) } else { (a, b) };
        let (signal, kernel, taps) = (self.ravel(signal)?, self.ravel(kernel)?, self.size(kernel));
        let margins = match overlap {
            Overlap::Full => [taps - 1; 2],
            Overlap::Same => [taps / 2, (taps - 1) / 2],
            Overlap::Valid => [0; 2],
        };
        let (windows, reversed) = (self.sliding_windows(signal, taps, 0)?, self.flip(kernel, None)?);
        let mut parts = vec![self.matmul(windows, reversed)?];
        if margins[0] > 0 {
            let start = self.narrow(signal, 0, 0, taps - 1)?;
            parts.insert(0, self.overhanging(start, reversed, [margins[0], 0])?);
        }
        if margins[1] > 0 {
            let end = self.narrow(signal, 0, self.size(signal) - (taps - 1), taps - 1)?;
            parts.push(self.overhanging(end, reversed, [0, margins[1]])?);
        }
        self.concatenate(&parts, 0)
    }

    /// The sums at which `weights` hang over one end of the signal. Terms past it are left out rather than
    /// multiplied by zero, which would turn an infinite weight into NaN.
    fn overhanging(&mut self, end: NodeId, weights: NodeId, margins: [usize; 2]) -> Result<NodeId> {
        let is_inside = self.filled(&self.dims(end), true, DType::Bool)?;
        let [samples, is_inside] = [end, is_inside].map(|x| {
            let padded = self.pad(x, 0, margins, false.into())?;
            self.sliding_windows(padded, self.size(weights), 0)
        });
        if !self.dtype(weights).is_inexact() {
            return self.matmul(samples?, weights);
        }
        let terms = self.eval(select(is_inside?, samples? * weights, false))?;
        self.combine_last("add", terms, 1)
    }

    /// The cross-correlation of two vectors.
    pub fn correlate(&mut self, a: NodeId, b: NodeId, overlap: Overlap) -> Result<NodeId> {
        let b = self.conjugate(b)?;
        if self.size(a) >= self.size(b) {
            let reversed = self.flip(b, None)?;
            return self.convolve(a, reversed, overlap);
        }
        let reversed = self.flip(a, None)?;
        let mirrored = self.convolve(b, reversed, overlap)?;
        self.flip(mirrored, None)
    }

    /// The items of an axis in rising order, with NaN last. The work does not depend on the data.
    pub fn sort(&mut self, x: NodeId, axis: isize) -> Result<NodeId> {
        let (length, rows) = (self.shape(x)[axis_of(axis, self.rank(x))?], self.moveaxis(x, axis, 0)?);
        let (lesser, greater) = (|a, b| call("fmin", [a, b]), |a, b| call("maximum", [a, b]));
        let sorted = if length == 0 {
            rows
        } else if length <= UNROLLED_SORT {
            let mut items: Vec<NodeId> =
                (0..length).map(|index| self.row(rows, index)).collect::<Result<_>>()?;
            for mask in stages(length) {
                for (low, high) in (0..length)
                    .map(|low| (low, low ^ mask as usize))
                    .filter(|(low, high)| low < high && *high < length)
                {
                    let (a, b) = (items[low], items[high]);
                    (items[low], items[high]) = (self.eval(lesser(a, b))?, self.eval(greater(a, b))?);
                }
            }
            self.stack(&items.into_iter().map(Arg::Node).collect::<Vec<_>>(), 0)?
        } else {
            self.network([rows], |builder, is_low, [own], [other]| {
                Ok([builder.eval(select(is_low, lesser(own, other), greater(own, other)))?])
            })?[0]
        };
        self.moveaxis(sorted, 0, axis)
    }

    /// The `int64` indices that sort an axis. Equal items keep their order.
    pub fn argsort(&mut self, x: NodeId, axis: isize) -> Result<NodeId> {
        let rows = self.moveaxis(x, axis, 0)?;
        let numbers = self.iota(self.shape(rows)[0])?;
        let numbers = self.keep_axes(numbers, rows)?;
        let numbers = self.broadcast_to(numbers, &self.dims(rows))?;
        let [_, order] =
            self.network([rows, numbers], |builder, is_low, [key, number], [other_key, other_number]| {
                let in_order =
                    precedes(key, other_key) | (!precedes(other_key, key) & number.below(other_number));
                let stays = builder.eval(in_order.equals(is_low))?;
                Ok([
                    builder.eval(select(stays, key, other_key))?,
                    builder.eval(select(stays, number, other_number))?,
                ])
            })?;
        let order = self.moveaxis(order, 0, axis)?;
        self.astype(order, DType::I64)
    }

    /// Runs the sorting network along the first axis. `meet` takes whether each item is the lower of its pair,
    /// the items and their partners; an item whose partner would be past the end meets itself.
    fn network<const N: usize>(
        &mut self,
        arrays: [NodeId; N],
        meet: impl Fn(&mut Builder, NodeId, [NodeId; N], [NodeId; N]) -> Result<[NodeId; N]>,
    ) -> Result<[NodeId; N]> {
        let length = self.shape(arrays[0])[0];
        let (masks, numbers) = (self.constant(&stages(length).into())?, self.iota(length)?);
        self.fold_loop(self.size(masks), false, arrays, |builder, stage, own| {
            let mask = builder.take_row(masks, stage)?;
            let partners = builder.eval(call("bitwise_xor", [numbers, mask]))?;
            let partners = builder.eval(select(partners.below(length), partners, numbers))?;
            let is_low = builder.eval(numbers.below(partners))?;
            let (is_low, mut others) = (builder.keep_axes(is_low, own[0])?, own);
            for other in &mut others {
                *other = builder.take_row(*other, partners)?;
            }
            meet(builder, is_low, own, others)
        })
    }

    /// The median of the last axis; NaN if it holds one, or nothing.
    pub(super) fn median(&mut self, x: NodeId) -> Result<NodeId> {
        let sorted = self.sort(x, -1)?;
        let (rows, length) = (self.moveaxis(sorted, -1, 0)?, self.shape(x)[self.rank(x) - 1]);
        if length == 0 {
            return self.reduce_last(super::Reduction::Mean, x, 1);
        }
        let [low, high, last] = [(length - 1) / 2, length / 2, length - 1].map(|index| self.row(rows, index));
        let (low, high, last) = (low?, high?, last?);
        let middle = if low == high {
            self.inexact(low)?.into()
        } else {
            let sum = self.summable(low, 2)? + self.summable(high, 2)?;
            let sum = self.eval(sum)?;
            self.convert(sum, self.inexact_type(self.dtype(x)))? / 2
        };
        self.eval(if self.dtype(x).is_inexact() { select(last.equals(last), middle, last) } else { middle })
    }
}
