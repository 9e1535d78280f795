//! Turns a graph into a kernel.

mod order;

pub use order::Order;
