//! A content-addressed store, and files that appear whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::Error;
use crate::error::IoContext;

/// No build keeps a working folder this long, so an older one is left from a killed build.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always serialises")
}

/// A hash of `value` in which no part can run into the next.
pub(super) fn digest(value: &impl Serialize) -> String {
    sha256(encode(value))
}

/// Makes `path` hold `bytes`. A reader sees the old file or the new one, even if this process is killed.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    replace(path, bytes, File::sync_all)
}

fn replace(path: &Path, bytes: &[u8], flush: fn(&File) -> std::io::Result<()>) -> Result<(), Error> {
    create_parent(path)?;
    roneo_runner::replace_file(path, bytes, flush).doing("write", path)
}

fn create_parent(path: &Path) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder).doing("create", folder)
}

/// Waits until no other build holds the lock file at `path`. Dropping the result, or dying, releases it.
pub(super) fn exclusive(path: &Path, on_wait: impl FnOnce()) -> Result<File, Error> {
    create_parent(path)?;
    let file = File::create(path).doing("create", path)?;
    if file.try_lock().is_err() {
        on_wait();
        file.lock().doing("lock", path)?;
    }
    Ok(file)
}

/// Results by the digest of all that they were made from.
pub(super) struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn open(root: &Path) -> Result<Cache, Error> {
        let cache = Cache { root: std::path::absolute(root).doing("use the cache", root)? };
        for entry in fs::read_dir(cache.root.join("work")).into_iter().flatten().flatten() {
            let age =
                entry.metadata().and_then(|data| data.modified()).ok().and_then(|time| time.elapsed().ok());
            if age > Some(ABANDONED) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(cache)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn entry(&self, key: &str) -> PathBuf {
        self.root.join("objects").join(&key[..2]).join(&key[2..])
    }

    /// Covers the key too, so that an entry in the wrong place counts as damaged.
    fn checksum(key: &str, payload: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(key).chain_update(payload).finalize().into()
    }

    /// The entry, unless it is missing or damaged.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let bytes = fs::read(self.entry(key)).ok()?;
        let (checksum, payload) = bytes.split_first_chunk()?;
        (*checksum == Cache::checksum(key, payload)).then(|| postcard::from_bytes(payload).ok())?
    }

    pub fn put(&self, key: &str, value: &impl Serialize) -> Result<(), Error> {
        let payload = encode(value);
        // The checksum catches what a power cut leaves, so there is no need to wait for the disk.
        replace(&self.entry(key), &[&Cache::checksum(key, &payload)[..], &payload].concat(), |_| Ok(()))
    }

    /// The entry for `inputs`, which `make` supplies if need be.
    pub fn memoise<T: Serialize + DeserializeOwned>(
        &self,
        inputs: &impl Serialize,
        make: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let key = digest(inputs);
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        let value = make()?;
        self.put(&key, &value)?;
        Ok(value)
    }

    /// A new folder that holds `files`, and goes when it is dropped.
    pub fn workspace(&self, files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Result<TempDir, Error> {
        let work = self.root.join("work");
        let folder =
            fs::create_dir_all(&work).and_then(|()| TempDir::new_in(&work)).doing("write to", &work)?;
        for (name, contents) in files {
            let path = folder.path().join(name.as_ref());
            create_parent(&path)?;
            fs::write(&path, contents).doing("write", &path)?;
        }
        Ok(folder)
    }
}
