//! Traces numeric programs and compiles them to native code in microseconds.

pub mod backend;
pub mod builder;
mod derive;
mod error;
pub mod graph;
mod host;
mod interpret;
pub mod kernel;
pub mod lower;
pub mod program;
mod tensor;
pub mod trace;

pub use builder::Builder;
pub use error::{Error, Result};
pub use graph::Graph;
pub use host::Host;
pub use interpret::{Explanation, Interpreted};
pub use program::{Batch, Handle, Instance, Math, Options, Outputs, Program, Report};
pub use program::{On, Remote};
pub use roneo_runner::export::{Budget, Footprint};
pub use roneo_runner::{Role, Snapshot};
pub use roneo_types::{Complex32, Complex64, DType, Element, Literal, Scalar};
pub use tensor::Tensor;
pub use trace::{Quaternion, Trace, Var, trace};

/// The manual's examples, as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/rust.md")]
#[doc = include_str!("../../docs/arrays.md")]
#[doc = include_str!("../../docs/deployment.md")]
struct Manual;
