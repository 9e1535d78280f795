//! NumPy's functions, as functions over a [`Builder`](roneo_builder::Builder). They know no stage below it.
//!
//! Each fails if types, shapes or axes do not suit it, and then leaves the builder usable.

mod algebra;
mod assemble;
mod create;
mod determinant;
mod einsum;
mod elementwise;
mod filters;
mod fourier;
mod gather;
mod geometry;
mod index;
mod linalg;
mod matrix;
mod missing;
mod norm;
mod products;
mod qp;
mod quaternion;
mod reduce;
mod rotation;
mod routines;
mod rules;
mod samples;
mod shape;
mod signal;
mod statistics;
mod table;
mod triangles;
mod update;

pub use assemble::*;
pub use create::*;
pub use einsum::*;
pub use elementwise::*;
pub use filters::*;
pub use fourier::*;
pub use gather::*;
pub use geometry::*;
pub use index::*;
pub use linalg::*;
pub use matrix::*;
pub use missing::*;
pub use norm::*;
pub use products::*;
pub use qp::*;
pub use quaternion::*;
pub use reduce::*;
pub use rotation::*;
pub use samples::*;
pub use shape::*;
pub use signal::*;
pub use statistics::*;
pub use table::*;
pub use update::*;
