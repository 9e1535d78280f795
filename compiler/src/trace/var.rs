//! A traced value.

use std::fmt;
use std::marker::PhantomData;

use roneo_ir::{Error, Result, Tensor};
use roneo_types::Element;

use super::{Operand, Trace};
use crate::builder::Builder;
use crate::graph::NodeId;
use crate::tensor::ShapeText;

/// A traced scalar or array with elements of type `T`.
pub struct Var<'t, T> {
    pub(super) untyped: Untyped<'t>,
    pub(super) element: PhantomData<T>,
}

/// A [`Var`] of any type.
#[derive(Clone, Copy)]
pub struct Untyped<'t> {
    pub(super) trace: &'t Trace,
    pub(super) node: NodeId,
}

impl<T> Clone for Var<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Var<'_, T> {}

impl<'t, T> From<Var<'t, T>> for Untyped<'t> {
    fn from(var: Var<'t, T>) -> Untyped<'t> {
        var.untyped
    }
}

impl Untyped<'_> {
    /// The node, for use in `trace`.
    #[inline]
    pub(super) fn node_in(self, trace: &Trace) -> Result<NodeId> {
        if std::ptr::eq(self.trace, trace) {
            Ok(self.node)
        } else {
            Err(Error::Misuse("a value of another trace was used".into()))
        }
    }
}

impl<'t, T: Element> Var<'t, T> {
    /// The trace that the value belongs to.
    pub fn tracer(self) -> &'t Trace {
        self.untyped.trace
    }

    /// The value's node, for [`Trace::build`].
    pub fn node(self) -> NodeId {
        self.untyped.node
    }

    /// The length of each axis; none for a scalar, or after a mistake.
    #[track_caller]
    pub fn shape(self) -> Vec<usize> {
        self.tracer().attempt(|builder| Ok(builder.shape(self.node()).to_vec())).unwrap_or_default()
    }

    /// How many elements there are.
    #[track_caller]
    pub fn size(self) -> usize {
        self.shape().iter().product()
    }

    /// The numbers, if they depend on no input, parameter or state.
    #[track_caller]
    pub fn value(self) -> Option<Tensor> {
        self.tracer().attempt(|builder| builder.evaluate(self.node()))?
    }

    /// Gives a state its value for the next step. All states change together, after the step.
    #[track_caller]
    pub fn set_next(self, value: impl Operand<'t, T>) {
        let value = self.tracer().operand(value);
        self.tracer().attempt(|builder| builder.set_next(self.node(), value.node()));
    }

    #[track_caller]
    #[inline]
    pub(super) fn map<U: Element>(
        self,
        make: impl FnOnce(&mut Builder, NodeId) -> Result<NodeId>,
    ) -> Var<'t, U> {
        self.tracer().build(|builder| make(builder, self.node()))
    }

    #[track_caller]
    #[inline]
    pub(super) fn zip<U: Element>(
        self,
        other: impl Operand<'t, T>,
        make: impl FnOnce(&mut Builder, NodeId, NodeId) -> Result<NodeId>,
    ) -> Var<'t, U> {
        self.map(|builder, x| {
            let other = other.to_node(self.tracer(), builder)?;
            make(builder, x, other)
        })
    }

    #[track_caller]
    pub(super) fn zip2<U: Element>(
        self,
        second: impl Operand<'t, T>,
        third: impl Operand<'t, T>,
        make: impl FnOnce(&mut Builder, [NodeId; 3]) -> Result<NodeId>,
    ) -> Var<'t, U> {
        self.zip(second, |builder, x, second| {
            let third = third.to_node(self.tracer(), builder)?;
            make(builder, [x, second, third])
        })
    }
}

/// A constant prints as NumPy prints it; any other value as its type and shape.
impl<T: Element> fmt::Display for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            Some(value) => value.fmt(f),
            None => fmt::Debug::fmt(self, f),
        }
    }
}

impl<T: Element> fmt::Debug for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Var({}, shape={})", T::DTYPE, ShapeText(&self.shape()))
    }
}
