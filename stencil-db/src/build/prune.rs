//! Removes from the cache what this version of Roneo does not need to run.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::Serialize;
use walkdir::WalkDir;

use super::Build;
use super::fetch::Installation;
use super::pinning::Keeper;
use crate::Error;
use crate::error::IoContext;
use crate::search::cached_archive;

/// What was removed from a cache.
#[derive(Clone, Debug, Serialize)]
pub struct Pruned {
    /// How many files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

impl fmt::Display for Pruned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "removed {} files, {:.1} MB", self.files, self.bytes as f64 / 1e6)
    }
}

/// What lies `depth` below `folder`, with a name that is `prefix`, anything, and a hash of `digits` digits.
///
/// `RONEO_CACHE` may name a folder that holds other things too, so only such names count as ours.
fn hashed(folder: &Path, depth: usize, prefix: &str, digits: usize) -> Vec<PathBuf> {
    let is_ours = |name: &str| {
        let hash = name.trim_end_matches(".a").rsplit('-').next().unwrap_or_default();
        name.starts_with(prefix) && hash.len() == digits && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let entries = WalkDir::new(folder).min_depth(depth).max_depth(depth).into_iter().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_ours))
        .map(|entry| entry.into_path())
        .collect()
}

impl Build {
    /// Removes compiled objects, and every archive and toolchain that is not pinned. Builds make them again.
    pub fn prune(&self) -> Result<Pruned, Error> {
        let (cache, lock) = (self.cache_folder()?, Keeper::of(self)?.read()?);
        let mut unused = hashed(&cache.join("archives"), 1, "", 64);
        unused.retain(|path| {
            lock.archives.values().all(|pinned| *path != cached_archive(&cache, &pinned.sha256))
        });
        unused.extend(hashed(&cache.join("objects"), 2, "", 62));
        unused.extend(hashed(&cache.join("locks"), 1, "", 64));
        if let Ok(Installation { pin, folder, .. }) = Installation::locate() {
            let toolchains = hashed(folder.parent().unwrap_or(&folder), 1, &pin.package, 12);
            unused.extend(toolchains.into_iter().filter(|other| *other != folder));
        }

        let mut pruned = Pruned { files: 0, bytes: 0 };
        for path in unused {
            let entries = WalkDir::new(&path).follow_root_links(false).into_iter().flatten();
            for file in entries.filter_map(|entry| entry.metadata().ok()).filter(fs::Metadata::is_file) {
                pruned.files += 1;
                pruned.bytes += file.len();
            }
            if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }
                .doing("remove", &path)?;
        }
        Ok(pruned)
    }
}
