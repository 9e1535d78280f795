//! Traces numeric programs and compiles them to native code in microseconds.

pub mod backend;
mod error;
pub mod graph;
pub mod kernel;
pub mod lower;
pub mod program;

pub use error::{Error, Result};
pub use program::{Batch, Handle, Instance, Options, Program, Report};
pub use program::{On, Remote};
pub use roneo_runner::export::{Budget, Footprint};
pub use roneo_runner::{Role, Snapshot};
