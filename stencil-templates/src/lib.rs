//! Roneo's op catalogue and the templates that render it as C.

mod catalogue;

pub use catalogue::{
    Catalogue, CatalogueError, Example, Function, OP_FORMAT, OpFile, PRELUDE, Reference, c_type,
};
