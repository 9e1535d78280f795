//! The command that hands out the device runner.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use roneo_runner::device;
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

impl Runner {
    pub fn run(&self) -> Result<Outcome> {
        let archive = self.target.as_deref().map(Archive::find).transpose()?;
        fs::create_dir_all(&self.out).with_context(|| format!("cannot make {}", self.out.display()))?;
        let mut files = Vec::new();
        if let Some(archive) = archive {
            let path = self.out.join("roneo-runner");
            archive.runner().save(&path)?;
            files.push(path.display().to_string());
        } else {
            for (name, text) in device::FILES.iter().filter(|(name, _)| name.starts_with("roneo_device.")) {
                let path = self.out.join(name);
                fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
                files.push(path.display().to_string());
            }
        }
        Ok(Outcome::new(format!("wrote {}", files.join(", ")), json!({ "files": files })))
    }
}
