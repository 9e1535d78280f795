//! Finds the program that was compiled for a call's types and shapes.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use crate::call::{Givens, decline, read_givens};
use crate::program::Program;
use crate::raw::{Arguments, Entry, FastMethod, allocate};
use crate::recording::any_open;

/// Past this many, a search costs more than the dict of the Python half.
const MOST_PROGRAMS: usize = 32;

/// Its subclass has `_declined`, which compiles.
#[pyclass(frozen, subclass, module = "roneo._native")]
pub struct Dispatcher {
    entry: Entry<Dispatcher>,
    /// Filled in order and never emptied, so a call takes no lock.
    programs: [OnceLock<Py<Program>>; MOST_PROGRAMS],
}

impl Dispatcher {
    #[inline]
    fn programs(&self) -> impl Iterator<Item = &Program> {
        self.programs.iter().map_while(OnceLock::get).map(Py::get)
    }

    #[inline]
    fn dispatch<'py>(
        &self,
        py: Python<'py>,
        arguments: &[Borrowed<'_, 'py, PyAny>],
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let Some(program) = self.programs().find(|program| program.plan.matches_numbers(arguments)) {
            return program.fresh(py, |plan, instance| plan.step(py, instance, arguments));
        }
        self.dispatch_arrays(py, arguments)
    }

    #[inline(never)]
    fn dispatch_arrays<'py>(
        &self,
        py: Python<'py>,
        arguments: &[Borrowed<'_, 'py, PyAny>],
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut givens = Givens::new();
        let found = read_givens(arguments, &mut givens)
            .and_then(|()| self.programs().find(|program| program.plan.matches(&givens)));
        let Some(program) = found else {
            return Ok(None);
        };
        program.fresh(py, |plan, instance| plan.step_given(py, instance, &givens))
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new() -> Dispatcher {
        Dispatcher { entry: Entry::new(), programs: Default::default() }
    }

    /// Lets calls with this program's inputs, by position, go straight to it.
    fn _add(&self, program: Py<Program>) {
        let free = self.programs.iter().find(|place| place.get().is_none());
        if let Some(place) = free.filter(|_| !program.get().plan.is_long()) {
            place.get_or_init(|| program);
        }
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Dispatcher::call(this, &arguments.iter_borrowed().collect::<Arguments>(), keywords)
    }

    /// A subclass that differs only in being quicker to call.
    #[classmethod]
    fn _quick_subclass<'py>(class: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyAny>> {
        let sample = allocate::<Dispatcher>(class)?;
        sample.get().entry.subclass(&sample, c"roneo.Jitted")
    }
}

impl FastMethod for Dispatcher {
    #[inline]
    fn call<'py>(
        this: &Bound<'py, Self>,
        arguments: &[Borrowed<'_, 'py, PyAny>],
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // Within a trace, the function must become part of that trace.
        if keywords.is_none()
            && !any_open()
            && let Some(results) = this.get().dispatch(this.py(), arguments)?
        {
            return Ok(results);
        }
        decline(this, arguments, keywords)
    }
}
