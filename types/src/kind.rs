//! Scalars and vectors, as kernels and stencils name them.

use serde::{Deserialize, Serialize};

use crate::DType;

/// A scalar, or a vector of lanes of any type.
///
/// A vector of bools is a mask. It fills a vector register, in memory too, and each lane is all ones or all zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kind {
    /// The type of each lane.
    pub dtype: DType,
    /// One for a scalar.
    pub lanes: u8,
}

impl Kind {
    /// One element of `dtype`.
    pub const fn scalar(dtype: DType) -> Kind {
        Kind { dtype, lanes: 1 }
    }
}

/// A fixed rearrangement of the lanes of two vectors `a` and `b`, in blocks of the given number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Shuffle {
    /// Blocks `a0 b0 a2 b2 ...`.
    Even(u8),
    /// Blocks `a1 b1 a3 b3 ...`.
    Odd(u8),
}

impl std::fmt::Display for Kind {
    /// As `float32`, or `int8x16`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.lanes == 1 { self.dtype.fmt(f) } else { write!(f, "{}x{}", self.dtype, self.lanes) }
    }
}
