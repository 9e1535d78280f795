//! The few calls of Python's stable C interface that PyO3 lacks, or makes too slowly for a hot path.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{PyClass, ffi};
use smallvec::SmallVec;

/// The innermost Python frame and its code.
#[inline]
pub fn current_frame(py: Python<'_>) -> Option<(Bound<'_, PyAny>, Bound<'_, PyAny>)> {
    // SAFETY: the thread is attached. The frame is a borrowed reference or null, and its code a new reference.
    unsafe {
        let frame = Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast())?;
        let code = Bound::from_owned_ptr(py, ffi::PyFrame_GetCode(frame.as_ptr().cast()).cast());
        Some((frame, code))
    }
}

/// `T.__new__(class)`, without the lookup: an object of a Python subclass whose own constructor has not run.
#[inline]
pub fn allocate<'py, T: PyClass>(class: &Bound<'py, PyType>) -> PyResult<Bound<'py, T>> {
    let py = class.py();
    let (base, nothing) = (T::type_object_raw(py), PyTuple::empty(py));
    // SAFETY: both are live types. The slot of a class with `#[new]` is a `newfunc`, which may be given any
    // subtype, and returns a new reference to a `T` or null.
    unsafe {
        assert!(ffi::PyType_IsSubtype(class.as_type_ptr(), base) != 0, "{class} is no subclass");
        let new: Option<ffi::newfunc> = std::mem::transmute(ffi::PyType_GetSlot(base, ffi::Py_tp_new));
        let object = new.expect("a constructor")(class.as_type_ptr(), nothing.as_ptr(), ptr::null_mut());
        Ok(Bound::from_owned_ptr_or_err(py, object)?.cast_into_unchecked())
    }
}

/// The arguments of a call.
pub type Arguments<'a, 'py> = SmallVec<[Borrowed<'a, 'py, PyAny>; 8]>;

/// A method that takes its arguments where the interpreter has them, with no tuple.
pub trait FastMethod: PyClass {
    fn call<'py>(
        this: &Bound<'py, Self>,
        arguments: &[Borrowed<'_, 'py, PyAny>],
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>>;
}

/// Gives a class the method `M`.
pub fn add_method<M: FastMethod>(
    class: &Bound<'_, PyType>,
    name: &'static CStr,
    doc: &'static CStr,
) -> PyResult<()> {
    assert!(class.is_subclass_of::<M>()?, "{class} is no subclass");
    let definition = Box::leak(Box::new(ffi::PyMethodDef {
        ml_name: name.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: enter::<M> },
        ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
        ml_doc: doc.as_ptr(),
    }));
    // SAFETY: the definition lives for ever and its flags match its function. The result is a new reference.
    let method = unsafe {
        Bound::from_owned_ptr_or_err(class.py(), ffi::PyDescr_NewMethod(class.as_type_ptr(), definition))?
    };
    class.setattr(name.to_string_lossy(), method)
}

/// The field of an object through which the interpreter calls it with no tuple: its vectorcall pointer.
#[repr(transparent)]
pub struct Entry<M>(
    unsafe extern "C" fn(
        *mut ffi::PyObject,
        *const *mut ffi::PyObject,
        usize,
        *mut ffi::PyObject,
    ) -> *mut ffi::PyObject,
    PhantomData<fn(M)>,
);

impl<M: FastMethod> Entry<M> {
    pub fn new() -> Entry<M> {
        unsafe extern "C" fn call<M: FastMethod>(
            this: *mut ffi::PyObject,
            arguments: *const *mut ffi::PyObject,
            count: usize,
            names: *mut ffi::PyObject,
        ) -> *mut ffi::PyObject {
            // SAFETY: but for a flag in the count's top bit, these are a method's arguments.
            unsafe { enter::<M>(this, arguments, (count & (usize::MAX >> 1)) as isize, names) }
        }
        Entry(call::<M>, PhantomData)
    }

    /// A final subclass of the object's class, whose objects are called through this field of theirs.
    pub fn subclass<'py>(&self, object: &Bound<'py, M>, name: &'static CStr) -> PyResult<Bound<'py, PyAny>> {
        let object = object.as_any();
        // The stable interface names this from 3.12 on. It has the same value and meaning in 3.11.
        const HAVE_VECTORCALL: u32 = 1 << 11;
        let (py, offset) = (object.py(), ptr::from_ref(self).addr().wrapping_sub(object.as_ptr().addr()));
        assert!(offset < object.get_type().getattr("__basicsize__")?.extract()?, "a field of another object");
        let member = ffi::PyMemberDef {
            name: c"__vectorcalloffset__".as_ptr(),
            type_code: ffi::Py_T_PYSSIZET,
            offset: offset as isize,
            flags: ffi::Py_READONLY,
            doc: ptr::null(),
        };
        let mut members = [member, ffi::PyMemberDef::default()];
        let slot = ffi::PyType_Slot { slot: ffi::Py_tp_members, pfunc: members.as_mut_ptr().cast() };
        let mut slots = [slot, ffi::PyType_Slot::default()];
        let (flags, slots) = (HAVE_VECTORCALL | ffi::Py_TPFLAGS_DEFAULT as u32, slots.as_mut_ptr());
        let mut spec = ffi::PyType_Spec { name: name.as_ptr(), basicsize: 0, itemsize: 0, flags, slots };
        // SAFETY: the names are static, both lists end in zeros, and the interpreter copies them. The subclass
        // has its base's layout, so each of its objects has an `Entry` at that offset.
        unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                ffi::PyType_FromSpecWithBases(&mut spec, object.get_type_ptr().cast()),
            )
        }
    }
}

#[inline]
unsafe extern "C" fn enter<M: FastMethod>(
    this: *mut ffi::PyObject,
    arguments: *const *mut ffi::PyObject,
    count: ffi::Py_ssize_t,
    names: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: the interpreter calls a method on an attached thread. It lends the object, a tuple of names or
    // null, and `count` arguments followed by one for each name, all until the call returns. The object is an
    // `M`: a descriptor checks its class, and an `Entry<M>` is only reached as a field of one.
    let (py, this, names, argument) = unsafe {
        let py = Python::assume_attached();
        let names = Borrowed::from_ptr_or_opt(py, names).map(|names| names.cast_unchecked::<PyTuple>());
        (py, Borrowed::from_ptr(py, this).cast_unchecked::<M>(), names, move |at: usize| {
            Borrowed::from_ptr(py, *arguments.add(at))
        })
    };
    let call = || {
        let Some(names) = names else {
            // The usual few arguments need no growable list.
            let few = [0, 1, 2, 3]
                .map(|at| if at < count as usize { argument(at) } else { this.as_any().as_borrowed() });
            return match few.get(..count as usize) {
                Some(positional) => M::call(&this, positional, None),
                None => M::call(&this, &(0..count as usize).map(argument).collect::<Arguments>(), None),
            };
        };
        let positional: Arguments = (0..count as usize).map(argument).collect();
        let keywords = PyDict::new(py);
        for (at, name) in (positional.len()..).zip(names.iter()) {
            keywords.set_item(name, argument(at))?;
        }
        M::call(&this, &positional, Some(&keywords))
    };
    let error = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(result)) => return result.into_ptr(),
        Ok(Err(error)) => error,
        Err(_) => PyRuntimeError::new_err("Roneo panicked: this is a bug in it"),
    };
    Python::attach(|py| error.restore(py));
    ptr::null_mut()
}
