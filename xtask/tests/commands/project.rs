//! A user's catalogue in a temporary folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

pub const XTASK: &str = env!("CARGO_BIN_EXE_xtask");
pub const TARGET: &str = "cortex-m7";

/// The file of an op `tiny` with this body.
pub fn op(body: &str) -> String {
    format!(
        "format = 1\nid = 20000\nname = \"tiny\"\ndoc = \"A test.\"\noperands = [\"a\"]\nexamples = [\"0.0 -> 0.0\"]\n\n\
         [[code]]\nsignature = \"T -> T\"\nT = \"float\"\ninline = \"float\"\nc = '''\n{body}\n'''\n"
    )
}

pub struct Project {
    folder: tempfile::TempDir,
}

pub trait Outcome {
    /// What a command that must succeed prints.
    fn passes(&mut self) -> String;
    /// The error of a command that must fail cleanly.
    fn fails(&mut self) -> String;
}

impl Outcome for Command {
    fn passes(&mut self) -> String {
        let output = self.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn fails(&mut self) -> String {
        let output = self.output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{errors}");
        errors
    }
}

#[track_caller]
pub fn mentions(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

impl Project {
    pub fn new() -> Project {
        let project =
            Project { folder: tempfile::Builder::new().prefix("café au lait ").tempdir().unwrap() };
        project.set_body("return a * a;");
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn set_body(&self, body: &str) {
        self.write("mine/ops/tiny.toml", op(body));
    }

    /// Puts a shell script first on the `PATH` of `command`.
    pub fn with_script<'a>(&self, command: &'a mut Command, name: &str, script: &str) -> &'a mut Command {
        // A file that this process had open for writing may be busy in a child that another test has just forked.
        self.write("script", format!("#!/bin/sh\n{script}\n"));
        fs::create_dir_all(self.path("bin")).unwrap();
        Command::new("cp").arg(self.path("script")).arg(self.path("bin").join(name)).passes();
        fs::set_permissions(self.path("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
        command.env("PATH", format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap()))
    }

    pub fn xtask(&self, arguments: &str) -> Command {
        let mut command = Command::new(XTASK);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.folder.path())
            .env_remove("RONEO_STENCILS");
        command
    }

    /// A build that shares the user's cache, and so has musl compiled already.
    pub fn warm(&self, more: &str) -> Command {
        let target = if more.contains("--target") { String::new() } else { format!("--target {TARGET}") };
        self.xtask(&format!("build-stencils --catalogue mine --no-builtin-ops --out out {target} {more}"))
    }

    /// A build with a cache of its own.
    pub fn cold(&self, more: &str) -> Command {
        self.warm(&format!("--cache cache {more}"))
    }

    pub fn archive(&self) -> Vec<u8> {
        fs::read(self.path(&format!("out/{TARGET}.a"))).unwrap()
    }

    pub fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(folder)).sort_by_file_name().into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
    }
}

/// The archive of a new [`Project`].
pub fn expected() -> Vec<u8> {
    let project = Project::new();
    project.warm("").passes();
    project.archive()
}
