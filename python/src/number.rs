//! Python's numbers, and the names of types.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};
use roneo::{Complex64, DType, Literal};
use roneo_types::TypeError;

use crate::location::located;

/// The literal that a bare number is. NumPy's scalars, some of which are subclasses, are not bare.
#[inline]
pub fn literal(object: &Bound<'_, PyAny>) -> PyResult<Option<Literal>> {
    Ok(if let Ok(float) = object.cast_exact::<PyFloat>() {
        Some(Literal::Float(float.value()))
    } else if object.is_exact_instance_of::<PyInt>() {
        Some(Literal::Int(object.extract::<i64>().map(i128::from).or_else(|_| large_integer(object))?))
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        Some(Literal::Bool(truth.is_true()))
    } else if let Ok(complex) = object.cast_exact::<PyComplex>() {
        Some(Literal::Complex(Complex64::new(complex.real(), complex.imag())))
    } else {
        None
    })
}

#[cold]
fn large_integer(object: &Bound<'_, PyAny>) -> PyResult<i128> {
    let message = "the integer does not fit any type; write it as a float";
    object.extract().map_err(|_| PyOverflowError::new_err(located(object.py(), message)))
}

pub fn number(py: Python<'_>, literal: Literal) -> PyResult<Bound<'_, PyAny>> {
    Ok(match literal {
        Literal::Float(value) => PyFloat::new(py, value).into_any(),
        Literal::Int(value) => match i64::try_from(value) {
            Ok(small) => small.into_pyobject(py)?.into_any(),
            Err(_) => value.into_pyobject(py)?.into_any(),
        },
        Literal::Bool(value) => PyBool::new(py, value).to_owned().into_any(),
        Literal::Complex(value) => PyComplex::from_doubles(py, value.re, value.im).into_any(),
    })
}

pub fn dtype_named(py: Python<'_>, name: &str) -> PyResult<DType> {
    let message = || format!("Roneo has no type {name}; convert to a bool, integer, float32 or float64 type");
    DType::from_name(name).ok_or_else(|| PyTypeError::new_err(located(py, &message())))
}

/// The bytes of a bare number, for the value with this name and type.
#[pyfunction]
pub fn encode(name: &str, dtype: &str, x: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let (py, number) = (x.py(), literal(x)?.ok_or_else(|| PyTypeError::new_err("not a bare number"))?);
    let message = |problem: &str| located(py, &format!("`{name}` holds {dtype}, {problem}"));
    match number.to_scalar(dtype_named(py, dtype)?) {
        Ok(scalar) => Ok(scalar.bytes().to_vec()),
        Err(TypeError::LiteralRange { .. }) => {
            Err(PyOverflowError::new_err(message(&format!("which {number} does not fit"))))
        }
        Err(_) => Err(PyTypeError::new_err(message(&format!("and cannot take {number}; convert it first")))),
    }
}
