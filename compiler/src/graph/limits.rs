//! How large a program may be. Past any of these, tracing stops with [`Error::Limit`](crate::Error::Limit).

/// Values in one graph.
pub const NODES: usize = 1 << 26;
/// Axes of one array.
pub const RANK: usize = 32;
/// Bytes of one array, broadcasts counted in full.
pub const ARRAY_BYTES: usize = i32::MAX as usize;
/// Loops and conds inside one another, those within solves and sorts included.
pub const NESTING: usize = 32;
/// Iterations of one loop.
pub const ITERATIONS: usize = i32::MAX as usize;
