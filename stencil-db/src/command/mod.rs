//! The commands that `cargo xtask` and `roneo` share. Each is a set of `clap` arguments with a `run`.

mod diff;
mod inspect;
mod listing;
mod new_target;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

pub use diff::Diff;
pub use inspect::Inspect;
pub use new_target::NewTarget;

use crate::build::{Build, Diagnosis, Pruned, Report, Verified};
use crate::{Error, Search, ToolchainChoice};

/// What differs between the programs that offer these commands.
#[derive(Clone, Debug, Default)]
pub struct Home {
    /// The committed lock's file, in a checkout. Without it, the lock is the one compiled in.
    pub lock: Option<PathBuf>,
    /// The folder that holds `stencils/` and `dist/` unless `--out` says otherwise. Without it, archives stay in
    /// the user's cache.
    pub folder: Option<PathBuf>,
}

/// Which archives a command is about.
#[derive(Args, Clone, Debug, Default)]
pub struct Selection {
    /// A target's or a chip's name, or `native`; may be repeated
    #[arg(long = "target", value_name = "NAME")]
    pub targets: Vec<String>,
    /// Every target
    #[arg(long, conflicts_with = "targets")]
    pub all: bool,
    /// The folder of archives
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// A folder of your own `ops/*.toml` and `targets/*.toml`, with its own lock
    #[arg(long, value_name = "DIR")]
    pub catalogue: Option<PathBuf>,
    /// The compiler: pinned, or the system's clang or gcc
    #[arg(long, value_name = "NAME", default_value = "pinned")]
    pub toolchain: ToolchainChoice,
}

impl Selection {
    /// Each kind of build has a default folder of its own, so that none overwrites the pinned archives.
    pub fn build(&self, home: &Home, folder: &str) -> Build {
        let name = match self.toolchain {
            ToolchainChoice::Pinned => folder.to_owned(),
            other => format!("{folder}-{}", other.name()),
        };
        Build {
            targets: self.targets.clone(),
            out: self
                .out
                .clone()
                .or_else(|| Some(self.catalogue.as_ref().or(home.folder.as_ref())?.join(name))),
            lock: home.lock.clone(),
            catalogue: self.catalogue.clone(),
            toolchain: self.toolchain,
            ..Build::default()
        }
    }

    /// The search that finds the archives, and builds those that it does not find.
    pub fn search(&self) -> Search {
        Search::of(self.out.clone(), self.catalogue.clone(), self.toolchain)
    }
}

/// Builds stencil archives and checks them against the lock (by default, the host's)
#[derive(Args, Clone, Debug, Default)]
pub struct BuildStencils {
    /// The archives to build.
    #[command(flatten)]
    pub selection: Selection,
    /// The folder for compiled objects [default: the user's cache]
    #[arg(long, value_name = "DIR")]
    pub cache: Option<PathBuf>,
    /// How many compilers to run at once [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Fail instead of fetching the toolchain
    #[arg(long)]
    pub offline: bool,
    /// Accept archives that differ from the lock, and write them into it; by default all that a catalogue's pins
    #[arg(long)]
    pub update_lock: bool,
    /// Leave Roneo's own ops out, to try a catalogue's quickly
    #[arg(long, requires = "catalogue")]
    pub no_builtin_ops: bool,
    /// musl's source tree or release tarball [default: the copy in the pinned toolchain]
    #[arg(long, value_name = "PATH")]
    pub musl: Option<PathBuf>,
    /// Stop a compiler that runs longer than this [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    pub time_limit: Option<u32>,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
}

impl BuildStencils {
    fn build(&self, home: &Home, folder: &str) -> Build {
        let base = self.selection.build(home, folder);
        Build {
            cache: self.cache.clone(),
            jobs: self.jobs.map_or(0, usize::from),
            offline: self.offline,
            update_lock: self.update_lock,
            builtin_ops: !self.no_builtin_ops,
            musl: self.musl.clone(),
            time_limit: self
                .time_limit
                .map_or(base.time_limit, |seconds| Duration::from_secs(seconds.into())),
            quiet: self.quiet,
            ..base
        }
    }

    /// Runs the build.
    pub fn run(&self, home: &Home) -> Result<Report, Error> {
        let mut build = self.build(home, "stencils");
        if build.targets.is_empty() && !self.selection.all {
            if self.update_lock && build.catalogue.is_some() {
                build.targets = build.pinned_targets()?;
            }
            build.targets.push("native".to_owned());
        }
        build.run()
    }
}

/// Checks built archives against the lock (by default, all that there are)
#[derive(Args, Clone, Debug, Default)]
pub struct Verify {
    /// The archives to check.
    #[command(flatten)]
    pub selection: Selection,
}

impl Verify {
    /// Runs the check.
    pub fn run(&self, home: &Home) -> Result<Verified, Error> {
        self.selection.build(home, "stencils").verify(self.selection.all)
    }
}

/// Says which tools are found, which are missing, and how to get them
#[derive(Args, Clone, Debug, Default)]
pub struct Doctor {
    /// A folder of your own `targets/*.toml`, to look for their tools too
    #[arg(long, value_name = "DIR")]
    pub catalogue: Option<PathBuf>,
}

impl Doctor {
    /// Looks for the tools.
    pub fn run(&self, home: &Home) -> Result<Diagnosis, Error> {
        Build { catalogue: self.catalogue.clone(), lock: home.lock.clone(), ..Build::default() }.diagnose()
    }
}

/// Frees the user's cache of all but this version's archives and toolchain
#[derive(Args, Clone, Debug, Default)]
pub struct Prune {}

impl Prune {
    /// Removes the files.
    pub fn run(&self, home: &Home) -> Result<Pruned, Error> {
        Build { lock: home.lock.clone(), ..Build::default() }.prune()
    }
}

/// Writes each target's archive, runner, notices, provenance and checksums (by default, every target's)
#[derive(Args, Clone, Debug)]
pub struct Dist {
    /// How to build the archives.
    #[command(flatten)]
    pub build: BuildStencils,
}

impl Dist {
    /// Builds the archives and writes the folders.
    pub fn run(&self, home: &Home) -> Result<String, Error> {
        let build = self.build.build(home, "dist");
        let folder = build.out.clone().unwrap_or_default();
        Ok(format!("{}\nwrote {}", build.distribute(&folder)?, folder.display()))
    }
}
