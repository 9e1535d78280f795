//! What a CPU can do, as plain data: its registers, and the stencils that there are for it.
//!
//! An archive holds this, and lowering needs no more of one.

mod registers;
mod repertoire;

pub use registers::{Class, Machine, Reg, RegSet};
pub use repertoire::{
    Call, Form, Implementation, Operands, Primitive, Reach, Repertoire, RoutineId, StencilId,
};
