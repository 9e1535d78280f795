//! The families of element types, and what can stand beside a value of each.

use roneo_ir::{Result, Tensor};
use roneo_types::{Complex32, Complex64, Element, Scalar};

use super::{Trace, Var};
use crate::builder::Builder;
use crate::graph::NodeId;

/// Every element type but `bool`.
pub trait Number: Element {
    /// What NumPy sums it in: 64 bits for an integer.
    type Total: Number;
    /// The type of its magnitude: that of a complex number's parts, or else itself.
    type Magnitude: Number;
}

/// The signed and unsigned integers.
pub trait Integer: Number {}

/// Floats and complex numbers.
pub trait Inexact: Number<Total = Self> {}

/// `f32` and `f64`.
pub trait Real: Inexact<Magnitude = Self> {}

/// What can be combined with a [`Var`] of `T`s: another, a number, a Rust array or slice, or a [`Tensor`].
///
/// Literals are weak: an `f64` or an `i32` beside floats takes their type.
pub trait Operand<'t, T> {
    /// Adds it to the trace.
    #[doc(hidden)]
    fn to_node(self, trace: &'t Trace, builder: &mut Builder) -> Result<NodeId>;
}

/// An [`Operand`] that is no weak literal, so that it tells its type.
pub trait Typed<'t, T>: Operand<'t, T> {}

impl<'t, T> Typed<'t, T> for Var<'t, T> {}
impl<'t, T, const N: usize> Typed<'t, T> for [Var<'t, T>; N] {}
impl<T: Element> Typed<'_, T> for &Tensor {}

impl<'t, T> Operand<'t, T> for Var<'t, T> {
    #[inline]
    fn to_node(self, trace: &'t Trace, _: &mut Builder) -> Result<NodeId> {
        self.untyped.node_in(trace)
    }
}

impl<'t, T, const N: usize> Operand<'t, T> for [Var<'t, T>; N] {
    fn to_node(self, trace: &'t Trace, builder: &mut Builder) -> Result<NodeId> {
        builder.stack(&trace.args(&self)?, 0)
    }
}

impl<T: Element> Operand<'_, T> for &Tensor {
    fn to_node(self, _: &Trace, builder: &mut Builder) -> Result<NodeId> {
        let constant = builder.constant(self)?;
        builder.store(constant.into(), T::DTYPE, "the operand")
    }
}

macro_rules! constants {
    ($($element:ty),*) => {$(
        impl Typed<'_, $element> for $element {}

        impl Operand<'_, $element> for $element {
            #[inline]
            fn to_node(self, _: &Trace, builder: &mut Builder) -> Result<NodeId> {
                builder.scalar(Scalar::from(self))
            }
        }

        constants!($element: [] &[$element], [] Vec<$element>, [const N: usize] [$element; N],
            [const M: usize, const N: usize] [[$element; N]; M]);
    )*};
    ($element:ty: $([$($generics:tt)*] $array:ty),*) => {$(
        impl<$($generics)*> Typed<'_, $element> for $array {}

        impl<$($generics)*> Operand<'_, $element> for $array {
            fn to_node(self, _: &Trace, builder: &mut Builder) -> Result<NodeId> {
                builder.constant(&self.into())
            }
        }
    )*};
}

constants!(bool, i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, Complex32, Complex64);

macro_rules! weak {
    ($literal:ty => $($element:ty),*) => {$(
        impl Operand<'_, $element> for $literal {
            #[inline]
            fn to_node(self, _: &Trace, builder: &mut Builder) -> Result<NodeId> {
                builder.convert(self, <$element>::DTYPE)
            }
        }
    )*};
}

weak!(f64 => f32, Complex32, Complex64);
weak!(i32 => f32, f64, Complex32, Complex64);

macro_rules! families {
    ($($family:ident: $($element:ident => $total:ident, $magnitude:ident);*.)*) => {$($(
        impl Number for $element {
            type Total = $total;
            type Magnitude = $magnitude;
        }

        impl $family for $element {}
    )*)*};
}

families! {
    Integer: i8 => i64, i8; i16 => i64, i16; i32 => i64, i32; i64 => i64, i64.
    Integer: u8 => u64, u8; u16 => u64, u16; u32 => u64, u32; u64 => u64, u64.
    Inexact: f32 => f32, f32; f64 => f64, f64; Complex32 => Complex32, f32; Complex64 => Complex64, f64.
}

impl Real for f32 {}
impl Real for f64 {}
