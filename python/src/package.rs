//! What the package's Python half provides.

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Package {
    pub tensor: Py<PyType>,
    pub vector: Py<PyType>,
    pub value: Py<PyType>,
    pub quaternion: Py<PyType>,
    /// Makes a `Traced` of a list or of something of NumPy's. Gives `None` for anything else.
    pub coerce: Py<PyAny>,
    /// Gives the exception for an object that `coerce` does not take.
    pub refusal: Py<PyAny>,
    /// Makes NumPy's array or scalar of a constant.
    pub to_numpy: Py<PyAny>,
    /// Whether a file is the package's or NumPy's, and so not the user's.
    pub is_library: Py<PyAny>,
    /// Gives the trace of the function that this thread is compiling, or `None`.
    pub current: Py<PyAny>,
    /// What converted code does for an operator and for a subscript, unless the operands are plain.
    pub operate: Py<PyAny>,
    pub item: Py<PyAny>,
}

static PACKAGE: PyOnceLock<Package> = PyOnceLock::new();

#[pyfunction]
pub fn register(py: Python<'_>, package: Package) {
    PACKAGE.get_or_init(py, || package);
}

#[inline]
pub fn package(py: Python<'_>) -> PyResult<&'static Package> {
    PACKAGE.get(py).ok_or_else(|| PyImportError::new_err("import `roneo` before its native module"))
}
