//! Rust's ways to write indices and axes.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use roneo_ir::Result;
use roneo_types::Literal;

use super::{Integer, Trace, Var};
use crate::library::Index;

/// An index along one axis: an integer, a range, a traced integer or array of them, or an [`Index`].
pub trait IntoIndex {
    /// The index, for use in a trace.
    #[doc(hidden)]
    fn into_index(self, trace: &Trace) -> Result<Index>;
}

/// One index, or a tuple with one for each leading axis.
pub trait Indices {
    /// The indices, for use in a trace.
    #[doc(hidden)]
    fn into_indices(self, trace: &Trace) -> Result<Vec<Index>>;
}

macro_rules! constant_indices {
    ($($integer:ty),*) => {$(
        constant_indices!(@ $integer, |at| Index::At(Literal::Int(at as i128).into()));
        constant_indices!(@ Range<$integer>, |range| Index::Slice(end(range.start), end(range.end), 1));
        constant_indices!(@ RangeFrom<$integer>, |range| Index::Slice(end(range.start), None, 1));
        constant_indices!(@ RangeTo<$integer>, |range| Index::Slice(None, end(range.end), 1));
    )*};
    (@ $from:ty, |$value:pat_param| $index:expr) => {
        impl IntoIndex for $from {
            fn into_index(self, _: &Trace) -> Result<Index> {
                let $value = self;
                Ok($index)
            }
        }
    };
}

fn end(position: impl TryInto<isize>) -> Option<isize> {
    Some(position.try_into().unwrap_or(isize::MAX))
}

constant_indices!(i32, isize, usize);
constant_indices!(@ RangeFull, |_| Index::ALL);
constant_indices!(@ Index, |index| index);

impl<T: Integer> IntoIndex for Var<'_, T> {
    fn into_index(self, trace: &Trace) -> Result<Index> {
        Ok(Index::At(self.untyped.node_in(trace)?.into()))
    }
}

impl<I: IntoIndex> Indices for I {
    fn into_indices(self, trace: &Trace) -> Result<Vec<Index>> {
        Ok(vec![self.into_index(trace)?])
    }
}

impl Indices for &[Index] {
    fn into_indices(self, _: &Trace) -> Result<Vec<Index>> {
        Ok(self.to_vec())
    }
}

macro_rules! tuples {
    ($(($($name:ident $field:tt),*))*) => {$(
        impl<$($name: IntoIndex),*> Indices for ($($name,)*) {
            fn into_indices(self, trace: &Trace) -> Result<Vec<Index>> {
                Ok(vec![$(self.$field.into_index(trace)?),*])
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// Some axes, which may count from the end: one, an array of them, or `..` for all.
pub trait IntoAxes {
    /// The axes; `None` is all.
    fn into_axes(self) -> Option<Vec<isize>>;
}

impl IntoAxes for isize {
    fn into_axes(self) -> Option<Vec<isize>> {
        Some(vec![self])
    }
}

impl<const N: usize> IntoAxes for [isize; N] {
    fn into_axes(self) -> Option<Vec<isize>> {
        Some(self.into())
    }
}

impl IntoAxes for RangeFull {
    fn into_axes(self) -> Option<Vec<isize>> {
        None
    }
}
