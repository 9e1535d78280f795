//! The element types and the op table that all of Roneo shares.

mod dtype;
mod op;

pub use dtype::{Category, DType, Element, Scalar};
pub use num_complex::{Complex32, Complex64};
pub use op::{Expr, Law, Op, OpId, OpTable, Overload, Signature};
