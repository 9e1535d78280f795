//! A compiled program, and the ways to run it.

mod batch;
mod columns;
mod compile;
mod deploy;
mod instance;
#[cfg(feature = "disassemble")]
mod listing;
mod remote;
mod series;
mod stages;
mod tensors;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub use batch::Batch;
use compile::Source;
pub use compile::{Math, Options};
pub use instance::{Handle, Instance};
pub use remote::{On, Remote};
use roneo_runner::{Executable, Image, Port, Role};
use roneo_stencil_db::Archive;
pub use stages::{Pass, Stages};
pub use tensors::Outputs;

use crate::{Graph, Result};

/// Machine code for one target. Clones share it, and any number of threads may run it at once.
#[derive(Clone)]
pub struct Program(Arc<Shared>);

struct Shared {
    image: Image,
    /// Tells this program's handles from those of others.
    serial: u64,
    /// What it was compiled from, unless it was loaded.
    source: Option<Source>,
    executable: OnceLock<Executable>,
}

/// The memory that a program takes on its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// Its code, with the library routines and their tables.
    pub code_bytes: u32,
    /// Its constants.
    pub const_bytes: u32,
    /// Each instance's inputs, outputs, parameters, state and scratch.
    pub frame_bytes: u32,
    /// The most stack that a step uses.
    pub stack_bytes: u32,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { code_bytes, const_bytes, frame_bytes, stack_bytes } = self;
        write!(
            f,
            "code {code_bytes} B, constants {const_bytes} B, frame {frame_bytes} B, stack {stack_bytes} B"
        )
    }
}

impl Program {
    fn new(image: Image, source: Option<Source>) -> Program {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        Program(Arc::new(Shared { image, serial, source, executable: OnceLock::new() }))
    }

    /// The program in an image. It has no graph, so a batch of it runs one instance at a time on each thread.
    pub fn from_image(image: Image) -> Program {
        Program::new(image, None)
    }

    /// Its code, constants and ports.
    pub fn image(&self) -> &Image {
        &self.0.image
    }

    /// The graph that it was compiled from, unless it was loaded from an image.
    pub fn graph(&self) -> Option<&Graph> {
        self.0.source.as_ref().map(|source| &source.graph)
    }

    /// The archive that it was compiled with, unless it was loaded from an image.
    pub fn archive(&self) -> Option<&Arc<Archive>> {
        self.0.source.as_ref().map(|source| &source.archive)
    }

    /// About the most ops that a step runs, unless it was loaded from an image.
    pub fn work(&self) -> Option<u64> {
        self.0.source.as_ref().map(|source| source.notes.work)
    }

    /// Its target's name.
    pub fn target(&self) -> &str {
        &self.image().platform.target
    }

    /// Its inputs, outputs, parameters or states, in order of declaration.
    pub fn ports(&self, role: Role) -> &[Port] {
        self.image().ports_of(role)
    }

    /// The memory that it takes.
    pub fn report(&self) -> Report {
        let image = self.image();
        Report {
            code_bytes: image.code_bytes,
            const_bytes: image.const_bytes(),
            frame_bytes: image.frame_bytes,
            stack_bytes: image.stack_bytes,
        }
    }

    /// How much of its code is library routines and their tables, unless it was loaded from an image.
    pub fn library_bytes(&self) -> Option<u32> {
        Some(self.0.source.as_ref()?.notes.symbols.iter().map(|symbol| symbol.bytes).sum())
    }

    /// Its code, mapped into this process on first use. A program for another CPU is an error.
    pub fn executable(&self) -> Result<&Executable> {
        get_or_try(&self.0.executable, || Ok(Executable::load(self.image())?))
    }

    /// A new instance in this process, with the default parameters and the initial state.
    pub fn instance(&self) -> Result<Instance> {
        Instance::new(self)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program({}: {})", self.target(), self.report())
    }
}

/// The cell's value, which `make` gives if there is none yet. Threads that race may each call it.
fn get_or_try<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
