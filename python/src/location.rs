//! Finds the line of the user's code that is running.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use roneo::Builder;
use roneo::graph::{Location, LocationId};
use rustc_hash::FxHashMap;

use crate::package::package;
use crate::raw;

/// A running Python function.
pub struct Caller<'py> {
    frame: Bound<'py, PyAny>,
    code: Bound<'py, PyAny>,
}

/// A code object's address and an instruction in it. Unlike a line's number, it takes no search to find.
type Site = (usize, u32);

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
    fn site(&self) -> Option<Site> {
        let instruction = self.frame.getattr(intern!(self.frame.py(), "f_lasti")).ok()?;
        Some((self.code.as_ptr().addr(), instruction.extract().ok()?))
    }

    /// Its file, if that is the user's.
    pub fn file(&self) -> Option<Arc<str>> {
        let py = self.frame.py();
        let file = self.code.getattr(intern!(py, "co_filename")).ok()?;
        let is_library = package(py).ok()?.is_library.bind(py).call1((&file,)).ok()?.is_truthy().ok()?;
        (!is_library).then(|| file.to_string().into())
    }

    pub fn line(&self) -> u32 {
        self.frame.getattr(intern!(self.frame.py(), "f_lineno")).and_then(|line| line.extract()).unwrap_or(0)
    }
}

/// The user's lines that one builder has seen.
#[derive(Default)]
pub struct Lines {
    /// Each code object's file, if it is the user's. Holding the object keeps its address from being used again.
    files: FxHashMap<usize, (Option<Arc<str>>, Py<PyAny>)>,
    sites: FxHashMap<Site, LocationId>,
}

pub enum Found {
    Line(LocationId),
    Library,
    /// The function's file must first be [learnt](Lines::learn).
    Unknown,
}

impl Lines {
    /// A running function's line. This runs no Python code, and makes nothing that could start the collector.
    #[inline]
    pub fn find(&mut self, builder: &mut Builder, caller: Option<&Caller<'_>>) -> Found {
        let Some((site, caller)) = caller.and_then(|caller| Some((caller.site()?, caller))) else {
            return Found::Line(LocationId::default());
        };
        if let Some(line) = self.sites.get(&site) {
            return Found::Line(*line);
        }
        match self.files.get(&site.0) {
            None => Found::Unknown,
            Some((None, _)) => Found::Library,
            Some((Some(file), _)) => {
                let line = builder.location_id(Location { file: file.clone(), line: caller.line() });
                Found::Line(*self.sites.entry(site).or_insert(line))
            }
        }
    }

    pub fn learn(&mut self, caller: &Caller<'_>, file: Option<Arc<str>>) {
        self.files.insert(caller.code.as_ptr().addr(), (file, caller.code.clone().unbind()));
    }
}

/// The message, followed by the user's line.
#[pyfunction]
pub fn located(py: Python<'_>, message: &str) -> String {
    let mut callers = std::iter::successors(Caller::innermost(py), Caller::outer);
    match callers.find_map(|caller| Some(Location { file: caller.file()?, line: caller.line() })) {
        Some(location) => format!("{message} (at {location})"),
        None => message.to_owned(),
    }
}
