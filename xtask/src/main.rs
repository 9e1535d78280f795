//! The contributor's commands.

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use roneo_stencil_db::Lock;
use roneo_stencil_db::command::{self, Home};

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask", about)]
enum Command {
    BuildStencils(command::BuildStencils),
}

/// The top of the checkout.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn run(command: Command) -> anyhow::Result<()> {
    let home =
        Home { lock: Some(root().join("stencil-db").join(Lock::FILE_NAME)), folder: root().join("target") };
    match command {
        Command::BuildStencils(build) => println!("{}", build.run(&home)?),
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
