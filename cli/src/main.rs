//! The `roneo` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    roneo_cli::main(std::env::args_os().skip(1)).into()
}
