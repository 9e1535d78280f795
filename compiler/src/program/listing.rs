//! The annotated disassembly.

use roneo_stencil_db::Symbol;

/// What the compiler knows about each part of an image's code.
#[derive(Default)]
pub(super) struct Notes {
    /// The offsets at which the code of another node starts, each with that node.
    pub nodes: Vec<(u32, u32)>,
    pub symbols: Vec<Symbol>,
}
