//! Correlation and sorting.

use roneo_builder::{Arg, Builder, Formula, Overlap, axis_of, call, select};
use roneo_ir::Result;
use roneo_ir::graph::NodeId;
use roneo_types::DType;

use crate::reduce;
use crate::reduce::Reduction;

/// The sorting network for this many items, or fewer, is written out.
const UNROLLED_SORT: usize = 9;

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

/// The cross-correlation of two vectors.
pub fn correlate(builder: &mut Builder, a: NodeId, b: NodeId, overlap: Overlap) -> Result<NodeId> {
    let b = builder.conjugate(b)?;
    if builder.size(a) >= builder.size(b) {
        let reversed = builder.flip(b, None)?;
        return builder.convolve(a, reversed, overlap);
    }
    let reversed = builder.flip(a, None)?;
    let mirrored = builder.convolve(b, reversed, overlap)?;
    builder.flip(mirrored, None)
}

/// The items of an axis in rising order, with NaN last. The work does not depend on the data.
pub fn sort(builder: &mut Builder, x: NodeId, axis: isize) -> Result<NodeId> {
    let (length, rows) = (builder.shape(x)[axis_of(axis, builder.rank(x))?], builder.moveaxis(x, axis, 0)?);
    let (lesser, greater) = (|a, b| call("fmin", [a, b]), |a, b| call("maximum", [a, b]));
    let sorted = if length == 0 {
        rows
    } else if length <= UNROLLED_SORT {
        let mut items: Vec<NodeId> =
            (0..length).map(|index| builder.row(rows, index)).collect::<Result<_>>()?;
        for mask in stages(length) {
            for (low, high) in (0..length)
                .map(|low| (low, low ^ mask as usize))
                .filter(|(low, high)| low < high && *high < length)
            {
                let (a, b) = (items[low], items[high]);
                (items[low], items[high]) = (builder.eval(lesser(a, b))?, builder.eval(greater(a, b))?);
            }
        }
        builder.stack(&items.into_iter().map(Arg::Node).collect::<Vec<_>>(), 0)?
    } else {
        network(builder, [rows], |builder, is_low, [own], [other]| {
            Ok([builder.eval(select(is_low, lesser(own, other), greater(own, other)))?])
        })?[0]
    };
    builder.moveaxis(sorted, 0, axis)
}

/// The `int64` indices that sort an axis. Equal items keep their order.
pub fn argsort(builder: &mut Builder, x: NodeId, axis: isize) -> Result<NodeId> {
    let rows = builder.moveaxis(x, axis, 0)?;
    let numbers = builder.iota(builder.shape(rows)[0])?;
    let numbers = builder.keep_axes(numbers, rows)?;
    let numbers = builder.broadcast_to(numbers, &builder.dims(rows))?;
    let [_, order] =
        network(builder, [rows, numbers], |builder, is_low, [key, number], [other_key, other_number]| {
            let in_order =
                precedes(key, other_key) | (!precedes(other_key, key) & number.below(other_number));
            let stays = builder.eval(in_order.equals(is_low))?;
            Ok([
                builder.eval(select(stays, key, other_key))?,
                builder.eval(select(stays, number, other_number))?,
            ])
        })?;
    let order = builder.moveaxis(order, 0, axis)?;
    builder.astype(order, DType::I64)
}

/// Runs the sorting network along the first axis. `meet` takes whether each item is the lower of its pair,
/// the items and their partners; an item whose partner would be past the end meets itself.
fn network<const N: usize>(
    builder: &mut Builder,
    arrays: [NodeId; N],
    meet: impl Fn(&mut Builder, NodeId, [NodeId; N], [NodeId; N]) -> Result<[NodeId; N]>,
) -> Result<[NodeId; N]> {
    let length = builder.shape(arrays[0])[0];
    let (masks, numbers) = (builder.constant(&stages(length).into())?, builder.iota(length)?);
    builder.fold_loop(builder.size(masks), false, arrays, |builder, stage, own| {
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
pub(crate) fn median(builder: &mut Builder, x: NodeId) -> Result<NodeId> {
    let sorted = sort(builder, x, -1)?;
    let (rows, length) = (builder.moveaxis(sorted, -1, 0)?, builder.shape(x)[builder.rank(x) - 1]);
    if length == 0 {
        return reduce::reduce_last(builder, Reduction::Mean, x, 1);
    }
    let [low, high, last] = [(length - 1) / 2, length / 2, length - 1].map(|index| builder.row(rows, index));
    let (low, high, last) = (low?, high?, last?);
    let middle = if low == high {
        builder.inexact(low)?.into()
    } else {
        let sum = reduce::summable(builder, low, 2)? + reduce::summable(builder, high, 2)?;
        let sum = builder.eval(sum)?;
        builder.convert(sum, builder.inexact_type(builder.dtype(x)))? / 2
    };
    builder.eval(if builder.dtype(x).is_inexact() { select(last.equals(last), middle, last) } else { middle })
}
