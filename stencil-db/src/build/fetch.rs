//! Fetches the pinned toolchain by hash, and unpacks the parts that a build needs.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use roneo_targets::Pin;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::cache::{encode, exclusive, write_atomically};
use super::process::run;
use super::progress::Progress;
use super::{BuildError, Pip};
use crate::Error;
use crate::error::IoContext;

const DOWNLOAD_LIMIT: Duration = Duration::from_secs(30 * 60);
const MUSL: &str = "lib/libc/musl";
/// The compiler's own headers that freestanding C includes.
const HEADERS: [&str; 3] = ["lib/include/std", "lib/include/__std", "lib/include/limits.h"];

/// The pinned toolchain's place in the user's cache.
pub(super) struct Installation {
    pub pin: Pin,
    pub wheel_sha256: String,
    pub folder: PathBuf,
}

/// Each unpacked file's size and time, so that damage shows without hashing 150 MB at every build.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp(Vec<(PathBuf, u64, SystemTime)>);

impl Stamp {
    fn take(folder: &Path, files: impl IntoIterator<Item = PathBuf>) -> std::io::Result<Stamp> {
        let entry = |file: PathBuf| {
            let data = folder.join(&file).metadata()?;
            Ok((file, data.len(), data.modified()?))
        };
        files.into_iter().map(entry).collect::<Result<_, _>>().map(Stamp)
    }
}

pub(super) fn hash_file(path: &Path) -> Result<String, Error> {
    let mut hasher = Sha256::new();
    File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut hasher)).doing("read", path)?;
    Ok(hex::encode(hasher.finalize()))
}

impl Installation {
    /// The toolchain, fetched and unpacked unless it is there and whole.
    pub fn ready(offline: bool, progress: &Progress) -> Result<Installation, Error> {
        let installation = Installation::locate()?;
        installation.ensure(offline, progress).map(|()| installation)
    }

    pub fn locate() -> Result<Installation, Error> {
        let home = crate::cache_directory()?;
        let pin = Pin::builtin();
        let wheel_sha256 =
            pin.wheels.get(&format!("{ARCH}-{OS}")).cloned().ok_or_else(|| BuildError::Fetch {
                package: pin.package.clone(),
                reason: format!(
                    "none is pinned for {OS} on {ARCH}; use a `dist` folder, or --toolchain clang"
                ),
            })?;
        let folder =
            home.join("toolchains").join(format!("{}-{}-{}", pin.package, pin.release, &wheel_sha256[..12]));
        Ok(Installation { pin, wheel_sha256, folder: std::path::absolute(&folder).doing("use", &folder)? })
    }

    /// The same on every host, since every host's wheel makes the same code.
    pub fn identity(&self) -> String {
        format!("{} {}", self.pin.package, self.pin.release)
    }

    fn unpacked(&self) -> PathBuf {
        self.folder.join("unpacked")
    }

    pub fn program(&self) -> PathBuf {
        self.unpacked().join(format!("zig{EXE_SUFFIX}"))
    }

    pub fn headers(&self) -> PathBuf {
        self.unpacked().join("lib/include")
    }

    pub fn musl(&self) -> PathBuf {
        self.unpacked().join(MUSL)
    }

    pub fn is_whole(&self) -> bool {
        let stamp =
            fs::read(self.folder.join("stamp")).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        stamp.is_some_and(|stamp: Stamp| {
            let files = stamp.0.iter().map(|(file, ..)| file.clone());
            !stamp.0.is_empty() && Stamp::take(&self.unpacked(), files).is_ok_and(|now| now == stamp)
        })
    }

    fn ensure(&self, offline: bool, progress: &Progress) -> Result<(), Error> {
        if self.is_whole() {
            return Ok(());
        }
        let _lock = exclusive(&self.folder.join("lock"), || progress.say("waiting for another download"))?;
        if self.is_whole() {
            return Ok(());
        }
        let wheel = self.folder.join("toolchain.whl");
        if hash_file(&wheel).ok().as_ref() != Some(&self.wheel_sha256) {
            if offline {
                return Err(self.failure("it is not in the cache; build once without --offline"));
            }
            progress.say(&format!("fetching {} with pip, once (about 80 MB)", self.identity()));
            self.download(&wheel)?;
        }
        let files =
            self.unpack(&wheel).map_err(|error| self.failure(format_args!("cannot unpack it: {error}")))?;
        let stamp = Stamp::take(&self.unpacked(), files).doing("read", &self.unpacked())?;
        write_atomically(&self.folder.join("stamp"), &encode(&stamp))
    }

    fn failure(&self, reason: impl ToString) -> Error {
        BuildError::Fetch { package: self.identity(), reason: reason.to_string() }.into()
    }

    fn download(&self, wheel: &Path) -> Result<(), Error> {
        let mut pip = Pip::find().map_err(|error| self.failure(error))?.command();
        let work = tempfile::tempdir_in(&self.folder).doing("write to", &self.folder)?;
        let requirement =
            format!("{}=={} --hash=sha256:{}", self.pin.package, self.pin.release, self.wheel_sha256);
        write_atomically(&work.path().join("requirements.txt"), requirement.as_bytes())?;
        pip.args(["download", "--quiet", "--no-deps", "--only-binary=:all:", "--require-hashes"]);
        pip.args(["--requirement", "requirements.txt", "--dest", "."]).current_dir(work.path());
        run(&mut pip, work.path(), "pip download", DOWNLOAD_LIMIT).map_err(|error| self.failure(error))?;

        let mut files =
            fs::read_dir(work.path()).doing("read", work.path())?.flatten().map(|entry| entry.path());
        let fetched = files.find(|path| path.extension().is_some_and(|extension| extension == "whl"));
        let fetched = fetched.ok_or_else(|| self.failure("pip saved no wheel"))?;
        let found = hash_file(&fetched)?;
        if found != self.wheel_sha256 {
            return Err(
                self.failure(format_args!("its SHA-256 is {found}, not the pinned {}", self.wheel_sha256))
            );
        }
        fs::rename(fetched, wheel).doing("write", wheel)
    }

    fn unpack(&self, wheel: &Path) -> std::io::Result<Vec<PathBuf>> {
        let mut zip = zip::ZipArchive::new(std::io::BufReader::new(File::open(wheel)?))?;
        let program = format!("zig{EXE_SUFFIX}");
        let musl =
            ["COPYRIGHT", "src/math/", "src/complex/", "src/internal/"].map(|part| format!("{MUSL}/{part}"));
        let wanted = |name: &str| {
            let prefixes = HEADERS.into_iter().chain(musl.iter().map(String::as_str));
            !name.ends_with('/')
                && (name == program || prefixes.into_iter().any(|prefix| name.starts_with(prefix)))
        };
        let package = format!("{}/", self.pin.package);
        let inside = zip.file_names().filter_map(|name| name.strip_prefix(&package));
        let names: Vec<String> = inside.filter(|name| wanted(name)).map(str::to_owned).collect();
        if self.unpacked().exists() {
            fs::remove_dir_all(self.unpacked())?;
        }
        for name in &names {
            let path = self.unpacked().join(name);
            fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(
                &mut options,
                if *name == program { 0o755 } else { 0o644 },
            );
            let mut file = options.write(true).create_new(true).open(&path)?;
            std::io::copy(&mut zip.by_name(&format!("{package}{name}"))?, &mut file)?;
        }
        Ok(names.into_iter().map(PathBuf::from).collect())
    }
}
