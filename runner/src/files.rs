//! Reads and writes whole files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use crate::{Error, Image};

pub(crate) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { action, path: path.to_owned(), source }
}

/// Writes a file so that a reader finds either the old one or the whole new one, even if this process is killed.
///
/// `finish` sees the new file just before it takes the old one's place: to flush it, or to set its permissions.
pub fn replace_file(path: &Path, bytes: &[u8], finish: fn(&File) -> io::Result<()>) -> io::Result<()> {
    // A link stays a link, and a pipe or device stays what it is.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    if path.exists() && !path.is_file() {
        return fs::write(path, bytes);
    }
    // Made with `create_new` for the usual permissions; a temporary file's are for its owner alone.
    let directory = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().make_in(directory, |name| File::create_new(name))?;
    file.as_file_mut().write_all(bytes)?;
    finish(file.as_file())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace_file(path, bytes, File::sync_all).map_err(failed("write", path))
}

impl Image {
    /// Writes the image file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        replace(path.as_ref(), &self.to_bytes())
    }

    /// Reads an image file, refusing one that was cut or changed.
    pub fn open(path: impl AsRef<Path>) -> Result<Image, Error> {
        let path = path.as_ref();
        let (mut file, mut bytes) = (File::open(path).map_err(failed("read", path))?, Vec::new());
        // The start tells what is no image at all, however large it is.
        (&mut file).take(64).read_to_end(&mut bytes).map_err(failed("read", path))?;
        match Image::from_bytes(&bytes) {
            Err(Error::Length { .. }) => {}
            other => return other,
        }
        file.take(Image::MAX_BYTES as u64).read_to_end(&mut bytes).map_err(failed("read", path))?;
        Image::from_bytes(&bytes)
    }
}
