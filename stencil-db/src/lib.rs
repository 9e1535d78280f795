//! Reads, verifies and builds Roneo's stencil archives.

mod machine;
mod repertoire;

pub use machine::{Class, Kind, Machine, Reg, RegSet};
pub use repertoire::{
    Call, Form, Implementation, Operands, Primitive, Reach, Repertoire, RoutineId, Shuffle, StencilId,
};
