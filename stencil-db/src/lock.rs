//! `stencils.lock`: the hash that each archive must have.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use hex::FromHex;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::IoContext;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 4 << 20;

/// The pins of a set of archives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// Each target's archive.
    pub archives: BTreeMap<String, Pinned>,
    /// The start of each input's SHA-256, so that a build that differs can say why.
    pub inputs: BTreeMap<String, String>,
}

/// One archive's pin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pinned {
    /// The archive's hash.
    pub sha256: String,
    /// The identity of the compiler that made it.
    pub toolchain: String,
    /// A digest of all its inputs' hashes.
    pub inputs: String,
}

impl Default for Lock {
    fn default() -> Lock {
        Lock { version: VERSION, archives: BTreeMap::new(), inputs: BTreeMap::new() }
    }
}

impl Lock {
    /// What a lock is called in a folder of archives or in a catalogue.
    pub const FILE_NAME: &str = "stencils.lock";

    /// The lock that this crate was compiled with.
    pub fn builtin() -> &'static Lock {
        static LOCK: LazyLock<Lock> = LazyLock::new(|| {
            toml::from_str(include_str!("../stencils.lock")).expect("the committed lock is well formed")
        });
        &LOCK
    }

    /// The ops whose files went into the archives.
    pub fn op_names(&self) -> impl Iterator<Item = &str> {
        self.inputs.keys().filter_map(|input| input.strip_prefix("ops/")?.strip_suffix(".toml"))
    }

    /// The lock at `path`, or an empty one if there is no such file.
    pub fn read(path: &Path) -> Result<Lock, Error> {
        let malformed = |reason| Error::Malformed { path: path.to_owned(), format: "a lock", reason };
        if !path.exists() {
            return Ok(Lock::default());
        }
        if path.metadata().doing("read", path)?.len() > MAX_BYTES {
            return Err(malformed("it is larger than 4 MiB".to_owned()));
        }
        let bytes = std::fs::read(path).doing("read", path)?;
        let text = String::from_utf8(bytes).map_err(|_| malformed("it is not UTF-8".to_owned()))?;
        // The version comes first, since another may have other keys.
        let table: toml::Table = toml::from_str(&text).map_err(|error| malformed(error.to_string()))?;
        if let Some(version) = table.get("version").filter(|version| **version != VERSION.into()) {
            return Err(malformed(format!("its format is version {version}, not {VERSION}")));
        }
        let mut lock: Lock = toml::from_str(&text).map_err(|error| malformed(error.to_string()))?;
        for (target, pinned) in &mut lock.archives {
            let hash = <[u8; 32]>::from_hex(&pinned.sha256);
            pinned.sha256 =
                hex::encode(hash.map_err(|_| malformed(format!("the hash of {target} is no SHA-256")))?);
        }
        Ok(lock)
    }

    /// The hash that a target's archive must have.
    pub fn sha256(&self, target: &str) -> Result<&str, Error> {
        let pinned =
            self.archives.get(target).ok_or_else(|| Error::NotPinned { target: target.to_owned() })?;
        Ok(&pinned.sha256)
    }
}

impl std::fmt::Display for Lock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = toml::to_string(self).map_err(|_| std::fmt::Error)?;
        write!(f, "# Written by `build-stencils --update-lock`. Do not edit.\n{text}")
    }
}
