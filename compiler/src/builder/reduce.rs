//! Reductions and running totals along any axes.

use roneo_types::{Category, DType, OpId};

use super::shape::{axes_of, axis_of};
use super::{Builder, Step, call, require, select};
use crate::Result;
use crate::graph::{Distinction, NodeId, Operation, Shape};

/// Running totals of at most this many items are written out.
const UNROLLED: usize = 4;

/// Some axes, which may count from the end; `None` is all of them.
pub type Axes<'a> = Option<&'a [isize]>;

/// NumPy's reduction of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Prod,
    Mean,
    Min,
    Max,
    ArgMin,
    ArgMax,
    Any,
    All,
    Median,
    /// The variance, with NumPy's `ddof`.
    Var(usize),
    /// The standard deviation, with NumPy's `ddof`.
    Std(usize),
}

impl Builder {
    /// Reduces these axes. `keepdims` leaves each with length one.
    pub fn reduce(
        &mut self,
        reduction: Reduction,
        x: NodeId,
        axes: Axes<'_>,
        keepdims: bool,
    ) -> Result<NodeId> {
        self.along(x, axes, keepdims, |builder, x, axes| builder.reduce_last(reduction, x, axes))
    }

    /// Reduces these axes with a function that reduces so many last ones.
    pub(super) fn along(
        &mut self,
        x: NodeId,
        axes: Axes<'_>,
        keepdims: bool,
        reduce_last: impl FnOnce(&mut Builder, NodeId, usize) -> Result<NodeId>,
    ) -> Result<NodeId> {
        let (shape, mut reduced) = (self.dims(x), axes_of(axes, self.rank(x))?);
        reduced.sort_unstable();
        let kept = (0..shape.len()).filter(|axis| !reduced.contains(axis));
        let moved = self.permute(x, &kept.chain(reduced.iter().copied()).collect::<Shape>())?;
        let result = reduce_last(self, moved, reduced.len())?;
        let ones: Shape =
            (0..shape.len()).map(|axis| if reduced.contains(&axis) { 1 } else { shape[axis] }).collect();
        if keepdims { self.with_shape(result, &ones) } else { Ok(result) }
    }

    /// Reduces the last `axes` axes.
    pub(crate) fn reduce_last(&mut self, reduction: Reduction, x: NodeId, axes: usize) -> Result<NodeId> {
        let shape = self.dims(x);
        let (kept, reduced) = shape.split_at(shape.len() - axes);
        let count: usize = reduced.iter().product();
        match reduction {
            Reduction::Sum | Reduction::Prod => {
                let x = self.widen_for_totals(x)?;
                self.combine_last(if reduction == Reduction::Sum { "add" } else { "multiply" }, x, axes)
            }
            Reduction::Any | Reduction::All => {
                let x = self.astype(x, DType::Bool)?;
                self.combine_last(
                    if reduction == Reduction::Any { "logical_or" } else { "logical_and" },
                    x,
                    axes,
                )
            }
            Reduction::Min | Reduction::Max if self.dtype(x) == DType::Bool && count > 0 => self.reduce_last(
                if reduction == Reduction::Max { Reduction::Any } else { Reduction::All },
                x,
                axes,
            ),
            Reduction::Min => self.combine_last("minimum", x, axes),
            Reduction::Max => self.combine_last("maximum", x, axes),
            Reduction::Mean => {
                let (dtype, terms) = (self.inexact_type(self.dtype(x)), self.summable(x, count)?);
                let sum = self.combine_last("add", terms, axes)?;
                let sum = self.convert(sum, dtype)?;
                self.eval(sum / count)
            }
            Reduction::Var(lost) | Reduction::Std(lost) => {
                let mut x = x;
                if self.rounds_as_float(x) && count > 0 {
                    // The spread of large counts, such as times, lies in digits that a float would drop.
                    let least = self.combine_last("minimum", x, axes)?;
                    let least = self.keep_axes(least, x)?;
                    x = self.float_difference(x, least)?;
                }
                let mean = self.reduce_last(Reduction::Mean, x, axes)?;
                let mean = self.keep_axes(mean, x)?;
                let deviation = self.eval(x - mean)?;
                let divisor = self.convert(count.saturating_sub(lost), self.dtype(mean).real())?;
                if reduction == Reduction::Var(lost) {
                    self.mean_square(deviation, axes, divisor)
                } else {
                    self.root_of_squares(deviation, axes, divisor)
                }
            }
            Reduction::ArgMin | Reduction::ArgMax => {
                let extreme = if reduction == Reduction::ArgMin { Reduction::Min } else { Reduction::Max };
                let (best, numbers) = (self.reduce_last(extreme, x, axes)?, self.iota(count)?);
                let (best, numbers) = (self.keep_axes(best, x)?, self.with_shape(numbers, reduced)?);
                let hit =
                    if self.dtype(x).is_inexact() { x.equals(best) | x.differs(x) } else { x.equals(best) };
                let candidates = self.eval(select(hit, numbers, count))?;
                let first = self.combine_last("minimum", candidates, axes)?;
                self.astype(first, DType::I64)
            }
            Reduction::Median => {
                let rows = self.with_shape(x, &[kept, &[count]].concat())?;
                self.median(rows)
            }
        }
    }

    /// Values in a type in which `count` of them add up with no overflow, and exactly if they are integers of up to
    /// 32 bits. Wider ones are added as floats, as in NumPy.
    pub(super) fn summable(&mut self, x: NodeId, count: usize) -> Result<NodeId> {
        let bits = 8 * self.dtype(x).bytes();
        if self.dtype(x).is_inexact() || bits == 64 {
            return self.inexact(x);
        }
        self.convert(x, if (count as u64) << bits <= 1 << 31 { DType::I32 } else { DType::I64 })
    }

    /// Whether these are integers that the float for their type may not hold.
    pub(super) fn rounds_as_float(&self, x: NodeId) -> bool {
        !self.dtype(x).can_cast(self.inexact_type(self.dtype(x)))
    }

    /// `a - b` as a float. Integers of one type are subtracted first, so that it is rounded only once.
    pub(super) fn float_difference(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        let both = self.promote(&[a.into(), b.into()])?;
        let (a, b, dtype) = (both[0], both[1], self.inexact_type(self.dtype(both[0])));
        if !self.rounds_as_float(a) {
            let (a, b) = (self.convert(a, dtype)?, self.convert(b, dtype)?);
            return self.eval(a - b);
        }
        let gap = self.eval(call("maximum", [a, b]) - call("minimum", [a, b]))?;
        let gap = self.convert(gap, if self.dtype(a).bytes() == 8 { DType::U64 } else { DType::U32 })?;
        let gap = self.convert(gap, dtype)?;
        self.eval(select(a.below(b), -gap, gap))
    }

    /// Integers as 64 bits wide, as NumPy sums them.
    fn widen_for_totals(&mut self, x: NodeId) -> Result<NodeId> {
        match self.dtype(x).category() {
            Category::Bool | Category::Signed => self.convert(x, DType::I64),
            Category::Unsigned => self.convert(x, DType::U64),
            Category::Float | Category::Complex => Ok(x),
        }
    }

    /// `sum(|x|²) / divisor` over the last `axes` axes.
    pub(crate) fn mean_square(&mut self, x: NodeId, axes: usize, divisor: NodeId) -> Result<NodeId> {
        let squared = |part| call(part, [x]) * call(part, [x]);
        let squares =
            self.eval(if self.is_complex(x) { squared("real") + squared("imag") } else { x * x })?;
        let sum = self.combine_last("add", squares, axes)?;
        self.eval(sum / divisor)
    }

    /// Combines the last `axes` axes with an op that has code for two of `x`'s type.
    pub(crate) fn combine_last(&mut self, name: &str, x: NodeId, axes: usize) -> Result<NodeId> {
        let (shape, dtype) = (self.dims(x), self.dtype(x));
        let (kept, reduced) = shape.split_at(shape.len() - axes);
        let with = self.ops().resolve(self.op(name)?, &[dtype.into(); 2])?;
        match (reduced.iter().product(), name) {
            (0, "add" | "logical_or") => self.zeros(kept, dtype),
            (0, _) => {
                require!(matches!(name, "multiply" | "logical_and"), "an empty axis has no {name}");
                self.filled(kept, true, dtype)
            }
            (1, _) => {
                let only = self.distinct(x, Distinction::Op(with.op))?;
                self.with_shape(only, kept)
            }
            _ => self.make(Operation::Reduce { with, operand: x, axes: axes as u8 }, dtype, kept),
        }
    }

    /// The running sum along an axis.
    pub fn cumsum(&mut self, x: NodeId, axis: isize) -> Result<NodeId> {
        let x = self.widen_for_totals(x)?;
        self.accumulate(self.host.known.add, x, axis)
    }

    /// The running product along an axis.
    pub fn cumprod(&mut self, x: NodeId, axis: isize) -> Result<NodeId> {
        let x = self.widen_for_totals(x)?;
        self.accumulate(self.host.known.multiply, x, axis)
    }

    /// Every partial result of combining the items of an axis from first to last: a ufunc's `accumulate`.
    pub fn accumulate(&mut self, op: OpId, x: NodeId, axis: isize) -> Result<NodeId> {
        let length = self.shape(x)[axis_of(axis, self.rank(x))?];
        let probe = self.apply(op, &[x.into(), x.into()])?;
        let x = self.convert(x, self.dtype(probe))?;
        // The first result is the first item.
        let x = self.distinct(x, Distinction::Op(op))?;
        if length <= 1 {
            return Ok(x);
        }
        let rows = self.moveaxis(x, axis, 0)?;
        let mut total = self.row(rows, 0)?;
        let totals = if length <= UNROLLED {
            let mut totals = vec![total.into()];
            for index in 1..length {
                let row = self.row(rows, index)?;
                total = self.apply(op, &[total.into(), row.into()])?;
                totals.push(total.into());
            }
            self.stack(&totals, 0)?
        } else {
            let rest = self.narrow(rows, 0, 1, length - 1)?;
            let results = self.iterate(length - 1, false, &[total.into()], |builder, counter, carries| {
                let row = builder.take_row(rest, counter)?;
                let total = builder.apply(op, &[carries[0].into(), row.into()])?;
                Ok(Step { stacks: vec![total.into()], ..Step::carrying([total]) })
            })?;
            let parts = [self.narrow(rows, 0, 0, 1)?, results.stacks[0]];
            self.concatenate(&parts, 0)?
        };
        self.moveaxis(totals, 0, axis)
    }
}
