//! A compile, stage by stage.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use roneo::{Math, Options, Stages};

use crate::error::OrRaise;
use crate::program::Code;

/// A name, seconds, and perhaps a kernel.
type Pass = (&'static str, f64, Option<String>);

/// Compiles again what was compiled in exact math. Gives the graph, the kernels, the listing, the table of times and
/// the passes.
#[pyfunction]
pub fn stages(
    py: Python<'_>,
    code: &Code,
    fast: bool,
) -> PyResult<(String, String, String, String, Vec<Pass>)> {
    let source = code.0.graph().zip(code.0.archive());
    let (graph, archive) = source.ok_or_else(|| PyRuntimeError::new_err("the program has no graph"))?;
    let options = Options { math: if fast { Math::Fast } else { Math::Exact }, ..Options::default() };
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
