//! The default toolchain's pin.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The Python package that holds the default compiler, linker and musl sources.
#[derive(Clone, Debug, Deserialize)]
pub struct Pin {
    /// The package's name.
    pub package: String,
    /// Its version.
    pub release: String,
    /// The SHA-256 of its wheel, by `<arch>-<os>` of the host as [`std::env::consts`] names them.
    pub wheels: BTreeMap<String, String>,
}

impl Pin {
    /// The pin that the committed lock was made with.
    pub fn builtin() -> Pin {
        toml::from_str(include_str!("../toolchain.toml")).expect("toolchain.toml is well formed")
    }
}
