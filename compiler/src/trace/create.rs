//! Constants, and arrays that are joined from other values.

use roneo_types::{Element, Literal};

use super::{Inexact, Number, Operand, Trace, Typed, Var};
use crate::library;

impl Trace {
    /// A number, a Rust array or slice of numbers, or a [`Tensor`](crate::Tensor), as a value.
    #[track_caller]
    pub fn constant<'t, T: Element>(&'t self, value: impl Typed<'t, T>) -> Var<'t, T> {
        self.operand(value)
    }

    #[track_caller]
    #[inline]
    pub(super) fn operand<'t, T: Element>(&'t self, value: impl Operand<'t, T>) -> Var<'t, T> {
        self.build(|builder| value.to_node(self, builder))
    }

    /// An array of zeros.
    #[track_caller]
    pub fn zeros<T: Element>(&self, shape: &[usize]) -> Var<'_, T> {
        self.build(|builder| builder.zeros(shape, T::DTYPE))
    }

    /// An array of ones.
    #[track_caller]
    pub fn ones<T: Element>(&self, shape: &[usize]) -> Var<'_, T> {
        self.build(|builder| builder.filled(shape, true, T::DTYPE))
    }

    /// The identity matrix.
    #[track_caller]
    pub fn eye<T: Element>(&self, side: usize) -> Var<'_, T> {
        self.build(|builder| library::eye(builder, side, side, 0, T::DTYPE))
    }

    /// `0, 1, ..., length - 1`.
    #[track_caller]
    pub fn arange<T: Number>(&self, length: usize) -> Var<'_, T> {
        self.build(|builder| {
            library::arange(
                builder,
                Literal::Int(0),
                Literal::Int(length as i128),
                Literal::Int(1),
                Some(T::DTYPE),
            )
        })
    }

    /// `count` evenly spaced values from `start` to `stop`.
    #[track_caller]
    pub fn linspace<T: Inexact>(&self, start: f64, stop: f64, count: usize) -> Var<'_, T> {
        self.build(|builder| {
            library::linspace(builder, start.into(), stop.into(), count, true, Some(T::DTYPE))
        })
    }

    /// The array whose rows, or elements, are these values.
    #[track_caller]
    pub fn array<'t, T: Element>(&'t self, rows: impl IntoIterator<Item = Var<'t, T>>) -> Var<'t, T> {
        self.stack(rows, 0)
    }

    /// Joins values of one shape along a new axis.
    #[track_caller]
    pub fn stack<'t, T: Element>(
        &'t self,
        parts: impl IntoIterator<Item = Var<'t, T>>,
        axis: isize,
    ) -> Var<'t, T> {
        let parts: Vec<_> = parts.into_iter().collect();
        self.build(|builder| builder.stack(&self.args(&parts)?, axis))
    }

    /// Einstein summation, as in `t.einsum("ij,j->i", [a, v])`.
    #[track_caller]
    pub fn einsum<'t, T: Element>(
        &'t self,
        subscripts: &str,
        operands: impl IntoIterator<Item = Var<'t, T>>,
    ) -> Var<'t, T> {
        let operands: Vec<_> = operands.into_iter().collect();
        self.build(|builder| library::einsum(builder, subscripts, &self.nodes(&operands)?))
    }

    /// Joins arrays along an axis that they have.
    #[track_caller]
    pub fn concatenate<'t, T: Element>(
        &'t self,
        parts: impl IntoIterator<Item = Var<'t, T>>,
        axis: isize,
    ) -> Var<'t, T> {
        let parts: Vec<_> = parts.into_iter().collect();
        self.build(|builder| builder.concatenate(&self.nodes(&parts)?, axis))
    }
}
