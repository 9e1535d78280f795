//! A compile, stage by stage.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use roneo::{Math, Optimize, Options, Stages};

use crate::error::OrRaise;
use crate::program::Code;

/// A name, seconds, and perhaps a kernel.
type Pass = (&'static str, f64, Option<String>);

/// The options for whether math is fast, and whether size comes first.
pub fn options((is_fast, is_small): (bool, bool)) -> Options {
    let math = if is_fast { Math::Fast } else { Math::Exact };
    Options { math, optimize: if is_small { Optimize::Size } else { Optimize::Speed }, ..Options::default() }
}

/// Compiles again what was compiled in exact math. Gives the graph, the kernels, the listing, the table of times and
/// the passes.
#[pyfunction]
pub fn stages(
    py: Python<'_>,
    code: &Code,
    choices: (bool, bool),
) -> PyResult<(String, String, String, String, Vec<Pass>)> {
    let source = code.0.graph().zip(code.0.archive());
    let (graph, archive) = source.ok_or_else(|| PyRuntimeError::new_err("the program has no graph"))?;
    let options = options(choices);
    let describe = |stages: Stages| {
        (
            format!("{:#}", stages.graph()),
            stages.kernels(),
            stages.program.disassemble(),
            stages.to_string(),
            stages.passes.into_iter().map(|pass| (pass.name, pass.time.as_secs_f64(), pass.kernel)).collect(),
        )
    };
    py.detach(|| Stages::of(graph, archive.clone(), &options).map(describe)).or_raise(py)
}
