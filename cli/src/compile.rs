//! The command that compiles a graph, and shows its stages.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use roneo::{Archive, Graph, Options, Program, ProgramFile, Stages};
use serde_json::{Value, json};

use crate::Outcome;

/// Compiles a graph, and shows any stage on the way
#[derive(Args)]
pub struct Compile {
    /// A graph, as Rust prints it or as Python's `roneo.stages(...).graph` gives it, or a program that was saved with its graph
    #[arg(value_name = "GRAPH")]
    path: PathBuf,
    /// The CPU to compile for
    #[arg(long, default_value = "native")]
    target: String,
    /// How freely float arithmetic may be rewritten
    #[arg(long, value_enum, default_value = "exact")]
    math: Math,
    /// What comes first in the code. The results are the same
    #[arg(long, value_enum, default_value = "speed")]
    optimize: Optimize,
    /// What to print, in this order, in place of the program's sizes
    #[arg(long, value_enum, value_name = "STAGES", value_delimiter = ',')]
    emit: Vec<Emit>,
    /// Write the image to this file
    #[arg(long, value_name = "IMAGE")]
    out: Option<PathBuf>,
    /// Keep the graph in that file
    #[arg(long, requires = "out")]
    keep_graph: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Math {
    /// The same bits on every target
    Exact,
    /// Products may be fused with sums, sums reordered, and `x * 0` taken for zero
    Fast,
}

#[derive(Clone, Copy, ValueEnum)]
enum Optimize {
    /// The fewest cycles that are worth their code
    Speed,
    /// The least code
    Size,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// The graph that is lowered
    Graph,
    /// The kernel after each pass that changes it
    Kernel,
    /// The machine code, beside the values that it computes
    Asm,
    /// How long each pass took
    Times,
}

impl Emit {
    /// Its key in JSON, and its content.
    fn of(self, stages: &Stages) -> (&'static str, Outcome) {
        let plain = |text: String| Outcome::new(&text, json!(text));
        let passes = stages.passes.iter();
        match self {
            Emit::Graph => ("graph", plain(format!("{:#}", stages.graph()))),
            Emit::Kernel => {
                let kernels = passes
                    .filter_map(|pass| Some(json!({ "pass": pass.name, "text": pass.kernel.as_ref()? })));
                ("kernel", Outcome::new(stages.kernels(), kernels.collect()))
            }
            Emit::Asm => ("asm", plain(stages.program.disassemble())),
            Emit::Times => {
                let times =
                    passes.map(|pass| json!({ "pass": pass.name, "seconds": pass.time.as_secs_f64() }));
                ("times", Outcome::new(stages, times.collect()))
            }
        }
    }
}

impl Compile {
    /// The graph, and the note that its front end left with it.
    fn read(&self) -> Result<(Graph, Vec<u8>)> {
        let bytes = fs::read(&self.path)?;
        if bytes.starts_with(b"RONEO") {
            let program = Program::from_untrusted_file(ProgramFile::from_bytes(&bytes)?, Archive::find)?;
            return Ok((program.require_graph()?.clone(), program.image().structure.clone()));
        }
        let graph =
            Graph::parse(str::from_utf8(&bytes).context("it is neither a program nor text in UTF-8")?)?;
        ensure!(!graph.nodes.is_empty(), "it holds no graph");
        Ok((graph, Vec::new()))
    }

    pub fn run(&self) -> Result<Outcome> {
        let (graph, structure) = self.read().with_context(|| self.path.display().to_string())?;
        let math = match self.math {
            Math::Exact => roneo::Math::Exact,
            Math::Fast => roneo::Math::Fast,
        };
        let optimize = match self.optimize {
            Optimize::Speed => roneo::Optimize::Speed,
            Optimize::Size => roneo::Optimize::Size,
        };
        let stages =
            graph.stages(&self.target, &Options { math, optimize, structure, ..Options::default() })?;
        let program = &stages.program;
        if let Some(out) = &self.out {
            let saved = if self.keep_graph { program.save_with_graph(out) } else { program.save(out) };
            saved.with_context(|| out.display().to_string())?;
        }

        let sizes: Value = roneo_runner::export::describe(program.image())["sizes"].take();
        let (mut texts, mut json) = (Vec::new(), json!({ "target": program.target(), "sizes": sizes }));
        for (key, shown) in self.emit.iter().map(|emit| emit.of(&stages)) {
            texts.push(shown.text);
            json[key] = shown.json;
        }
        if texts.is_empty() {
            texts.push(format!("{}: {}", program.target(), program.report()));
        }
        Ok(Outcome::new(texts.join("\n"), json))
    }
}
