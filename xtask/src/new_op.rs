//! `cargo xtask new-op`.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use roneo_templates::Catalogue;

/// Writes the commented file of a new op, which builds and conforms as it is
#[derive(clap::Args)]
pub struct NewOp {
    /// The op's name, in small letters, digits and `_`
    name: String,
    /// Write it to this folder's `ops/`, outside Roneo's tree
    #[arg(long, value_name = "DIR")]
    catalogue: Option<PathBuf>,
}

impl NewOp {
    pub fn run(&self) -> anyhow::Result<String> {
        let existing = self.catalogue.as_deref().filter(|folder| folder.exists());
        let catalogue = existing.map_or_else(Catalogue::builtin, Catalogue::with_directory)?;
        let text = catalogue.new_op_file(&self.name, self.catalogue.is_none())?;
        let folder =
            self.catalogue.clone().unwrap_or_else(|| crate::root().join("stencil-templates")).join("ops");
        let path = folder.join(format!("{}.toml", self.name));
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
        let option =
            self.catalogue.as_ref().map(|folder| format!(" --catalogue {folder:?}")).unwrap_or_default();
        Ok(format!(
            "wrote {}\nedit it, then run:\n  cargo xtask build-stencils --all --update-lock{option}\n  \
             cargo xtask conform --op {}{option}",
            path.display(),
            self.name
        ))
    }
}
