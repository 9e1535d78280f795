//! The command that hands out the device runner.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use roneo_runner::{FileSet, device};
use roneo_stencil_db::Archive;
use serde_json::json;

use crate::Outcome;

/// Writes the device runner: its C source for firmware, or a target's ready-built roneo-runner
#[derive(Args)]
pub struct Runner {
    /// Write this target's Linux program (for Cortex-M, the QEMU firmware) instead of the source
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// The folder to write into
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

/// The name and text of each file that firmware needs to hold the device runner.
pub fn runner_sources() -> impl Iterator<Item = (&'static str, &'static str)> {
    device::FILES.iter().copied().filter(|(name, _)| name.starts_with("roneo_device."))
}

impl Runner {
    pub fn run(&self) -> Result<Outcome> {
        let archive = self.target.as_deref().map(Archive::find).transpose()?;
        let mut set = FileSet::default();
        match &archive {
            Some(archive) => set.add_program(self.out.join("roneo-runner"), archive.runner().bytes),
            None => runner_sources().for_each(|(name, text)| set.add(self.out.join(name), text.as_bytes())),
        }
        set.write()?;
        let files: Vec<String> = set.paths().map(|path| path.display().to_string()).collect();
        Ok(Outcome::new(format!("wrote {}", files.join(", ")), json!({ "files": files })))
    }
}
