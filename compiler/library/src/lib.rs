//! NumPy's functions, as functions over a [`Builder`](roneo_builder::Builder). They know no stage below it.
//!
//! Each fails if types, shapes or axes do not suit it, and then leaves the builder usable.

mod assemble;
mod create;
mod determinant;
mod einsum;
mod elementwise;
mod gather;
mod geometry;
mod index;
mod linalg;
mod norm;
mod products;
mod quaternion;
mod reduce;
mod routines;
mod rules;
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
pub use gather::*;
pub use geometry::*;
pub use index::*;
pub use linalg::*;
pub use norm::*;
pub use products::*;
pub use quaternion::*;
pub use reduce::*;
pub use shape::*;
pub use signal::*;
pub use statistics::*;
pub use table::*;
pub use update::*;
