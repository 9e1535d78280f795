//! The record, inside each archive, of what it was made from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An archive's `manifest.json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of the archive format.
    pub version: u32,
    /// The target's name.
    pub target: String,
    /// The compiler's identity.
    pub toolchain: String,
    /// The flags that every op and stencil was compiled with.
    pub flags: Vec<String>,
    /// The SHA-256 of every input, by name.
    pub inputs: BTreeMap<String, String>,
    /// Every op's stable id, by name.
    pub ops: BTreeMap<String, u32>,
    /// How many stencils there are.
    pub stencils: usize,
    /// The SHA-256 of every other member of the archive.
    pub members: BTreeMap<String, String>,
}
