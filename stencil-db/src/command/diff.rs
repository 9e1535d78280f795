//! Shows what changed between two archives.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use similar::TextDiff;

use super::listing;
use crate::{Archive, Error};

/// Shows which stencils and routines differ between two archives, in size and disassembly
#[derive(Args, Clone, Debug)]
pub struct Diff {
    /// The earlier archive's file
    pub old: PathBuf,
    /// The later one's
    pub new: PathBuf,
    /// Show only names and sizes
    #[arg(long)]
    pub summary: bool,
}

/// The archive is only looked at, so it need not be in any lock.
fn open(path: &Path) -> Result<Archive, Error> {
    Archive::parse(path, crate::archive::read(path)?, [0; 32])
}

/// The size and listing of everything in an archive, by name.
fn contents(archive: &Archive) -> BTreeMap<String, (usize, String)> {
    let mut all = BTreeMap::<_, (usize, String)>::new();
    for stencil in &archive.index.stencils {
        let entry = (listing::shortest(archive, stencil).into(), listing::stencil(archive, stencil));
        all.insert(format!("stencil {}", stencil.name), entry);
    }
    // A constant shows where it is used. Sections that share a name count as one.
    for section in archive.index.sections.iter().filter(|section| section.name != "constant") {
        let kind = if section.is_code { "routine" } else { "table" };
        let (bytes, text) = all.entry(format!("{kind} {}", section.name)).or_default();
        *bytes += section.bytes.len();
        *text += &listing::section(archive, section);
    }
    for routine in &archive.index.routines {
        let callee = &archive.index.sections[routine.section as usize].name;
        all.entry(format!("routine {}", routine.name)).or_insert_with(|| (0, format!("    -> {callee}\n")));
    }
    all
}

/// Each key whose value differs, with its old and new value.
fn changes<'a, T: PartialEq>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> Vec<(&'a String, Option<&'a T>, Option<&'a T>)> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    keys.into_iter().map(|key| (key, old.get(key), new.get(key))).filter(|(_, old, new)| old != new).collect()
}

impl Diff {
    /// The differences.
    pub fn run(&self) -> Result<String, Error> {
        let (old, new) = (open(&self.old)?, open(&self.new)?);
        let (old_manifest, new_manifest) = (old.manifest()?, new.manifest()?);
        let mut text = String::new();
        for (what, old, new) in [
            ("target", &old_manifest.target, &new_manifest.target),
            ("toolchain", &old_manifest.toolchain, &new_manifest.toolchain),
        ] {
            text.extend((old != new).then(|| format!("{what}: {old} -> {new}\n")));
        }
        for (name, old, new) in changes(&old_manifest.inputs, &new_manifest.inputs) {
            let verb = old.map_or("added", |_| new.map_or("removed", |_| "changed"));
            let _ = writeln!(text, "{verb} input {name}");
        }
        text.extend((old.runner().bytes != new.runner().bytes).then_some("changed the runner\n"));

        let (old, new) = (contents(&old), contents(&new));
        let changed = changes(&old, &new);
        for (name, old, new) in &changed {
            let _ = match (old, new) {
                (Some(old), Some(new)) => writeln!(text, "changed {name}: {} -> {} bytes", old.0, new.0),
                (Some(old), None) => writeln!(text, "removed {name}: {} bytes", old.0),
                (None, _) => writeln!(text, "added {name}: {} bytes", new.map_or(0, |new| new.0)),
            };
            if !self.summary {
                let [old, new] = [old, new].map(|side| side.map_or("", |(_, listing)| listing));
                let _ = write!(text, "{}", TextDiff::from_lines(old, new).unified_diff().context_radius(2));
            }
        }
        Ok(format!("{text}{} stencils, routines and tables differ", changed.len()))
    }
}
