//! Roneo's op catalogue and the templates that render it as C.

mod catalogue;
pub mod unit;

pub use catalogue::{
    Catalogue, CatalogueError, Example, Function, OP_FORMAT, OpFile, PRELUDE, Reference, c_type,
};
