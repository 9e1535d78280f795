//! Reads and writes whole files.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::{Error, Image, ProgramFile};

pub(crate) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { action, path: path.to_owned(), source }
}

/// Sees a new file just before it takes the old one's place: to flush it, or to set its permissions.
type Finish = fn(&File) -> io::Result<()>;

/// A file's new contents, ready to take its place.
struct Staged<'a> {
    path: PathBuf,
    bytes: &'a [u8],
    /// A pipe or device has none, and stays what it is.
    file: Option<TempPath>,
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    // Made with `create_new` for the usual permissions; a temporary file's are for its owner alone.
    tempfile::Builder::new().make_in(path.parent().unwrap_or(path), |name| File::create_new(name))
}

impl<'a> Staged<'a> {
    fn new(path: &Path, bytes: &'a [u8], finish: Finish) -> io::Result<Staged<'a>> {
        // A link stays a link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        if path.exists() && !path.is_file() {
            return Ok(Staged { path, bytes, file: None });
        }
        let mut file = temporary_beside(&path)?;
        file.as_file_mut().write_all(bytes)?;
        finish(file.as_file())?;
        Ok(Staged { path, bytes, file: Some(file.into_temp_path()) })
    }

    fn commit(self) -> io::Result<()> {
        match self.file {
            Some(file) => Ok(file.persist(self.path)?),
            None => fs::write(self.path, self.bytes),
        }
    }

    fn commit_revocably(self) -> io::Result<Option<Replaced>> {
        if self.file.is_none() {
            return self.commit().map(|()| None);
        }
        let mut replaced = Replaced { path: self.path.clone(), old: None };
        if self.path.exists() {
            let copy = temporary_beside(&self.path)?.into_temp_path();
            fs::copy(&self.path, &copy)?;
            replaced.old = Some(copy);
        }
        self.commit().map(|()| Some(replaced))
    }
}

/// A file that was just written, and a copy of the one that was there before.
struct Replaced {
    path: PathBuf,
    old: Option<TempPath>,
}

impl Replaced {
    fn revoke(self) -> io::Result<()> {
        match self.old {
            Some(old) => Ok(old.persist(self.path)?),
            None => fs::remove_file(self.path),
        }
    }
}

/// Writes a file so that a reader finds either the old one or the whole new one, even if this process is killed.
///
/// `finish` sees the new file just before it takes the old one's place: to flush it, or to set its permissions.
pub fn replace_file(path: &Path, bytes: &[u8], finish: Finish) -> io::Result<()> {
    Staged::new(path, bytes, finish)?.commit()
}

/// Files that belong together. If one cannot be written, all stay as they were.
#[derive(Debug, Default)]
pub struct FileSet<'a>(Vec<(PathBuf, Cow<'a, [u8]>, Finish)>);

impl<'a> FileSet<'a> {
    /// Adds a file.
    pub fn add(&mut self, path: PathBuf, bytes: impl Into<Cow<'a, [u8]>>) {
        self.0.push((path, bytes.into(), File::sync_all));
    }

    /// Adds a file that anyone may run.
    pub fn add_program(&mut self, path: PathBuf, bytes: &'a [u8]) {
        self.0.push((path, bytes.into(), |file| {
            #[cfg(unix)]
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
            file.sync_all()
        }));
    }

    /// Where the files go.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, ..)| path.as_path())
    }

    /// Writes the files, and makes their folders. None takes its place before all are on the disk.
    pub fn write(&self) -> Result<(), Error> {
        let mut staged = Vec::new();
        for (path, bytes, finish) in &self.0 {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder).map_err(failed("make", folder))?;
            staged.push((path, Staged::new(path, bytes, *finish).map_err(failed("write", path))?));
        }
        // What goes into a pipe cannot be taken back, and may wait long for a reader.
        staged.sort_by_key(|(_, staged)| staged.file.is_some());
        let mut replaced = Vec::new();
        for (path, staged) in staged {
            match staged.commit_revocably() {
                Ok(done) => replaced.extend(done),
                Err(error) => {
                    // The first error is the one to report.
                    replaced.into_iter().rev().for_each(|done| drop(done.revoke()));
                    return Err(failed("write", path)(error));
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace_file(path, bytes, File::sync_all).map_err(failed("write", path))
}

impl Image {
    /// Writes the image file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        replace(path.as_ref(), &self.to_bytes())
    }

    /// Reads the image in a [program's file](ProgramFile), refusing one that was cut or changed.
    pub fn open(path: impl AsRef<Path>) -> Result<Image, Error> {
        ProgramFile::open(path).map(|file| file.image)
    }
}

impl ProgramFile {
    /// Writes the file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        replace(path.as_ref(), &self.to_bytes())
    }

    /// Reads either kind of file, refusing one that was cut or changed.
    pub fn open(path: impl AsRef<Path>) -> Result<ProgramFile, Error> {
        let path = path.as_ref();
        let (mut file, mut bytes) = (File::open(path).map_err(failed("read", path))?, Vec::new());
        // The start tells what is no program at all, however large it is.
        (&mut file).take(64).read_to_end(&mut bytes).map_err(failed("read", path))?;
        let stated = match ProgramFile::from_bytes(&bytes) {
            Err(Error::Length { expected, .. }) => expected,
            other => return other,
        };
        file.take(stated.max(Image::MAX_BYTES) as u64)
            .read_to_end(&mut bytes)
            .map_err(failed("read", path))?;
        ProgramFile::from_bytes(&bytes)
    }
}
