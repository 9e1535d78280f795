//! Writes every target's archive, checked against the lock, and its notices into the folder that a wheel carries.

use std::error::Error;
use std::fs;
use std::path::PathBuf;

use roneo_stencil_db::build::Build;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: ship FOLDER")?);
    fs::create_dir_all(&folder)?;
    let report = Build { targets: roneo_stencil_db::targets(), ..Build::default() }.run()?;
    for archive in report.archives.iter().map(|built| &built.archive) {
        let name = &archive.machine().name;
        fs::write(folder.join(format!("{name}.a")), archive.bytes())?;
        fs::write(folder.join(format!("{name}.NOTICES.txt")), archive.notices().as_bytes())?;
    }
    Ok(())
}
