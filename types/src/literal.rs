//! Weak literals: numbers that take their type from what they are combined with.

use std::fmt;

use num_complex::{Complex32, Complex64};

use crate::{Category, DType, Scalar, TypeError};

/// A number with a kind but no width, like a Python number in NumPy 2.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Literal {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(Complex64),
}

impl Literal {
    /// The type that it takes when nothing else decides.
    pub const fn default_dtype(self) -> DType {
        match self {
            Literal::Bool(_) => DType::Bool,
            Literal::Int(_) => DType::I32,
            Literal::Float(_) => DType::F32,
            Literal::Complex(_) => DType::C64,
        }
    }

    /// The type in which Python would keep it: one that holds it without rounding.
    pub fn widest_dtype(self) -> DType {
        match self {
            Literal::Bool(_) => DType::Bool,
            Literal::Int(value) if value > i64::MAX.into() => DType::U64,
            Literal::Int(_) => DType::I64,
            Literal::Float(_) => DType::F64,
            Literal::Complex(_) => DType::C128,
        }
    }

    /// The number as a `dtype`, rounded if that is a float.
    ///
    /// # Errors
    /// If it is an integer outside the type's range, or of a higher kind than the type.
    pub fn to_scalar(self, dtype: DType) -> Result<Scalar, TypeError> {
        if self.default_dtype().rank() > dtype.rank() {
            return Err(TypeError::LiteralKind { literal: self, dtype });
        }
        let value = match self {
            Literal::Bool(value) if dtype == DType::Bool => return Ok(value.into()),
            Literal::Bool(value) => return Literal::Int(value.into()).to_scalar(dtype),
            Literal::Int(value) => match dtype.integer_range() {
                Some(range) if range.contains(&value) => {
                    return Ok(Scalar::from_bytes(dtype, &value.to_le_bytes()));
                }
                Some(_) => return Err(TypeError::LiteralRange { value, dtype }),
                None => Complex64::from(value as f64),
            },
            Literal::Float(value) => Complex64::from(value),
            Literal::Complex(value) => value,
        };
        Ok(match dtype {
            DType::F32 => (value.re as f32).into(),
            DType::F64 => value.re.into(),
            DType::C64 => Complex32::new(value.re as f32, value.im as f32).into(),
            _ => value.into(),
        })
    }
}

impl Scalar {
    /// The number, if the scalar is an integer.
    pub fn integer(&self) -> Option<i128> {
        if let Literal::Int(number) = self.to_literal() { Some(number) } else { None }
    }

    /// The same number without its type. Nothing is lost.
    pub fn to_literal(&self) -> Literal {
        let mut bytes = [0; 16];
        bytes[..self.bytes().len()].copy_from_slice(self.bytes());
        let bits = u128::from_le_bytes(bytes);
        let part_bits = 8 * self.dtype().real().bytes();
        let float = |bits: u128| match part_bits {
            32 => f64::from(f32::from_bits(bits as u32)),
            _ => f64::from_bits(bits as u64),
        };
        match self.dtype().category() {
            Category::Bool => Literal::Bool(bits != 0),
            Category::Unsigned => Literal::Int(bits as i128),
            Category::Signed => Literal::Int((bits as i128) << (128 - part_bits) >> (128 - part_bits)),
            Category::Float => Literal::Float(float(bits)),
            Category::Complex => Literal::Complex(Complex64::new(float(bits), float(bits >> part_bits))),
        }
    }
}

/// Writes a number, each float in the fewest digits that tell it from its neighbours at its width.
fn write_number(f: &mut fmt::Formatter<'_>, number: Literal, single: bool) -> fmt::Result {
    let float = |x: f64| if single { format!("{:?}", x as f32) } else { format!("{x:?}") }.to_lowercase();
    f.pad(&match number {
        Literal::Bool(value) => value.to_string(),
        Literal::Int(value) => value.to_string(),
        Literal::Float(value) => float(value),
        Literal::Complex(value) => {
            let sign = if value.im.is_sign_negative() && !value.im.is_nan() { '-' } else { '+' };
            format!("{}{sign}{}j", float(value.re), float(value.im.abs()))
        }
    })
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_number(f, *self, false)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_number(f, self.to_literal(), self.dtype().real() == DType::F32)
    }
}
