//! The width of floats that no operand decides: those made from bare numbers and integers alone.

use roneo_types::{DType, Literal, Operand, Overload};

use crate::Builder;

/// The width of a float that is made from bare numbers and integers alone, such as `where(test, 0.1, 0.3)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// `float32` and `complex64`, so that a program of 32-bit values holds no double arithmetic.
    #[default]
    Single,
    /// `float64` and `complex128`, as in NumPy.
    Double,
}

impl Precision {
    /// That of a float or a complex number.
    #[inline]
    pub fn of(dtype: DType) -> Option<Precision> {
        match dtype.real() {
            DType::F32 => Some(Precision::Single),
            DType::F64 => Some(Precision::Double),
            _ => None,
        }
    }

    /// A float or complex type at this precision; any other type itself.
    pub fn applied_to(self, dtype: DType) -> DType {
        match (self, dtype) {
            (Precision::Single, DType::F64) => DType::F32,
            (Precision::Single, DType::C128) => DType::C64,
            (Precision::Double, DType::F32) => DType::F64,
            (Precision::Double, DType::C64) => DType::C128,
            _ => dtype,
        }
    }
}

fn has_float(operands: &[Operand]) -> bool {
    operands.iter().any(|operand| matches!(operand, Operand::Typed(dtype) if dtype.is_inexact()))
}

impl Builder {
    /// The precision in force. Unless it has been set, it is double once a source of that precision is declared.
    #[inline]
    pub fn precision(&self) -> Precision {
        self.chosen_precision.unwrap_or(self.source_precision)
    }

    /// Sets the precision of the values that are made from now on.
    #[inline]
    pub fn set_precision(&mut self, precision: Precision) {
        self.chosen_precision = Some(precision);
    }

    /// The type that a literal takes when nothing else decides.
    pub fn default_type(&self, literal: Literal) -> DType {
        self.precision().applied_to(literal.default_dtype())
    }

    /// The type that operands promote to.
    pub(crate) fn common_type(&self, operands: &[Operand]) -> DType {
        let dtype = Operand::common_dtype(operands);
        let widens = self.precision() == Precision::Double && !has_float(operands);
        if widens { Precision::Double.applied_to(dtype) } else { dtype }
    }

    /// The float that holds a type's values; a float or complex type itself.
    pub fn inexact_type(&self, dtype: DType) -> DType {
        self.common_type(&[dtype.into(), Literal::Float(1.0).into()])
    }

    /// The overload that promotion gave for these operands, at the precision in force if none is a float.
    pub(crate) fn at_precision(&self, overload: Overload, operands: &[Operand]) -> Overload {
        if self.precision() == Precision::Single || has_float(operands) {
            return overload;
        }
        let (signature, wide) = (self.ops().signature(overload), |it| Precision::Double.applied_to(it));
        let inputs: Vec<DType> = signature.inputs.iter().copied().map(wide).collect();
        self.ops().overload(overload.op, &inputs, wide(signature.output)).unwrap_or(overload)
    }
}
