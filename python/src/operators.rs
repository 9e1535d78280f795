//! The operators and subscripts of converted code. Those on numbers and on our arrays are Python's own.

use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};

use crate::Object;
use crate::package::package;
use crate::traced::Traced;

/// The flag for an augmented assignment.
const IN_PLACE: u8 = 64;

#[inline]
fn is_plain(x: &Object<'_>) -> bool {
    x.is_exact_instance_of::<PyFloat>()
        || x.is_exact_instance_of::<PyInt>()
        || x.is_instance_of::<Traced>()
        || x.is_exact_instance_of::<PyBool>()
}

/// Applies the binary operator at this position of the package's `OPERATORS`.
#[pyfunction]
#[pyo3(signature = (operator, x, y, /))]
pub fn operate<'py>(operator: u8, x: &Object<'py>, y: &Object<'py>) -> PyResult<Object<'py>> {
    // On a scalar, `+=` is `+`.
    let is_scalar =
        || x.is_exact_instance_of::<PyFloat>() || package(x.py()).is_ok_and(|it| x.get_type().is(&it.value));
    let plain = if operator >= IN_PLACE && is_scalar() { operator - IN_PLACE } else { operator };
    match (is_plain(x) && is_plain(y)).then_some(plain) {
        Some(0) => x.add(y),
        Some(1) => x.sub(y),
        Some(2) => x.mul(y),
        Some(3) => x.rich_compare(y, CompareOp::Lt),
        Some(4) => x.rich_compare(y, CompareOp::Gt),
        _ => package(x.py())?.operate.bind(x.py()).call1((operator, x, y)),
    }
}

/// `x[key]`.
#[pyfunction]
#[pyo3(signature = (x, key, /))]
pub fn item<'py>(x: &Object<'py>, key: &Object<'py>) -> PyResult<Object<'py>> {
    match x.is_instance_of::<Traced>() && key.is_exact_instance_of::<PyInt>() {
        true => x.get_item(key),
        false => package(x.py())?.item.bind(x.py()).call1((x, key)),
    }
}
