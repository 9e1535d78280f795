//! Installs the system programs that the tests and benchmarks need.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

/// The Debian packages of each program that is not on the path, and of each absolute path that does not exist.
fn missing_packages(list: &str) -> BTreeSet<&str> {
    let tools = list.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    tools
        .filter(|(program, _)| {
            which::which(program).is_err() && !(program.starts_with('/') && Path::new(program).exists())
        })
        .flat_map(|(_, list)| list.split(' '))
        .collect()
}

/// Runs `apt-get` as it is, and then through a `sudo` that asks for no password.
fn apt_get(arguments: &[&str]) {
    let commands = [&["env"][..], &["sudo", "-n", "env"]];
    commands.iter().any(|words| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(arguments);
        command.status().is_ok_and(|status| status.success())
    });
}

/// Installs what is missing, or says which command would. Each line of `list` is a program and its packages.
pub fn install(list: &str) -> Result<()> {
    let packages = Vec::from_iter(missing_packages(list));
    if !packages.is_empty() && which::which("apt-get").is_ok() {
        eprintln!("installing {}", packages.join(" "));
        apt_get(&["update"]);
        apt_get(&[&["install", "-y", "--no-install-recommends"], &packages[..]].concat());
    }
    let packages = Vec::from_iter(missing_packages(list)).join(" ");
    ensure!(
        packages.is_empty(),
        "more programs are needed; on Debian, run `sudo apt-get install {packages}`"
    );
    Ok(())
}
