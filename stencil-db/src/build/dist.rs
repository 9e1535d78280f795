//! Lays archives out for distribution.

use std::collections::BTreeSet;
use std::path::Path;

use roneo_targets::Pin;
use serde_json::json;

use super::cache::{sha256, write_atomically};
use super::pinning::Keeper;
use super::{Build, Report};
use crate::error::IoContext;
use crate::{Archive, Error, ToolchainChoice};

const SUMS: &str = "SHA256SUMS";
const RUNNER: &str = "roneo-runner";

impl Build {
    /// Builds, and writes a folder for each target into `folder`, which then serves as `RONEO_STENCILS`.
    pub fn distribute(&self, folder: &Path) -> Result<Report, Error> {
        let keeper = Keeper::of(self)?;
        let report = self.run_with(&keeper)?;
        let archives = report.built();
        for archive in &archives {
            self.write_target(archive, &folder.join(&archive.machine().name))?;
        }
        keeper.accompany(&archives, folder, &self.cache_folder()?)?;

        // The outer list covers targets that earlier runs wrote too.
        let entries = folder.read_dir().doing("read", folder)?.flatten();
        let mut all = String::new();
        for target in BTreeSet::from_iter(entries.map(|entry| entry.file_name())) {
            let sums = std::fs::read_to_string(folder.join(&target).join(SUMS)).unwrap_or_default();
            all += &sums.replace("  ", &format!("  {}/", target.display()));
        }
        write_atomically(&folder.join(SUMS), all.as_bytes())?;
        Ok(report)
    }

    fn write_target(&self, archive: &Archive, folder: &Path) -> Result<(), Error> {
        let provenance = json!({
            "version": 1,
            "roneo": env!("CARGO_PKG_VERSION"),
            "archive_sha256": hex::encode(archive.sha256()),
            "manifest": archive.manifest()?,
            "toolchain_wheels": (self.toolchain == ToolchainChoice::Pinned).then(|| Pin::builtin().wheels),
            "musl_sources": roneo_musl::hashes(),
        });
        let (name, notices, provenance) =
            (format!("{}.a", archive.machine().name), archive.notices(), format!("{provenance:#}\n"));
        let mut sums = String::new();
        for (name, bytes) in [
            (name.as_str(), archive.bytes()),
            ("NOTICES.txt", notices.as_bytes()),
            ("provenance.json", provenance.as_bytes()),
        ] {
            write_atomically(&folder.join(name), bytes)?;
            sums += &format!("{}  {name}\n", sha256(bytes));
        }
        archive.runner().save(&folder.join(RUNNER))?;
        sums += &format!("{}  {RUNNER}\n", sha256(archive.runner().bytes));
        write_atomically(&folder.join(SUMS), sums.as_bytes())
    }
}
