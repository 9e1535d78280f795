//! Results in the tuples, lists and dicts that the traced function gave.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use smallvec::SmallVec;

use crate::Object;

/// How results nest.
pub enum Nest {
    Leaf,
    Nothing,
    Tuple(Vec<Nest>),
    /// A list or a named tuple, with the function that makes it from a tuple.
    Made(Py<PyAny>, Vec<Nest>),
    Dict(Vec<(Py<PyAny>, Nest)>),
}

impl Nest {
    /// Reads a structure whose leaves are `...`, and counts them.
    pub fn of(template: &Object<'_>, leaves: &mut usize) -> PyResult<Nest> {
        if template.is_none() {
            return Ok(Nest::Nothing);
        } else if let Ok(dict) = template.cast::<PyDict>() {
            let entries = dict.iter().map(|(key, item)| Ok((key.unbind(), Nest::of(&item, leaves)?)));
            return entries.collect::<PyResult<_>>().map(Nest::Dict);
        } else if !template.is_instance_of::<PyTuple>() && !template.is_instance_of::<PyList>() {
            *leaves += 1;
            return Ok(Nest::Leaf);
        }
        let items = template.try_iter()?.map(|item| Nest::of(&item?, leaves)).collect::<PyResult<_>>()?;
        let class = template.get_type().into_any();
        Ok(match template.is_exact_instance_of::<PyTuple>() {
            true => Nest::Tuple(items),
            false => Nest::Made(class.getattr("_make").unwrap_or(class).unbind(), items),
        })
    }

    /// The structure, with `next()` for each leaf.
    #[inline]
    pub fn fill<'py>(
        &self,
        py: Python<'py>,
        next: &mut impl FnMut() -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        if let Nest::Leaf = self { next() } else { self.fill_container(py, next) }
    }

    fn fill_container<'py>(
        &self,
        py: Python<'py>,
        next: &mut impl FnMut() -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let mut tuple = |nests: &[Nest]| {
            let mut items = SmallVec::<[Object; 8]>::new();
            for nest in nests {
                items.push(nest.fill(py, next)?);
            }
            PyTuple::new(py, items)
        };
        match self {
            Nest::Leaf | Nest::Nothing => Ok(py.None().into_bound(py)),
            Nest::Tuple(items) => Ok(tuple(items)?.into_any()),
            Nest::Made(make, items) => make.bind(py).call1((tuple(items)?,)),
            Nest::Dict(entries) => {
                let dict = PyDict::new(py);
                for (key, nest) in entries {
                    dict.set_item(key, nest.fill(py, next)?)?;
                }
                Ok(dict.into_any())
            }
        }
    }
}
