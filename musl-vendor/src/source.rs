//! Where musl's sources come from.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::VendorError;

/// A copy of musl.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A folder that holds `COPYRIGHT` and `src/`, such as `lib/libc/musl` in the default toolchain.
    Tree(PathBuf),
    /// A release's `.tar.gz`.
    Tarball(PathBuf),
}

/// Far above any pinned file. It bounds what a wrong archive can make us hold.
const MAX_FILE_BYTES: u64 = 1 << 20;

type Files = HashMap<&'static str, Vec<u8>>;

impl Source {
    pub(crate) fn path(&self) -> &Path {
        let (Source::Tree(path) | Source::Tarball(path)) = self;
        path
    }

    /// Those of the wanted files that it has.
    pub(crate) fn read(&self, wanted: &[&'static str]) -> Result<Files, VendorError> {
        let files = match self {
            Source::Tree(root) => read_tree(root, wanted),
            Source::Tarball(path) => read_tarball(path, wanted),
        };
        files.map_err(|cause| VendorError::Unreadable { path: self.path().to_owned(), cause })
    }
}

fn read_tree(root: &Path, wanted: &[&'static str]) -> io::Result<Files> {
    let present = wanted.iter().filter(|file| root.join(file).exists());
    present.map(|file| Ok((*file, fs::read(root.join(file))?))).collect()
}

fn read_tarball(path: &Path, wanted: &[&'static str]) -> io::Result<Files> {
    let mut files = Files::new();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(path)?));
    for entry in archive.entries()? {
        let entry = entry?;
        let inside_release: PathBuf = entry.path()?.components().skip(1).collect();
        if let Some(file) = wanted.iter().find(|file| Path::new(file) == inside_release) {
            entry.take(MAX_FILE_BYTES).read_to_end(files.entry(file).or_default())?;
        }
    }
    Ok(files)
}
