//! Saturating, rounding and widening arithmetic on integers.

use roneo_builder::{Arg, Builder};
use roneo_ir::Result;
use roneo_ir::graph::NodeId;

use super::{Integer, Operand, Var};

/// An integer type of up to 32 bits.
pub trait Narrow: Integer {
    /// The type of twice its width.
    type Wide: Integer;
}

/// `i8`, `i16` and `i32`, as Q7, Q15 and Q31 fractions.
pub trait Fraction: Narrow {}

/// A type in which products of two `T`s can be summed.
pub trait Accumulator<T>: Integer {}

macro_rules! narrow {
    ($($narrow:ty => $wide:ty, [$($accumulator:ty)*];)*) => {$(
        impl Narrow for $narrow {
            type Wide = $wide;
        }
        $(impl Accumulator<$narrow> for $accumulator {})*
    )*};
}

narrow! {
    i8 => i16, [i32]; i16 => i32, [i32 i64]; i32 => i64, [i64];
    u8 => u16, []; u16 => u32, []; u32 => u64, [u64];
}

impl Fraction for i8 {}
impl Fraction for i16 {}
impl Fraction for i32 {}

/// A method means Roneo's op, even if a user's op has taken its name.
fn apply(builder: &mut Builder, name: &str, operands: &[NodeId]) -> Result<NodeId> {
    let op = builder.ops().own(name).map_or_else(|| builder.op(name), Ok)?;
    builder.apply(op, &operands.iter().copied().map(Arg::Node).collect::<Vec<_>>())
}

macro_rules! methods {
    ($family:ident -> $output:ty: $($method:ident($($operand:ident),*))*) => {
        impl<'t, T: $family> Var<'t, T> {$(
            #[doc = concat!("The op `", stringify!($method), "`, on each element.")]
            #[track_caller]
            pub fn $method(self $(, $operand: impl Operand<'t, T>)*) -> Var<'t, $output> {
                self.map(|builder, x| {
                    let operands = [x $(, $operand.to_node(self.tracer(), builder)?)*];
                    apply(builder, stringify!($method), &operands)
                })
            }
        )*}
    };
}

methods!(Integer -> T: saturating_add(other) saturating_subtract(other) saturating_left_shift(count)
    rounding_right_shift(count) multiply_add(factor, addend));
methods!(Narrow -> T: multiply_high(factor));
methods!(Narrow -> T::Wide: widening_multiply(factor));
methods!(Fraction -> T: rounding_multiply(factor));

impl<'t, T: Integer> Var<'t, T> {
    /// Converts each element, or gives the end of the type's range that it would pass.
    #[track_caller]
    pub fn saturating_cast<U: Integer>(self) -> Var<'t, U> {
        self.map(|builder, x| builder.saturating_cast(x, U::DTYPE))
    }

    /// The op `widening_multiply_add`, on each element.
    #[track_caller]
    pub fn widening_multiply_add<U: Accumulator<T>>(
        self,
        factor: impl Operand<'t, T>,
        addend: Var<'t, U>,
    ) -> Var<'t, U> {
        self.map(|builder, x| {
            let operands =
                [x, factor.to_node(self.tracer(), builder)?, addend.to_node(self.tracer(), builder)?];
            apply(builder, "widening_multiply_add", &operands)
        })
    }
}

impl<'t> Var<'t, i32> {
    /// The op `multiply_shift`, on each element.
    #[track_caller]
    pub fn multiply_shift(
        self,
        factor: impl Operand<'t, i32>,
        places: impl Operand<'t, i32>,
    ) -> Var<'t, i32> {
        self.map(|builder, x| {
            let operands =
                [x, factor.to_node(self.tracer(), builder)?, places.to_node(self.tracer(), builder)?];
            apply(builder, "multiply_shift", &operands)
        })
    }
}
