//! A compile, stage by stage: what each pass gives, and how long it takes.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use roneo_stencil_db::Archive;
use roneo_types::OpTable;

use super::{Options, Program};
use crate::backend::Observer;
use crate::kernel::Kernel;
use crate::{Graph, Result};

/// One run of one pass.
#[derive(Clone, Debug)]
pub struct Pass {
    /// What the architecture page calls it.
    pub name: &'static str,
    /// How long it took, this once.
    pub time: Duration,
    /// The kernel that it gave, as text, if it gave a new one.
    pub kernel: Option<String>,
}

/// All that one compile went through. It prints as a table of the passes' times.
#[derive(Clone, Debug)]
pub struct Stages {
    /// In the order in which they ran.
    pub passes: Vec<Pass>,
    /// The result, with the graph that was lowered.
    pub program: Program,
}

struct Log<'a> {
    ops: &'a OpTable,
    passes: Vec<Pass>,
    since: Instant,
}

impl Observer for Log<'_> {
    fn passed(&mut self, name: &'static str, kernel: Option<&Kernel>) {
        let time = self.since.elapsed();
        self.passes.push(Pass {
            name,
            time,
            kernel: kernel.map(|kernel| kernel.display(self.ops).to_string()),
        });
        self.since = Instant::now();
    }
}

impl Graph {
    /// Compiles as [`Graph::compile_with`] does, and keeps what each pass gives.
    pub fn stages(&self, target: &str, options: &Options) -> Result<Stages> {
        Stages::of(self, options.search.find(target)?, options)
    }
}

impl Stages {
    /// As [`Graph::stages`], with an archive that is already at hand.
    pub fn of(graph: &Graph, archive: Arc<Archive>, options: &Options) -> Result<Stages> {
        let mut log = Log { ops: &graph.ops, passes: Vec::new(), since: Instant::now() };
        let program = Program::prepare_and_build(graph, options.math, archive, options, &mut log)?;
        Ok(Stages { passes: log.passes, program })
    }

    /// The graph that was [prepared](Graph::prepared) and lowered.
    pub fn graph(&self) -> &Graph {
        self.program.graph().expect("the program was compiled here")
    }

    /// Each kernel in turn, under a comment that names the pass which gave it.
    pub fn kernels(&self) -> String {
        let headed = |pass: &Pass| Some(format!("# after {}\n{}", pass.name, pass.kernel.as_ref()?));
        Vec::from_iter(self.passes.iter().filter_map(headed)).join("\n")
    }
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = ("total", self.passes.iter().map(|pass| pass.time).sum());
        let mut rows = self.passes.iter().map(|pass| (pass.name, pass.time)).chain([total]);
        rows.try_for_each(|(name, time)| writeln!(f, "{name:<16}{:>10.1} µs", time.as_secs_f64() * 1e6))
    }
}
