//! Finds the line of the user's code that is running.

use pyo3::intern;
use pyo3::prelude::*;
use roneo::graph::Location;

use crate::package::package;
use crate::raw;

/// A running Python function.
pub struct Caller<'py> {
    frame: Bound<'py, PyAny>,
    pub code: Bound<'py, PyAny>,
}

/// A code object's address and an instruction in it. Unlike a line's number, it takes no search to find.
pub type Site = (usize, u32);

impl<'py> Caller<'py> {
    #[inline]
    pub fn innermost(py: Python<'py>) -> Option<Caller<'py>> {
        raw::current_frame(py).map(|(frame, code)| Caller { frame, code })
    }

    pub fn outer(&self) -> Option<Caller<'py>> {
        let frame = self.frame.getattr(intern!(self.frame.py(), "f_back")).ok()?;
        Some(Caller { code: frame.getattr(intern!(frame.py(), "f_code")).ok()?, frame })
    }

    #[inline]
    pub fn site(&self) -> Option<Site> {
        let instruction = self.frame.getattr(intern!(self.frame.py(), "f_lasti")).ok()?;
        Some((self.code.as_ptr().addr(), instruction.extract().ok()?))
    }

    /// Its line, if it is the user's.
    pub fn location(&self) -> Option<Location> {
        let py = self.frame.py();
        let file = self.code.getattr(intern!(py, "co_filename")).ok()?;
        if package(py).ok()?.is_library.bind(py).call1((&file,)).ok()?.is_truthy().ok()? {
            return None;
        }
        let line = self.frame.getattr(intern!(py, "f_lineno")).ok()?.extract().ok()?;
        Some(Location { file: file.to_string().into(), line })
    }
}

/// The message, followed by the user's line.
#[pyfunction]
pub fn located(py: Python<'_>, message: &str) -> String {
    let mut callers = std::iter::successors(Caller::innermost(py), Caller::outer);
    match callers.find_map(|caller| caller.location()) {
        Some(location) => format!("{message} (at {location})"),
        None => message.to_owned(),
    }
}
