//! The contributor's commands.

mod bench;
mod conform;
mod new_op;
mod test;
mod tools;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use roneo_stencil_db::Lock;
use roneo_stencil_db::command::{self, Home};

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask", about)]
enum Command {
    BuildStencils(command::BuildStencils),
    Verify(command::Verify),
    Inspect(command::Inspect),
    Diff(command::Diff),
    Doctor(command::Doctor),
    Prune(command::Prune),
    Dist(command::Dist),
    NewTarget(command::NewTarget),
    NewOp(new_op::NewOp),
    Conform(conform::Conform),
    Sweep(conform::Sweep),
    Test(test::Test),
    Bench(bench::Bench),
}

/// The top of the checkout.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
fn show(result: impl std::fmt::Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{}", result.to_string().trim_end()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let home = Home {
        lock: Some(root().join("stencil-db").join(Lock::FILE_NAME)),
        folder: Some(root().join("target")),
    };
    match command {
        Command::BuildStencils(build) => show(build.run(&home)?)?,
        Command::Verify(verify) => show(verify.run(&home)?)?,
        Command::Inspect(inspect) => show(inspect.run()?)?,
        Command::Diff(diff) => show(diff.run()?)?,
        Command::Doctor(doctor) => show(doctor.run(&home)?)?,
        Command::Prune(prune) => show(prune.run(&home)?)?,
        Command::Dist(dist) => show(dist.run(&home)?)?,
        Command::NewOp(new) => show(new.run()?)?,
        Command::Conform(conform) => conform.run(&home)?,
        Command::Sweep(sweep) => sweep.run()?,
        Command::Bench(bench) => bench.run()?,
        Command::Test(test) => test.run(&home)?,
        Command::NewTarget(new) => show(new.run(&root().join("targets/cpus"))?)?,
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
