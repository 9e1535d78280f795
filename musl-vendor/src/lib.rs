//! The pinned musl math sources that Roneo vendors, with shims and corrections, and Roneo's own soft float.
//!
//! [`vendor`] gives the C files of one freestanding library: libm, and every helper that a compiler calls.

mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;

use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

pub use source::Source;

/// The release of musl that the hashes belong to.
pub const VERSION: &str = "1.2.5";

/// The pinned hash of each file, and how the files are joined into units.
const PINS: &str = include_str!("../sources.txt");

/// The licence notices that must travel with anything compiled from the library.
pub const NOTICE: &str = include_str!("../NOTICE");

/// The flags that the units need beside the target's own. Paths are relative to the library's folder.
pub const FLAGS: &[&str] = &[
    "-std=gnu11",
    "-O2",
    "-ffreestanding",
    "-nostdinc",
    "-Ishims",
    "-Imusl/src/internal",
    // A fused multiply-add would change last bits on the CPUs that have one.
    "-ffp-contract=off",
    // Lets a square root be one instruction.
    "-fno-math-errno",
    "-fno-strict-aliasing",
    // An image takes only the functions and tables that it uses.
    "-ffunction-sections",
    "-fdata-sections",
    // musl is written for its own set of warnings.
    "-w",
];

static OWN_FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/c");

/// Why musl's sources could not be vendored.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum VendorError {
    #[error("cannot read musl's sources at {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{} has no {file}; give the sources of musl {VERSION}", path.display())]
    Missing { path: PathBuf, file: &'static str },
    #[error("{file} in {} is not musl {VERSION}'s (its SHA-256 is {found}); fetch it afresh", path.display())]
    Altered { path: PathBuf, file: &'static str, found: String },
}

/// C sources that are ready to compile with [`FLAGS`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    /// Each file's relative path and text, sorted by path. They belong under one folder.
    pub files: Vec<(String, String)>,
    /// The files to compile. They include the others.
    pub units: Vec<String>,
}

struct Pin {
    sha256: &'static str,
    file: &'static str,
    unit: &'static str,
    private_names: Vec<&'static str>,
}

fn pins() -> impl Iterator<Item = Pin> {
    PINS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut words = line.split_whitespace();
        Some(Pin {
            sha256: words.next()?,
            file: words.next()?,
            unit: words.next()?,
            private_names: words.collect(),
        })
    })
}

/// The pinned SHA-256 of each of musl's files.
pub fn hashes() -> BTreeMap<&'static str, &'static str> {
    pins().map(|pin| (pin.file, pin.sha256)).collect()
}

impl Pin {
    /// Includes the file beside others. Three compiler runs take a third of the time of a hundred.
    fn include(&self) -> String {
        let stem = self.file.trim_end_matches(".c").rsplit('/').next().unwrap_or(self.file);
        let statics = self.private_names.iter().filter(|name| !name.starts_with('#'));
        let renames = statics.map(|name| format!("#define {name} {stem}_{name}\n"));
        let restores =
            self.private_names.iter().map(|name| format!("#undef {}\n", name.trim_start_matches('#')));
        renames.chain([format!("#include \"musl/{}\"\n", self.file)]).chain(restores).collect()
    }
}

fn own_files(folder: &Dir<'_>, files: &mut BTreeMap<String, String>) {
    for file in folder.files() {
        let text = String::from_utf8_lossy(file.contents()).replace("\r\n", "\n");
        files.insert(file.path().display().to_string(), text);
    }
    folder.dirs().for_each(|inner| own_files(inner, files));
}

/// Reads musl's math sources, checks each against its pinned hash, and adds Roneo's own files.
///
/// # Errors
/// If a file is missing, unreadable or not the pinned one.
pub fn vendor(source: Source) -> Result<Library, VendorError> {
    let path = source.path().to_owned();
    let mut found = source.read(&pins().map(|pin| pin.file).collect::<Vec<_>>())?;
    let mut files = BTreeMap::new();
    let mut lists = BTreeMap::<&str, String>::new();
    for pin in pins() {
        let Some(bytes) = found.remove(pin.file) else {
            return Err(VendorError::Missing { path, file: pin.file });
        };
        let sha256 = hex::encode(Sha256::digest(&bytes));
        if sha256 != pin.sha256 {
            return Err(VendorError::Altered { path, file: pin.file, found: sha256 });
        }
        files.insert(format!("musl/{}", pin.file), String::from_utf8_lossy(&bytes).into_owned());
        if pin.unit != "-" {
            *lists.entry(pin.unit).or_default() += &pin.include();
        }
    }
    files.extend(lists.into_iter().map(|(unit, list)| (format!("{unit}_sources.h"), list)));
    own_files(&OWN_FILES, &mut files);
    let units = files.keys().filter(|path| path.ends_with(".c") && !path.contains('/')).cloned().collect();
    Ok(Library { files: files.into_iter().collect(), units })
}
