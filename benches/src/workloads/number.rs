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
    fn log(self) -> Self;
    fn tanh(self) -> Self;
    fn abs(self) -> Self;
    /// `yes` if `self` is less than `limit`, else `no`.
    fn if_below(self, limit: Self, yes: Self, no: Self) -> Self;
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
    functions!(sin(), cos(), sqrt(), exp(), log() ln, tanh(), abs(), minimum(other) min, maximum(other) max);

    fn if_below(self, limit: f32, yes: f32, no: f32) -> f32 {
        if self < limit { yes } else { no }
    }

    fn constant(self, value: f32) -> f32 {
        value
    }
}

impl Number for Var<'_, f32> {
    functions!(sin(), cos(), sqrt(), exp(), log(), tanh(), abs(), minimum(other), maximum(other));

    fn if_below(self, limit: Self, yes: Self, no: Self) -> Self {
        self.lt(limit).select(yes, no)
    }

    fn constant(self, value: f32) -> Self {
        self.tracer().constant(value)
    }
}
