//! What a `jit` function has read from outside, and whether that is still so.

use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyString, PyTuple};

use crate::Object;
use crate::ndarray::Array;

/// How a value is found from its holder and key. The package's `_outside.py` has the same order.
#[derive(Clone, Copy)]
enum Lookup {
    Entry,
    Attribute,
    /// All that iterating over the holder gives.
    Items,
    /// The bytes of a contiguous array whose type and shape are the key.
    Memory,
    /// What the holder gives when it is called.
    Result,
}

struct Guard {
    lookup: Lookup,
    holder: Py<PyAny>,
    key: Py<PyAny>,
    expected: Py<PyAny>,
}

#[pyclass(frozen, module = "roneo._native")]
pub struct Guards(Vec<Guard>);

/// Whether a traced function cannot tell the two apart, short of asking for their addresses.
#[inline]
fn is_same(found: &Object<'_>, expected: &Object<'_>) -> bool {
    found.is(expected) || (found.get_type().is(expected.get_type()) && is_equal(found, expected))
}

fn is_equal(found: &Object<'_>, expected: &Object<'_>) -> bool {
    if let (Ok(found), Ok(expected)) = (found.cast::<PyFloat>(), expected.cast::<PyFloat>()) {
        return found.value().to_bits() == expected.value().to_bits();
    } else if let (Ok(found), Ok(expected)) = (found.cast::<PyTuple>(), expected.cast::<PyTuple>()) {
        return found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| is_same(&a, &b));
    }
    // A method is bound anew each time that it is looked up.
    let has_value = found.is_instance_of::<PyInt>()
        || found.is_instance_of::<PyString>()
        || found.is_instance_of::<PyBytes>()
        || found.hasattr(pyo3::intern!(found.py(), "__self__")).unwrap_or(false);
    has_value && found.eq(expected).unwrap_or(false)
}

impl Guard {
    #[inline]
    fn holds(&self, py: Python<'_>) -> PyResult<bool> {
        let (holder, key, expected) = (self.holder.bind(py), self.key.bind(py), self.expected.bind(py));
        // What is missing is expected as the key itself.
        let is_expected = |found: Option<Object>| is_same(found.as_ref().unwrap_or(key), expected);
        Ok(match self.lookup {
            Lookup::Entry => is_expected(holder.cast::<PyDict>()?.get_item(key)?),
            Lookup::Attribute => is_expected(holder.getattr_opt(key.cast::<PyString>()?)?),
            Lookup::Result => is_expected(Some(holder.call0()?)),
            Lookup::Items => {
                let mut expected = expected.cast::<PyTuple>()?.iter_borrowed();
                for found in holder.try_iter()? {
                    let found = found?;
                    if !expected.next().is_some_and(|expected| is_same(&found, &expected)) {
                        return Ok(false);
                    }
                }
                expected.len() == 0
            }
            Lookup::Memory => {
                let (array, bytes) = (Array::converted(holder)?, expected.cast::<PyBytes>()?.as_bytes());
                let mut shape = key.cast::<PyTuple>()?.iter_borrowed().map(|length| length.extract().ok());
                array.bytes() == bytes && shape.by_ref().eq(array.shape().iter().copied().map(Some))
            }
        })
    }
}

impl Guards {
    #[inline]
    pub fn all_hold(&self, py: Python<'_>) -> bool {
        self.0.iter().all(|guard| guard.holds(py).unwrap_or(false))
    }
}

/// A lookup's number, a holder, a key and what was found.
type Reading = (usize, Py<PyAny>, Py<PyAny>, Py<PyAny>);

#[pymethods]
impl Guards {
    #[new]
    fn new(guards: Vec<Reading>) -> Guards {
        let lookups = [Lookup::Entry, Lookup::Attribute, Lookup::Items, Lookup::Memory, Lookup::Result];
        let guard = |(lookup, holder, key, expected): (usize, _, _, _)| Guard {
            lookup: lookups[lookup % lookups.len()],
            holder,
            key,
            expected,
        };
        Guards(guards.into_iter().map(guard).collect())
    }

    fn hold(&self, py: Python<'_>) -> bool {
        self.all_hold(py)
    }

    /// The positions of those that do not hold.
    fn broken(&self, py: Python<'_>) -> Vec<usize> {
        (0..self.0.len()).filter(|at| !self.0[*at].holds(py).unwrap_or(false)).collect()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().flat_map(|it| [&it.holder, &it.key, &it.expected]).try_for_each(|it| visit.call(it))
    }
}
