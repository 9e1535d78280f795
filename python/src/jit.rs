//! Finds the program that was compiled for a call's types and shapes.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};
use roneo::Literal;

use crate::call::{Given, Givens, decline, read_givens};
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
    programs: [OnceLock<Specialised>; MOST_PROGRAMS],
}

struct Specialised {
    program: Py<Program>,
    /// Whether each argument was a bare float, which takes the width of what it meets.
    bare_floats: Vec<bool>,
    /// Whether they became `float64` inputs.
    is_double: bool,
    takes_only_numbers: bool,
}

impl Specialised {
    fn matches(&self, givens: &mut [Given<'_>]) -> bool {
        let is_bare_float = |given: &Given<'_>| matches!(given, Given::Number(Literal::Float(_)));
        if !givens.iter().map(is_bare_float).eq(self.bare_floats.iter().copied()) {
            return false;
        } else if !self.is_double {
            return self.program.get().plan.matches(givens);
        }
        let mut swap = |typed: bool| {
            for (given, _) in givens.iter_mut().zip(&self.bare_floats).filter(|(_, is_bare)| **is_bare) {
                match *given {
                    Given::Number(Literal::Float(x)) if typed => *given = Given::Scalar(x.into()),
                    Given::Scalar(x) => *given = Given::Number(x.to_literal()),
                    _ => {}
                }
            }
            typed && self.program.get().plan.matches(givens)
        };
        swap(true) | swap(false)
    }
}

impl Dispatcher {
    #[inline]
    fn programs(&self) -> impl Iterator<Item = &Specialised> {
        self.programs.iter().map_while(OnceLock::get)
    }

    #[inline]
    fn dispatch<'py>(
        &self,
        py: Python<'py>,
        arguments: &[Borrowed<'_, 'py, PyAny>],
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut on_numbers = self.programs().filter(|it| it.takes_only_numbers).map(|it| it.program.get());
        if let Some(program) =
            on_numbers.find(|program| program.plan.matches_numbers(arguments) && !program.plan.is_long())
        {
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
            .and_then(|()| self.programs().find(|it| it.matches(&mut givens)));
        let Some(program) = found.map(|it| it.program.get()).filter(|program| !program.plan.is_long()) else {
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
    fn _add(&self, program: Py<Program>, bare_floats: Vec<bool>, is_double: bool, takes_only_numbers: bool) {
        if let Some(place) = self.programs.iter().find(|place| place.get().is_none()) {
            place.get_or_init(|| Specialised { program, bare_floats, is_double, takes_only_numbers });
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
