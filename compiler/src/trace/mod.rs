//! Traces Rust code into a [`Graph`].
//!
//! A [`Var`] is a typed scalar or array that is `Copy` and has Rust's operators and NumPy's functions. Nothing
//! panics and nothing returns a `Result`: the first mistake is kept, with its line, and [`trace`] returns it.

mod arrays;
mod control;
mod elementwise;
mod indices;
mod numerics;
mod operand;
mod quaternion;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, panic};

use roneo_types::{Element, Literal};
use rustc_hash::{FxHashMap, FxHashSet};

pub use control::Values;
pub use indices::{Indices, IntoAxes, IntoIndex};
pub use operand::{Inexact, Integer, Number, Operand, Real, Typed};
pub use quaternion::Quaternion;

use crate::builder::{Arg, Builder, Sources};
pub use crate::builder::{Index, Norm, Overlap, Reduction, Triangle};
use crate::graph::{Graph, Location, LocationId, NodeId};
use crate::tensor::ShapeText;
use crate::{Error, Host, Result, Tensor};

/// Runs `program` once, and gives the graph of what it computes.
///
/// ```
/// let graph = roneo::trace(|t| {
///     let x = t.input::<f32>("x");
///     t.output("y", (x * 2.0).sin());
/// })?;
/// let program = graph.compile("native")?;
/// # Ok::<(), roneo::Error>(())
/// ```
pub fn trace(program: impl FnOnce(&Trace)) -> Result<Graph> {
    trace_on(Host::native()?, program)
}

/// Like [`trace`], with the ops of another archive, such as one built from a user's own catalogue.
pub fn trace_on(host: Arc<Host>, program: impl FnOnce(&Trace)) -> Result<Graph> {
    let recorder = Recorder { builder: Builder::on(host), lines: FxHashMap::default() };
    let trace = Trace {
        recorder: recorder.into(),
        outputs: RefCell::default(),
        output_names: RefCell::default(),
        error: RefCell::default(),
    };
    program(&trace);
    match trace.error.into_inner() {
        Some(error) => Err(error),
        None => trace.recorder.into_inner().builder.finish(&trace.outputs.into_inner(), Sources::All),
    }
}

/// A program that is being traced: the source of inputs, parameters, states, constants and loops.
pub struct Trace {
    recorder: RefCell<Recorder>,
    outputs: RefCell<Vec<(String, NodeId)>>,
    output_names: RefCell<FxHashSet<String>>,
    /// The first mistake. After it nothing is recorded, and new values name no node.
    error: RefCell<Option<Error>>,
}

struct Recorder {
    builder: Builder,
    /// By the address of each call's location.
    lines: FxHashMap<usize, LocationId>,
}

/// A traced scalar or array with elements of type `T`.
pub struct Var<'t, T> {
    untyped: Untyped<'t>,
    element: PhantomData<T>,
}

/// A [`Var`] of any type.
#[derive(Clone, Copy)]
pub struct Untyped<'t> {
    trace: &'t Trace,
    node: NodeId,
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
    fn node_in(self, trace: &Trace) -> Result<NodeId> {
        if std::ptr::eq(self.trace, trace) {
            Ok(self.node)
        } else {
            Err(Error::Misuse("a value of another trace was used".into()))
        }
    }
}

impl Trace {
    /// Does something to the builder on behalf of the caller's line, unless there has been a mistake.
    #[track_caller]
    #[inline]
    fn attempt<R>(&self, action: impl FnOnce(&mut Builder) -> Result<R>) -> Option<R> {
        let caller = panic::Location::caller();
        let location = || Location { file: caller.file().into(), line: caller.line() };
        let result = match self.recorder.try_borrow_mut() {
            _ if self.error.borrow().is_some() => return None,
            Ok(mut recorder) => {
                let Recorder { builder, lines } = &mut *recorder;
                let line = *lines
                    .entry(std::ptr::from_ref(caller).addr())
                    .or_insert_with(|| builder.location_id(location()));
                builder.set_location(line);
                action(builder)
            }
            Err(_) => Err(Error::Misuse("inside `build`, use the builder and not traced values".into())),
        };
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.error.borrow_mut().get_or_insert(Error::At(location(), error.into()));
                None
            }
        }
    }

    #[inline]
    fn wrap<T>(&self, node: Option<NodeId>) -> Var<'_, T> {
        Var { untyped: Untyped { trace: self, node: node.unwrap_or(NodeId(u32::MAX)) }, element: PhantomData }
    }

    /// Makes a value with the [`Builder`], which has a few functions that [`Var`] lacks. See [`Var::node`].
    #[track_caller]
    #[inline]
    pub fn build<T: Element>(&self, make: impl FnOnce(&mut Builder) -> Result<NodeId>) -> Var<'_, T> {
        self.wrap(self.attempt(|builder| {
            let node = make(builder)?;
            match builder.dtype(node) {
                dtype if dtype == T::DTYPE => Ok(node),
                dtype => Err(Error::Type(format!("the result is {dtype}, not {}", T::DTYPE))),
            }
        }))
    }

    /// A scalar that the caller gives for each step.
    #[track_caller]
    pub fn input<T: Element>(&self, name: &str) -> Var<'_, T> {
        self.input_array(name, &[])
    }

    /// An array that the caller gives for each step.
    #[track_caller]
    pub fn input_array<T: Element>(&self, name: &str, shape: &[usize]) -> Var<'_, T> {
        self.build(|builder| builder.input(name, T::DTYPE, shape))
    }

    /// A value that can be tuned between steps, starting from a constant.
    #[track_caller]
    pub fn param<'t, T: Element>(&'t self, name: &str, initial: impl Typed<'t, T>) -> Var<'t, T> {
        self.constant(initial).map(|builder, initial| builder.param(name, initial))
    }

    /// A value that is kept between steps, starting from a constant. See [`Var::set_next`].
    #[track_caller]
    pub fn state<'t, T: Element>(&'t self, name: &str, initial: impl Typed<'t, T>) -> Var<'t, T> {
        self.constant(initial).map(|builder, initial| builder.state(name, initial))
    }

    /// Names a result of the program.
    #[track_caller]
    pub fn output<T>(&self, name: &str, value: Var<'_, T>) {
        self.attempt(|builder| {
            let node = value.untyped.node_in(self)?;
            if builder.depth() > 0 {
                let advice = "return the value and name it outside";
                return Err(Error::Misuse(format!(
                    "output `{name}` is named inside a loop, scan or cond; {advice}"
                )));
            } else if !self.output_names.borrow_mut().insert(name.into()) {
                return Err(Error::Name(format!("two outputs are named `{name}`")));
            }
            self.outputs.borrow_mut().push((name.into(), node));
            builder.check_visible(node)
        });
    }

    /// Runs `block` with `name` and a dot before the names of its states and parameters.
    pub fn scope<R>(&self, name: &str, block: impl FnOnce() -> R) -> R {
        self.attempt(|builder| {
            builder.begin_scope(name);
            Ok(())
        });
        let result = block();
        self.attempt(|builder| {
            builder.end_scope();
            Ok(())
        });
        result
    }

    /// A number, a Rust array or slice of numbers, or a [`Tensor`], as a value.
    #[track_caller]
    pub fn constant<'t, T: Element>(&'t self, value: impl Typed<'t, T>) -> Var<'t, T> {
        self.operand(value)
    }

    #[track_caller]
    #[inline]
    fn operand<'t, T: Element>(&'t self, value: impl Operand<'t, T>) -> Var<'t, T> {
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
        self.build(|builder| builder.eye(side, side, 0, T::DTYPE))
    }

    /// `0, 1, ..., length - 1`.
    #[track_caller]
    pub fn arange<T: Number>(&self, length: usize) -> Var<'_, T> {
        self.build(|builder| {
            builder.arange(Literal::Int(0), Literal::Int(length as i128), Literal::Int(1), Some(T::DTYPE))
        })
    }

    /// `count` evenly spaced values from `start` to `stop`.
    #[track_caller]
    pub fn linspace<T: Inexact>(&self, start: f64, stop: f64, count: usize) -> Var<'_, T> {
        self.build(|builder| builder.linspace(start.into(), stop.into(), count, true, Some(T::DTYPE)))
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

    /// Any op of the catalogue by name, on values of any types, which are promoted. Its result must be a `T`.
    #[track_caller]
    pub fn call<'t, T: Element>(&'t self, op: &str, operands: impl Values<'t>) -> Var<'t, T> {
        self.build(|builder| builder.call(op, &self.args(&operands)?))
    }

    fn nodes<'t>(&self, values: &impl Values<'t>) -> Result<Vec<NodeId>> {
        let mut all = Vec::new();
        values.for_each(&mut |value| all.push(value.node_in(self)));
        all.into_iter().collect()
    }

    fn args<'t>(&self, values: &impl Values<'t>) -> Result<Vec<Arg>> {
        Ok(self.nodes(values)?.into_iter().map(Arg::Node).collect())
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
    fn map<U: Element>(self, make: impl FnOnce(&mut Builder, NodeId) -> Result<NodeId>) -> Var<'t, U> {
        self.tracer().build(|builder| make(builder, self.node()))
    }

    #[track_caller]
    #[inline]
    fn zip<U: Element>(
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
    fn zip2<U: Element>(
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
