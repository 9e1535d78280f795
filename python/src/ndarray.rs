//! The memory of NumPy's arrays, through its C interface.
#![allow(unsafe_code)]

use std::{ptr, slice};

use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use roneo::{DType, Scalar};
use smallvec::SmallVec;

/// A row-major array of one of Roneo's types. NumPy neither frees nor resizes it while this refers to it.
pub struct Array<'py> {
    object: Bound<'py, PyUntypedArray>,
    pub dtype: DType,
}

/// The type that NumPy describes, if Roneo has it and it is in this machine's byte order.
#[inline]
fn dtype_of(described: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    use DType::*;
    let by_size: &[DType] = match described.kind() {
        _ if described.is_native_byteorder() == Some(false) => &[],
        b'f' => &[F32, F64],
        b'i' => &[I32, I64, I8, I16],
        b'u' => &[U8, U16, U32, U64],
        b'c' => &[C64, C128],
        b'b' => &[Bool],
        _ => &[],
    };
    let bytes = described.itemsize();
    by_size.iter().copied().find(|dtype| dtype.bytes() as usize == bytes)
}

/// Whether the object may be one of NumPy's. Asking NumPy would import it, which takes longer than most compiles.
#[inline]
fn has_buffer(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the object is live.
    unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) != 0 }
}

/// The number in one of NumPy's scalars.
pub fn scalar(object: &Bound<'_, PyAny>) -> Option<Scalar> {
    let (py, pointer, mut room) = (object.py(), object.as_ptr(), 0u128);
    // SAFETY: the object is live, and is read only if it is a scalar. A float's number follows its header, as
    // `PyArrayScalar_VAL` has it. A type comes as a new reference or null, and each that Roneo has fits the room.
    unsafe {
        let class = |name| npyffi::get_type_object(py, name);
        if !has_buffer(object) {
            return None;
        } else if object.get_type_ptr() == class(NpyTypes::PyFloatArrType_Type) {
            return Some(pointer.add(1).cast::<f32>().read().into());
        } else if object.get_type_ptr() == class(NpyTypes::PyDoubleArrType_Type) {
            return Some(pointer.add(1).cast::<f64>().read().into());
        } else if ffi::PyObject_TypeCheck(pointer, class(NpyTypes::PyGenericArrType_Type)) == 0 {
            return None;
        }
        let described =
            Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_DescrFromScalar(py, pointer).cast());
        let dtype = dtype_of(described.ok()?.cast_unchecked())?;
        PY_ARRAY_API.PyArray_ScalarAsCtype(py, pointer, (&raw mut room).cast());
        Some(Scalar::from_bytes(dtype, &room.to_ne_bytes()))
    }
}

impl<'py> Array<'py> {
    /// An array, unless it is one of a subclass, which may mean more, as a mask does.
    #[inline]
    pub fn of(object: &Bound<'py, PyAny>) -> Option<Array<'py>> {
        // SAFETY: the object is live, and is cast only if it is an array.
        let object: &Bound<PyUntypedArray> = unsafe {
            (has_buffer(object) && npyffi::PyArray_CheckExact(object.py(), object.as_ptr()) != 0)
                .then(|| object.cast_unchecked())?
        };
        let dtype = dtype_of(&object.dtype()).filter(|_| object.is_c_contiguous())?;
        Some(Array { object: object.clone(), dtype })
    }

    /// An array that the package's Python half has converted.
    pub fn converted(object: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        Array::of(object).ok_or_else(|| PyTypeError::new_err("expected a contiguous array"))
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.object.shape()
    }

    #[inline]
    fn memory(&self) -> (*mut u8, usize) {
        // SAFETY: the object is a live array.
        let start = unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(self.object.as_array_ptr())).data };
        let bytes = self.shape().iter().product::<usize>() * self.dtype.bytes() as usize;
        (if bytes == 0 { ptr::dangling_mut() } else { start.cast() }, bytes)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let (start, bytes) = self.memory();
        // SAFETY: a contiguous array has so many bytes. As in NumPy, a thread that writes to an array while
        // another computes with it changes the numbers read; no address is derived from them unchecked.
        unsafe { slice::from_raw_parts(start, bytes) }
    }
}

/// An array that the package has just made for a result, and has shown to nobody.
pub struct Destination<'py>(Array<'py>);

impl<'py> Destination<'py> {
    /// `numpy.empty`.
    #[inline]
    pub fn new(py: Python<'py>, dtype: DType, shape: &[u32]) -> PyResult<Destination<'py>> {
        static DESCRIBED: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] = [const { PyOnceLock::new() }; _];
        let describe = || PyArrayDescr::new(py, dtype.name()).map(Bound::unbind);
        let described = DESCRIBED[dtype as usize].get_or_try_init(py, describe)?.bind(py).clone();
        let mut lengths: SmallVec<[npyffi::npy_intp; 4]> = shape.iter().map(|&length| length as _).collect();
        // SAFETY: the call takes over the reference to the type, reads a length for each axis, and gives a new
        // reference to a row-major array, or null.
        let object = unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                described.into_dtype_ptr(),
                lengths.len() as _,
                lengths.as_mut_ptr(),
                ptr::null_mut(),
                ptr::null_mut(),
                0,
                ptr::null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()
        };
        Ok(Destination(Array { object, dtype }))
    }

    /// One that the package's Python half has made.
    pub fn of(fresh: &Bound<'py, PyAny>) -> PyResult<Destination<'py>> {
        Array::converted(fresh).map(Destination)
    }

    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        let (start, bytes) = self.0.memory();
        // SAFETY: a contiguous array has so many bytes, and nothing else refers to a fresh one.
        unsafe { slice::from_raw_parts_mut(start, bytes) }
    }

    #[inline]
    pub fn into_object(self) -> Bound<'py, PyAny> {
        self.0.object.into_any()
    }
}
