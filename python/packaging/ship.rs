//! Writes what a wheel carries into the package's folder: each target's archive and notices, and the runner's source.
//!
//! Archives are found as for any program, so `RONEO_STENCILS` spares the toolchain.

use std::path::PathBuf;

use anyhow::{Context, Result};
use roneo_runner::FileSet;
use roneo_stencil_db::{Archive, Lock};

fn main() -> Result<()> {
    let package = PathBuf::from(std::env::args_os().nth(1).context("usage: ship PACKAGE")?);
    let mut files = FileSet::default();
    for target in roneo_stencil_db::targets() {
        let found = Archive::find(&target)?;
        // A folder may have a lock of its own, but the package accepts only the one that is compiled in.
        let archive = Archive::open(found.path(), &[Lock::builtin().sha256(&target)?])?;
        files.add(package.join(format!("stencils/{target}.a")), archive.bytes().to_vec());
        files.add(
            package.join(format!("stencils/{target}.NOTICES.txt")),
            archive.notices().as_bytes().to_vec(),
        );
    }
    for (name, text) in roneo_cli::runner_sources() {
        files.add(package.join("device").join(name), text.as_bytes());
    }
    Ok(files.write()?)
}
