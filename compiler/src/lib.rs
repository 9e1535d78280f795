//! Traces numeric programs and compiles them to native code in microseconds.

pub mod backend;
mod error;
pub mod graph;
pub mod kernel;
pub mod lower;

pub use error::{Error, Result};
