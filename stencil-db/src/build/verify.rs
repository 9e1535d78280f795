//! Checks archives in a folder against their lock, without building.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::pinning::Keeper;
use super::{Build, BuildError};
use crate::search::archive_in;
use crate::{Archive, Error};

/// The archives that matched the lock.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verified {
    /// Each target's SHA-256.
    pub archives: BTreeMap<String, String>,
}

impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.archives.iter().try_for_each(|(target, sha256)| writeln!(f, "ok  {target:<12} {sha256}"))
    }
}

impl Build {
    /// Checks the archives in `out`. With no targets named it checks those that are there, or with `all` requires every one.
    pub fn verify(&self, all: bool) -> Result<Verified, Error> {
        let (lock, folder) = (Keeper::of(self)?.read()?, self.out.clone().unwrap_or_default());
        let (mut verified, mut faults) = (Verified::default(), Vec::new());
        for target in self.chosen(&self.all_targets()?)? {
            let Some(path) = archive_in(&folder, &target.name) else {
                let is_required = all || !self.targets.is_empty();
                faults.extend(
                    is_required
                        .then(|| format!("{} has no {}.a; build it first", folder.display(), target.name)),
                );
                continue;
            };
            match lock.sha256(&target.name).and_then(|sha256| Archive::open(&path, &[sha256])) {
                Ok(archive) => drop(verified.archives.insert(target.name, hex::encode(archive.sha256()))),
                Err(error) => faults.push(error.to_string()),
            }
        }
        if faults.is_empty() && verified.archives.is_empty() {
            faults.push(format!("{} has no archives; build them first", folder.display()));
        }
        if faults.is_empty() { Ok(verified) } else { Err(BuildError::Refused(faults.join("\n")).into()) }
    }
}
