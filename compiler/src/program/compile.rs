//! From a graph to an image.

use std::mem::take;
use std::sync::{Arc, OnceLock};

use roneo_runner::{Contents, Executable, Image, Role};
use roneo_stencil_db::{Archive, Search, Symbol};

use super::batch::Variants;
use super::{Program, get_or_try};
use crate::graph::Graph;
use crate::lower::{self, Layout, Lowered, Passing, Target};
use crate::{Error, Result, backend};

/// Below this size, copying an array costs less than lending it.
const SMALLEST_LOAN: usize = 1024;

/// How freely float arithmetic may be rewritten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Math {
    /// Every result is the one that was written, with the same bits on every target.
    #[default]
    Exact,
    /// Products may be fused with sums, sums reordered, and `x * 0` taken for zero. Targets may then differ.
    Fast,
}

/// How to compile.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How freely float arithmetic may be rewritten.
    pub math: Math,
    /// Where to look for the target's archive.
    pub search: Search,
    /// A note that the image carries for a front end, such as how its outputs nest.
    pub structure: Vec<u8>,
}

/// What a program was compiled from, and the variants that have been made of it.
pub(super) struct Source {
    pub graph: Arc<Graph>,
    pub archive: Arc<Archive>,
    pub math: Math,
    pub notes: Notes,
    pub batches: Variants,
    /// The code that runs many steps in one call.
    pub series: OnceLock<Executable>,
    borrowing: OnceLock<Program>,
}

/// What the compiler knows about each part of an image's code.
#[cfg_attr(not(feature = "disassemble"), allow(dead_code))]
pub(super) struct Notes {
    /// The offsets at which the code of another node starts, each with that node.
    pub nodes: Vec<(u32, u32)>,
    pub symbols: Vec<Symbol>,
    /// See [`Kernel::work`](crate::kernel::Kernel::work).
    pub work: u64,
}

impl Graph {
    /// Compiles for a target's name or alias, or for `"native"`, in exact math.
    pub fn compile(&self, target: &str) -> Result<Program> {
        self.compile_with(target, &Options::default())
    }

    /// As [`Graph::compile`], with options.
    pub fn compile_with(&self, target: &str, options: &Options) -> Result<Program> {
        Program::compile(Arc::new(self.clone()), options.search.find(target)?, options)
    }
}

pub(super) fn target(archive: &Archive, math: Math) -> Target<'_> {
    Target { machine: archive.machine(), repertoire: archive.repertoire(), contract: math == Math::Fast }
}

/// Runs the back end.
pub(super) fn assemble(lowered: Lowered, archive: &Archive, structure: Vec<u8>) -> Result<(Image, Notes)> {
    let Lowered { kernel, layout } = lowered;
    let mut code = backend::compile(&kernel, &layout.ports, archive)?;
    let notes =
        Notes { nodes: take(&mut code.listing), symbols: take(&mut code.linked.symbols), work: code.work };
    let Layout { ports, initial_offset, initial, .. } = layout;
    Ok((
        Image::new(Contents { ports, initial_offset, initial, structure, ..code.into_contents(archive) })?,
        notes,
    ))
}

impl Program {
    /// Compiles with an archive that is already at hand, and without copying the graph.
    pub fn compile(graph: Arc<Graph>, archive: Arc<Archive>, options: &Options) -> Result<Program> {
        if !Arc::ptr_eq(&graph.ops, archive.ops()) && graph.ops != *archive.ops() {
            return Err(Error::Misuse(format!(
                "the program was traced with other ops than the archive for {} has: tracing uses the archive for `native`, so build that and the target from one catalogue",
                archive.machine().name
            )));
        }
        let graph = if options.math == Math::Fast { Arc::new(graph.with_fast_math()?) } else { graph };
        Program::build(graph.clone(), archive, options.math, options.structure.clone(), Passing::Frame)
            .map_err(|error| graph.blame_largest_array(error))
    }

    fn build(
        graph: Arc<Graph>,
        archive: Arc<Archive>,
        math: Math,
        structure: Vec<u8>,
        passing: Passing,
    ) -> Result<Program> {
        let lowered = lower::lower(&graph, target(&archive, math), passing)?;
        let (image, notes) = assemble(lowered, &archive, structure)?;
        let source = Source {
            graph,
            archive,
            math,
            notes,
            batches: Variants::default(),
            series: OnceLock::new(),
            borrowing: OnceLock::new(),
        };
        Ok(Program::new(image, Some(source)))
    }

    /// The variant, compiled on first use, in which [`Instance::step_into`](super::Instance::step_into) reads
    /// and writes large arrays in the caller's memory. It gives the same bits, but only runs in this process.
    ///
    /// A program with no large input or output, or with no graph, is its own variant.
    pub fn borrowing(&self) -> Result<&Program> {
        let image = self.image();
        let passed = &image.ports[..image.ids(Role::Output).end];
        let gains = passed.iter().any(|port| !port.borrowed && port.bytes() >= SMALLEST_LOAN);
        let Some(source) = self.0.source.as_ref().filter(|_| gains) else { return Ok(self) };
        get_or_try(&source.borrowing, || {
            Program::build(
                source.graph.clone(),
                source.archive.clone(),
                source.math,
                image.structure.clone(),
                Passing::Borrowed(SMALLEST_LOAN),
            )
        })
    }
}
