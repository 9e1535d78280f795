//! Programs as plain data. Every stage of the compiler reads or writes these, and they know no stage.

mod error;
pub mod graph;
pub mod kernel;
mod rule;
mod stored;
pub mod tensor;
mod text;

pub use error::{Error, Result};
pub use graph::Graph;
pub use tensor::{ShapeText, Tensor};
