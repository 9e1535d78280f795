//! `stencils.lock`: the hash that each archive must have.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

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

    /// The lock at `path`, or an empty one if there is no such file.
    pub fn read(path: &Path) -> Result<Lock, Error> {
        let malformed = |reason| Error::Malformed { path: path.to_owned(), format: "a lock", reason };
        if !path.exists() {
            return Ok(Lock::default());
        }
        if path.metadata().doing("read", path)?.len() > MAX_BYTES {
            return Err(malformed("it is larger than 4 MiB".to_owned()));
        }
        let text = std::fs::read_to_string(path).doing("read", path)?;
        let lock: Lock = toml::from_str(&text).map_err(|error| malformed(error.to_string()))?;
        if lock.version != VERSION {
            return Err(malformed(format!("its format is version {}, not {VERSION}", lock.version)));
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
