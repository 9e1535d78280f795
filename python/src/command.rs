//! The `roneo` command, for the package's script.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use roneo_stencil_db::Search;

/// Runs the command with the archives in `shipped`, and gives its exit status.
#[pyfunction]
pub fn command(py: Python<'_>, arguments: Vec<OsString>, shipped: PathBuf) -> u8 {
    Search::ship_with_process(shipped);
    py.detach(|| roneo_cli::main(arguments))
}
