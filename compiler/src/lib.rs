//! Traces numeric programs and compiles them to native code in microseconds.

pub mod graph;
pub mod kernel;
pub mod lower;
