//! Promotion: which signature an op takes for given operands.
//!
//! The rules are NumPy 2's, except that integers of up to 32 bits promote to `float32`.

use std::fmt;
use std::ops::RangeInclusive;

use crate::{Category, DType, Literal, OpId, OpTable, Overload};

/// What promotion needs to know of an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// A value of this type.
    Typed(DType),
    /// A literal, which adapts to the other operands.
    Weak(Literal),
}

impl From<DType> for Operand {
    fn from(dtype: DType) -> Operand {
        Operand::Typed(dtype)
    }
}

impl From<Literal> for Operand {
    fn from(literal: Literal) -> Operand {
        Operand::Weak(literal)
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Operand::Typed(dtype) => dtype.fmt(f),
            Operand::Weak(literal) => write!(f, "the literal {literal}"),
        }
    }
}

/// Operands that do not suit an op or a type.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum TypeError {
    #[error("`{op}` takes {expected} operand(s), but was given {found}")]
    Arity { op: String, expected: usize, found: usize },
    #[error("`{op}` is not defined for {}; convert with `astype`", join(.operands))]
    NoSignature { op: String, operands: Vec<Operand> },
    #[error("the integer {value} does not fit {dtype}; use a wider type")]
    LiteralRange { value: i128, dtype: DType },
    #[error("{literal} is no {dtype}; convert it with `astype`")]
    LiteralKind { literal: Literal, dtype: DType },
}

fn join(operands: &[Operand]) -> String {
    operands.iter().map(Operand::to_string).collect::<Vec<_>>().join(" and ")
}

impl DType {
    /// The type of a complex number's parts; any other type itself.
    pub const fn real(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    /// The values of an integer type.
    pub const fn integer_range(self) -> Option<RangeInclusive<i128>> {
        let bits = 8 * self.bytes();
        match self.category() {
            Category::Signed => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Category::Unsigned => Some(0..=(1 << bits) - 1),
            _ => None,
        }
    }

    /// The order of bool, integer, float and complex.
    pub(crate) const fn rank(self) -> u8 {
        match self.category() {
            Category::Bool => 0,
            Category::Signed | Category::Unsigned => 1,
            Category::Float => 2,
            Category::Complex => 3,
        }
    }

    /// Whether `to` holds every value of this type exactly.
    pub fn can_cast(self, to: DType) -> bool {
        let needs_more_bits = self.is_integer() && self.category() != to.category();
        self.promotes_to(to) && (!needs_more_bits || to.real().bytes() > self.bytes())
    }

    /// Whether promotion may turn this type into `to`. An integer may round on its way to a float.
    pub fn promotes_to(self, to: DType) -> bool {
        let (from_bytes, to_bytes) = (self.real().bytes(), to.real().bytes());
        match (self.category(), to.category()) {
            (Category::Unsigned, Category::Signed) => to_bytes > from_bytes,
            (from, to) => from <= to && to_bytes >= from_bytes,
        }
    }

    /// The narrowest type that both promote to.
    pub fn promote(self, other: DType) -> DType {
        let common = DType::ALL.into_iter().find(|to| self.promotes_to(*to) && other.promotes_to(*to));
        common.unwrap_or(DType::C128)
    }
}

impl Operand {
    /// The type that all of `operands` promote to, as in `numpy.result_type`; `bool` if there are none.
    pub fn common_dtype(operands: &[Operand]) -> DType {
        let rank = typed_rank(operands);
        let fits = |to: &DType| operands.iter().all(|operand| operand.settle(rank).fits(*to, false));
        DType::ALL.into_iter().find(fits).unwrap_or(DType::C128)
    }

    /// A literal of a higher kind than every typed operand takes its default type.
    fn settle(self, typed_rank: u8) -> Operand {
        match self {
            Operand::Weak(literal) if literal.default_dtype().rank() > typed_rank => {
                Operand::Typed(literal.default_dtype())
            }
            other => other,
        }
    }

    /// Like [`Operand::settle`], but a literal that meets integers takes a type that holds it.
    fn settle_exactly(self, typed_rank: u8, operands: &[Operand]) -> Operand {
        let holds = |dtype: DType, literal: Literal| {
            literal.to_scalar(dtype).is_ok_and(|scalar| scalar.to_literal() == literal)
        };
        match self {
            Operand::Weak(literal @ (Literal::Int(_) | Literal::Float(_))) if typed_rank <= 1 => {
                let own = operands.iter().filter_map(|operand| match operand {
                    Operand::Typed(dtype) => Some(*dtype),
                    Operand::Weak(_) => None,
                });
                let mut candidates = own.chain([DType::I32, DType::I64, DType::U64, DType::F32]);
                Operand::Typed(candidates.find(|dtype| holds(*dtype, literal)).unwrap_or(DType::F64))
            }
            other => other.settle(typed_rank),
        }
    }

    fn fits(self, to: DType, exactly: bool) -> bool {
        match self {
            Operand::Typed(dtype) if exactly => dtype.can_cast(to),
            Operand::Typed(dtype) => dtype.promotes_to(to),
            Operand::Weak(literal) => literal.default_dtype().rank() <= to.rank(),
        }
    }
}

fn typed_rank(operands: &[Operand]) -> u8 {
    let rank = |operand: &Operand| if let Operand::Typed(dtype) = operand { dtype.rank() } else { 0 };
    operands.iter().map(rank).max().unwrap_or(0)
}

impl OpTable {
    /// The first of the op's signatures that the operands promote to. The caller converts them to its inputs.
    ///
    /// An op of two operands that gives a bool prefers a signature that holds both exactly, so comparisons
    /// never round. `cast` and `bitcast` are found with [`OpTable::overload`] instead.
    ///
    /// # Errors
    /// If the number of operands is wrong, or no signature takes them.
    pub fn resolve(&self, op: OpId, operands: &[Operand]) -> Result<Overload, TypeError> {
        let entry = &self[op];
        if operands.len() != entry.operands.len() {
            let (expected, found) = (entry.operands.len(), operands.len());
            return Err(TypeError::Arity { op: entry.name.clone(), expected, found });
        }
        let rank = typed_rank(operands);
        let first_fit = |exactly: bool| {
            let mut settled = [Operand::Typed(DType::Bool); 3];
            for (slot, operand) in settled.iter_mut().zip(operands) {
                *slot = if exactly { operand.settle_exactly(rank, operands) } else { operand.settle(rank) };
            }
            entry.signatures.iter().position(|signature| {
                signature.inputs.iter().zip(settled).all(|(to, operand)| operand.fits(*to, exactly))
            })
        };
        let compares = operands.len() == 2 && entry.signatures.iter().all(|s| s.output == DType::Bool);
        let position = compares.then(|| first_fit(true)).flatten().or_else(|| first_fit(false));
        position
            .map(|signature| Overload { op, signature: signature as u16 })
            .ok_or_else(|| TypeError::NoSignature { op: entry.name.clone(), operands: operands.to_vec() })
    }
}
