//! Lays archives out for distribution.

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
        let mut lines = Vec::new();
        for entry in folder.read_dir().doing("read", folder)?.flatten() {
            let sums = std::fs::read_to_string(entry.path().join(SUMS)).unwrap_or_default();
            let target = entry.file_name().to_string_lossy().into_owned();
            lines.extend(
                sums.lines()
                    .map(|line| (target.clone(), line.replacen("  ", &format!("  {target}/"), 1) + "\n")),
            );
        }
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        write_atomically(
            &folder.join(SUMS),
            lines.into_iter().map(|(_, line)| line).collect::<String>().as_bytes(),
        )?;
        Ok(report)
    }

    fn write_target(&self, archive: &Archive, folder: &Path) -> Result<(), Error> {
        let musl: serde_json::Map<_, _> = roneo_musl::PINS
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split_once(' '))
            .filter_map(|(hash, rest)| Some((rest.split_whitespace().next()?.to_owned(), hash.into())))
            .collect();
        let provenance = json!({
            "version": 1,
            "roneo": env!("CARGO_PKG_VERSION"),
            "archive_sha256": hex::encode(archive.sha256()),
            "manifest": archive.manifest()?,
            "toolchain_wheels": (self.toolchain == ToolchainChoice::Pinned).then(|| Pin::builtin().wheels),
            "musl_sources": musl,
        });
        let (name, notices, provenance) =
            (format!("{}.a", archive.machine().name), archive.notices(), format!("{provenance:#}\n"));
        let mut sums = String::new();
        for (name, bytes) in [
            (name.as_str(), archive.bytes()),
            (RUNNER, archive.runner().bytes),
            ("NOTICES.txt", notices.as_bytes()),
            ("provenance.json", provenance.as_bytes()),
        ] {
            write_atomically(&folder.join(name), bytes)?;
            sums += &format!("{}  {name}\n", sha256(bytes));
        }
        #[cfg(unix)]
        std::fs::set_permissions(folder.join(RUNNER), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .doing("write to", folder)?;
        write_atomically(&folder.join(SUMS), sums.as_bytes())
    }
}
