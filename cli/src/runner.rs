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
        let files = match &self.target {
            Some(target) => {
                let path = self.write("roneo-runner", Archive::find(target)?.runner().bytes)?;
                #[cfg(unix)]
                fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
                vec![path]
            }
            None => (device::FILES.iter().filter(|(name, _)| name.starts_with("roneo_device.")))
                .map(|(name, text)| self.write(name, text.as_bytes()))
                .collect::<Result<_>>()?,
        };
        let files: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
        Ok(Outcome::new(format!("wrote {}", files.join(", ")), json!({ "files": files })))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.out.join(name);
        let written = fs::create_dir_all(&self.out).and_then(|()| fs::write(&path, bytes));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
