//! The compiler's limits, for work that the Python half would do before the compiler sees it.

use pyo3::prelude::*;
use roneo::graph::limits;

use crate::error::OrRaise;
use crate::number::dtype_named;

/// Refuses an array that is too large.
#[pyfunction]
pub fn check_shape(py: Python<'_>, shape: Vec<usize>, dtype: &str) -> PyResult<()> {
    limits::check_shape(&shape, dtype_named(py, dtype)?).or_raise(py)
}

/// Refuses to make a value for each of so many things.
#[pyfunction]
pub fn check_count(py: Python<'_>, count: usize) -> PyResult<()> {
    limits::check_count(count).or_raise(py)
}
