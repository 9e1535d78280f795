//! What the kernels need of a number.

use std::ops::{Add, Div, Mul, Neg, Sub};

use roneo::Var;

/// A plain or a traced `f32`.
#[allow(missing_docs)]
pub trait Number:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f32, Output = Self>
    + Sub<f32, Output = Self>
    + Mul<f32, Output = Self>
    + Div<f32, Output = Self>
{
    /// A constant of the same kind as `self`.
    fn constant(self, value: f32) -> Self;
    fn sin(self) -> Self;
    fn cos(self) -> Self;
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn minimum(self, other: Self) -> Self;
    fn maximum(self, other: Self) -> Self;
}

macro_rules! functions {
    ($($name:ident($($other:ident)?) $($own:ident)?),*) => {$(
        fn $name(self $(, $other: Self)?) -> Self {
            functions!(@ $($own)? $name)(self $(, $other)?)
        }
    )*};
    (@ $first:ident $($rest:ident)?) => { Self::$first };
}

impl Number for f32 {
    functions!(sin(), cos(), sqrt(), exp(), minimum(other) min, maximum(other) max);

    fn constant(self, value: f32) -> f32 {
        value
    }
}

impl Number for Var<'_, f32> {
    functions!(sin(), cos(), sqrt(), exp(), minimum(other), maximum(other));

    fn constant(self, value: f32) -> Self {
        self.tracer().constant(value)
    }
}
