//! Operators, and the catalogue's common ops as methods.

use std::ops;

use roneo_types::{Complex32, Complex64, Element};

use super::{Inexact, Integer, Number, Operand, Real, Var};
use crate::builder::Arg;

macro_rules! operators {
    ($($family:ident: $operator:ident $method:ident, $assign:ident $assign_method:ident, |$builder:ident| $op:expr, $lefts:tt;)*) => {$(
        impl<'t, T: $family, R: Operand<'t, T>> ops::$operator<R> for Var<'t, T> {
            type Output = Var<'t, T>;

            #[track_caller]
            #[inline]
            fn $method(self, right: R) -> Var<'t, T> {
                self.zip(right, |$builder, a, b| $builder.apply($op, &[a.into(), b.into()]))
            }
        }

        impl<'t, T: $family, R: Operand<'t, T>> ops::$assign<R> for Var<'t, T> {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                *self = ops::$operator::$method(*self, right);
            }
        }

        literal_on_the_left!($operator $method $lefts);
    )*};
}

/// For each type of value, at most one integer and one float type, so that a literal's type is always inferred.
macro_rules! literal_on_the_left {
    ($operator:ident $method:ident [$($group:ident)*]) => { $(literal_on_the_left!($operator $method $group);)* };
    ($operator:ident $method:ident integers) => {
        literal_on_the_left!($operator $method: i8 i8, u8 u8, i16 i16, u16 u16, i32 i32, u32 u32, i64 i64, u64 u64);
    };
    ($operator:ident $method:ident floats) => {
        literal_on_the_left!($operator $method: f32 f32, i32 f32, f64 f64, i32 f64,
            Complex32 Complex32, f64 Complex32, i32 Complex32, Complex64 Complex64, f64 Complex64, i32 Complex64);
    };
    ($operator:ident $method:ident bools) => { literal_on_the_left!($operator $method: bool bool); };
    ($operator:ident $method:ident: $($literal:ident $element:ident),*) => {$(
        impl<'t> ops::$operator<Var<'t, $element>> for $literal {
            type Output = Var<'t, $element>;

            #[track_caller]
            fn $method(self, right: Var<'t, $element>) -> Var<'t, $element> {
                ops::$operator::$method(right.tracer().operand::<$element>(self), right)
            }
        }
    )*};
}

operators! {
    Number: Add add, AddAssign add_assign, |builder| builder.known().add, [integers floats];
    Number: Sub sub, SubAssign sub_assign, |builder| builder.known().subtract, [integers floats];
    Number: Mul mul, MulAssign mul_assign, |builder| builder.known().multiply, [integers floats];
    Inexact: Div div, DivAssign div_assign, |builder| builder.known().divide, [floats];
    Number: Rem rem, RemAssign rem_assign, |builder| builder.op("remainder")?, [integers floats];
    Element: BitAnd bitand, BitAndAssign bitand_assign, |builder| builder.op("bitwise_and")?, [integers bools];
    Element: BitOr bitor, BitOrAssign bitor_assign, |builder| builder.op("bitwise_or")?, [integers bools];
    Element: BitXor bitxor, BitXorAssign bitxor_assign, |builder| builder.op("bitwise_xor")?, [integers bools];
    Integer: Shl shl, ShlAssign shl_assign, |builder| builder.op("left_shift")?, [integers];
    Integer: Shr shr, ShrAssign shr_assign, |builder| builder.op("right_shift")?, [integers];
}

impl<'t, T: Number> ops::Neg for Var<'t, T> {
    type Output = Var<'t, T>;

    #[track_caller]
    fn neg(self) -> Var<'t, T> {
        self.map(|builder, x| builder.apply(builder.known().negative, &[x.into()]))
    }
}

impl<'t, T: Element> ops::Not for Var<'t, T> {
    type Output = Var<'t, T>;

    #[track_caller]
    fn not(self) -> Var<'t, T> {
        self.apply("invert")
    }
}

/// Methods that apply the op of their own name, or of the name in quotes.
macro_rules! methods {
    ($family:ident -> $output:ty: $($method:ident($($operand:ident),*) $($name:literal)?)*) => {
        impl<'t, T: $family> Var<'t, T> {$(
            #[doc = concat!("The op `", methods!(@name $method $($name)?), "`, on each element.")]
            #[track_caller]
            pub fn $method(self $(, $operand: impl Operand<'t, T>)*) -> Var<'t, $output> {
                self.map(|builder, x| {
                    let operands = [x $(, $operand.to_node(self.tracer(), builder)?)*];
                    builder.call(methods!(@name $method $($name)?), &operands.map(Arg::Node))
                })
            }
        )*}
    };
    (@name $method:ident) => { stringify!($method) };
    (@name $method:ident $name:literal) => { $name };
}

methods!(Element -> bool: lt(other) "less" le(other) "less_equal" gt(other) "greater" ge(other) "greater_equal"
    eq(other) "equal" ne(other) "not_equal");
methods!(Element -> T: minimum(other) maximum(other) fmin(other) fmax(other) clip(low, high) clamp(low, high) "clip");
methods!(Number -> T: sign() square() pow(exponent) "power" floor_divide(divisor) fmod(divisor) conj() "conjugate" relu());
methods!(Number -> T::Magnitude: abs() "absolute" real());
methods!(Integer -> T: gcd(other) lcm(other));
methods!(Inexact -> bool: isnan() isinf() isfinite());
methods!(Inexact -> T::Magnitude: imag() angle());
methods!(Inexact -> T: sqrt() reciprocal() exp() exp2() expm1() log() log2() log10() log1p() rint()
    sin() cos() tan() arcsin() arccos() arctan() sinh() cosh() tanh() arcsinh() arccosh() arctanh());
methods!(Real -> T: floor() ceil() trunc() cbrt() erf() sigmoid() degrees() radians() arctan2(x) hypot(other)
    copysign(sign) logaddexp(other) heaviside(at_zero) nextafter(toward) fma(factor, addend));
methods!(Real -> bool: signbit());

impl<'t, T: Element> Var<'t, T> {
    /// Any op of the catalogue that takes one `T` and gives one. For others, see [`Trace::call`](super::Trace::call).
    #[track_caller]
    pub fn apply(self, op: &str) -> Var<'t, T> {
        self.map(|builder, x| builder.call(op, &[x.into()]))
    }

    /// Converts each element. Floats truncate and saturate on their way to integers.
    #[track_caller]
    pub fn astype<U: Element>(self) -> Var<'t, U> {
        self.map(|builder, x| builder.astype(x, U::DTYPE))
    }

    /// Reads each element's bits as another type of the same size.
    #[track_caller]
    pub fn bitcast<U: Element>(self) -> Var<'t, U> {
        self.map(|builder, x| builder.bitcast(x, U::DTYPE))
    }
}

impl<'t, T: Number> Var<'t, T> {
    /// A whole power; from -1 to 8 it is multiplied out.
    #[track_caller]
    pub fn powi(self, exponent: i32) -> Var<'t, T> {
        self.map(|builder, x| builder.call("power", &[x.into(), exponent.into()]))
    }
}

impl<'t> Var<'t, bool> {
    /// NumPy's `where`: `yes` where this is true, and `no` elsewhere. Both are computed.
    #[track_caller]
    pub fn select<T: Element>(self, yes: impl Operand<'t, T>, no: impl Operand<'t, T>) -> Var<'t, T> {
        self.tracer().operand(yes).zip(no, |builder, yes, no| {
            builder.apply(builder.known().select, &[self.node(), yes, no].map(Arg::Node))
        })
    }
}
