//! The arguments of a function that are fixed while tracing: axes, lengths, modes and types.

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyList, PyString, PyTuple};
use roneo::builder::{Error, Result};
use roneo::{DType, Literal};

pub enum Setting {
    None,
    Int(isize),
    Float(f64),
    Word(String),
    List(Vec<Setting>),
}

/// Deeper than the package ever nests them.
const NESTING: usize = 4;

impl Setting {
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Setting> {
        Setting::within(object, NESTING)
    }

    fn within(object: &Bound<'_, PyAny>, levels: usize) -> PyResult<Setting> {
        Ok(if object.is_none() {
            Setting::None
        } else if object.is_instance_of::<PyString>() {
            Setting::Word(object.extract()?)
        } else if object.is_instance_of::<PyFloat>() {
            Setting::Float(object.extract()?)
        } else if levels > 0 && (object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>()) {
            Setting::List(
                object
                    .try_iter()?
                    .map(|item| Setting::within(&item?, levels - 1))
                    .collect::<PyResult<_>>()?,
            )
        } else {
            Setting::Int(object.extract()?)
        })
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        let found = match self {
            Setting::None => "None".into(),
            Setting::Int(value) => value.to_string(),
            Setting::Float(value) => format!("{value:?}"),
            Setting::Word(word) => format!("{word:?}"),
            Setting::List(_) => "a sequence".into(),
        };
        Err(Error::Type(format!("expected {what}, not {found}")))
    }

    /// What `read` makes of it, unless it is `None`.
    pub fn optional<T>(&self, read: impl FnOnce(&Setting) -> Result<T>) -> Result<Option<T>> {
        if matches!(self, Setting::None) { Ok(None) } else { read(self).map(Some) }
    }

    pub fn int(&self) -> Result<isize> {
        if let Setting::Int(value) = self { Ok(*value) } else { self.expected("an integer") }
    }

    pub fn length(&self) -> Result<usize> {
        let value = self.int()?;
        value.try_into().map_err(|_| Error::Shape(format!("a length or count cannot be negative: {value}")))
    }

    pub fn flag(&self) -> Result<bool> {
        Ok(self.int()? != 0)
    }

    pub fn float(&self) -> Result<f64> {
        if let Setting::Float(value) = self { Ok(*value) } else { Ok(self.int()? as f64) }
    }

    pub fn literal(&self) -> Result<Literal> {
        if let Setting::Float(value) = self {
            Ok(Literal::Float(*value))
        } else {
            Ok(Literal::Int(self.int()? as i128))
        }
    }

    pub fn word(&self) -> Result<&str> {
        if let Setting::Word(word) = self { Ok(word) } else { self.expected("a string") }
    }

    /// The choice that it names.
    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let word = self.word()?;
        choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1).ok_or_else(|| {
            Error::Name(format!(
                "{word:?} is none of {:?}",
                choices.iter().map(|choice| choice.0).collect::<Vec<_>>()
            ))
        })
    }

    pub fn dtype(&self) -> Result<DType> {
        DType::from_name(self.word()?).map_or_else(|| self.expected("one of Roneo's types"), Ok)
    }

    /// Its items; anything but a sequence is its own only item.
    pub fn items(&self) -> &[Setting] {
        if let Setting::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn ints(&self) -> Result<Vec<isize>> {
        self.items().iter().map(Setting::int).collect()
    }

    pub fn lengths(&self) -> Result<Vec<usize>> {
        self.items().iter().map(Setting::length).collect()
    }

    pub fn axes(&self) -> Result<Option<Vec<isize>>> {
        self.optional(Setting::ints)
    }
}
