//! One step with Python's arguments and results. This is the hot path of calls.
//!
//! It takes only arguments that need no conversion, and declines the rest: the package's Python half converts
//! those, or says what is wrong with them.

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyList, PyTuple};
use roneo::{DType, Instance, Literal, Program, Role, Scalar};
use roneo_runner::Port;
use smallvec::SmallVec;

use crate::error::OrRaise;
use crate::number::{literal, number};
use crate::raw::{Buffer, Destination};

type Object<'py> = Bound<'py, PyAny>;

/// The ops in a step, some microseconds' worth, from which other threads may run beside it.
const WORK_WITHOUT_GIL: u64 = 1 << 15;

/// The ops from which a step may take long enough for someone to press Ctrl-C.
const WORK_TO_INTERRUPT: u64 = 1 << 30;

/// How results nest.
enum Nest {
    Leaf,
    Nothing,
    Tuple(Vec<Nest>),
    /// A list or a named tuple, with the function that makes it from a tuple.
    Made(Py<PyAny>, Vec<Nest>),
    Dict(Vec<(Py<PyAny>, Nest)>),
}

impl Nest {
    /// Reads a structure whose leaves are `...`, and counts them.
    fn of(template: &Object<'_>, leaves: &mut usize) -> PyResult<Nest> {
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

    #[inline]
    fn fill<'py>(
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

/// What calls of one program have in common.
pub struct Plan {
    pub program: Program,
    inputs: Vec<Port>,
    /// Each with the arguments that make NumPy's array for it, unless it is a scalar.
    outputs: Vec<(Port, Option<Py<PyTuple>>)>,
    nest: Nest,
    has_only_scalars: bool,
    releases_gil: bool,
    /// Whether a step may need interrupting. A loaded program's may, until one has been seen to be quick.
    pub is_long: AtomicBool,
    pub has_state: bool,
}

/// An argument as it is given.
pub enum Given<'py> {
    Number(Literal),
    Array(Buffer<'py>, DType),
}

pub type Givens<'py> = SmallVec<[Given<'py>; 4]>;

pub fn givens<'py>(arguments: &[Borrowed<'_, 'py, PyAny>]) -> Option<Givens<'py>> {
    let given = |argument: &Object<'py>| match literal(argument).ok()? {
        Some(number) => Some(Given::Number(number)),
        None => {
            Buffer::typed(argument).and_then(|buffer| buffer.dtype().map(|dtype| Given::Array(buffer, dtype)))
        }
    };
    arguments.iter().map(|argument| given(argument)).collect()
}

impl Given<'_> {
    /// Whether it has the port's type and shape, a bare number's being the default ones.
    fn matches(&self, port: &Port) -> bool {
        match self {
            Given::Number(number) => port.shape.is_empty() && number.default_dtype() == port.dtype,
            Given::Array(buffer, dtype) => {
                *dtype == port.dtype
                    && buffer.shape().iter().copied().eq(port.shape.iter().map(|&n| n as isize))
            }
        }
    }
}

impl Plan {
    pub fn new(program: Program, template: &Object<'_>) -> PyResult<Plan> {
        let (py, mut leaves) = (template.py(), 0);
        let nest = Nest::of(template, &mut leaves)?;
        let output = |port: &Port| {
            let arguments = || (PyTuple::new(py, &port.shape)?, port.dtype.name()).into_pyobject(py);
            Ok((port.clone(), (!port.shape.is_empty()).then(arguments).transpose()?.map(Bound::unbind)))
        };
        let outputs = program.ports(Role::Output).iter().map(output).collect::<PyResult<Vec<_>>>()?;
        if leaves != outputs.len() {
            return Err(PyValueError::new_err("the image's note on how its results nest does not fit them"));
        }
        let (inputs, work) = (program.ports(Role::Input).to_vec(), program.work());
        let releases_gil = work.is_none_or(|work| work >= WORK_WITHOUT_GIL);
        let scalars = inputs.iter().chain(program.ports(Role::Output)).all(|port| port.shape.is_empty());
        Ok(Plan {
            has_only_scalars: scalars,
            is_long: work.is_none_or(|work| work >= WORK_TO_INTERRUPT).into(),
            has_state: !program.ports(Role::State).is_empty(),
            program,
            inputs,
            outputs,
            nest,
            releases_gil,
        })
    }

    #[inline]
    pub fn is_long(&self) -> bool {
        self.is_long.load(Ordering::Relaxed)
    }

    /// An instance that does not copy large arrays.
    pub fn instance(&self) -> roneo::Result<Instance> {
        self.program.executable()?;
        self.program.borrowing()?.instance()
    }

    pub fn matches(&self, givens: &[Given<'_>]) -> bool {
        givens.len() == self.inputs.len()
            && givens.iter().zip(&self.inputs).all(|(given, port)| given.matches(port))
    }

    /// Whether the arguments are the bare numbers that this program was made for.
    #[inline]
    pub fn matches_numbers(&self, arguments: &[Borrowed<'_, '_, PyAny>]) -> bool {
        let matches = |(argument, port): (&Borrowed<PyAny>, &Port)| match argument
            .is_exact_instance_of::<PyFloat>()
        {
            true => port.dtype == DType::F32,
            false => matches!(literal(argument), Ok(Some(number)) if number.default_dtype() == port.dtype),
        };
        self.has_only_scalars
            && arguments.len() == self.inputs.len()
            && arguments.iter().zip(&self.inputs).all(matches)
    }

    /// Steps in this process, or declines.
    #[inline]
    pub fn step<'py>(
        &self,
        py: Python<'py>,
        instance: &mut Instance,
        arguments: &[Borrowed<'_, 'py, PyAny>],
    ) -> PyResult<Option<Object<'py>>> {
        if self.has_only_scalars && self.write_numbers(instance.frame_mut().memory_mut(), arguments).is_some()
        {
            if self.releases_gil {
                py.detach(|| instance.step())
            } else {
                instance.step()
            }
            let (memory, mut outputs) = (instance.frame().memory(), self.outputs.iter());
            let mut next = || {
                let (port, _) = outputs.next().expect("a leaf for each output");
                read_number(py, port.dtype, &memory[port.offset as usize..])
            };
            return self.nest.fill(py, &mut next).map(Some);
        }
        let Some(givens) = givens(arguments) else { return Ok(None) };
        self.step_given(py, instance, &givens)
    }

    #[inline]
    fn write_numbers(&self, memory: &mut [u8], arguments: &[Borrowed<'_, '_, PyAny>]) -> Option<()> {
        if arguments.len() != self.inputs.len() {
            return None;
        }
        for (argument, port) in arguments.iter().zip(&self.inputs) {
            let place = &mut memory[port.offset as usize..];
            match (port.dtype, Bound::cast::<PyFloat>(argument)) {
                (DType::F32, Ok(float)) => place[..4].copy_from_slice(&(float.value() as f32).to_le_bytes()),
                (DType::F64, Ok(float)) => place[..8].copy_from_slice(&float.value().to_le_bytes()),
                (dtype, _) => {
                    let scalar = literal(argument).ok()??.to_scalar(dtype).ok()?;
                    place[..scalar.bytes().len()].copy_from_slice(scalar.bytes());
                }
            }
        }
        Some(())
    }

    pub fn step_given<'py>(
        &self,
        py: Python<'py>,
        instance: &mut Instance,
        givens: &[Given<'py>],
    ) -> PyResult<Option<Object<'py>>> {
        self.step_through(py, givens, |inputs, outputs| match self.releases_gil {
            true => py.detach(|| instance.step_into(inputs, outputs)),
            false => instance.step_into(inputs, outputs),
        })
    }

    /// Lends the arguments' and the results' memory to `step`, or declines.
    pub fn step_through<'py>(
        &self,
        py: Python<'py>,
        givens: &[Given<'py>],
        step: impl FnOnce(&[&[u8]], &mut [&mut [u8]]) -> roneo::Result<()>,
    ) -> PyResult<Option<Object<'py>>> {
        let mut scalars = SmallVec::<[Scalar; 4]>::new();
        for (given, port) in givens.iter().zip(&self.inputs) {
            scalars.extend(match given {
                Given::Number(number) if port.shape.is_empty() => number.to_scalar(port.dtype).ok(),
                _ => given.matches(port).then_some(Scalar::zero(port.dtype)),
            });
        }
        if scalars.len() != self.inputs.len() || givens.len() != self.inputs.len() {
            return Ok(None);
        }
        let inputs = givens.iter().zip(&scalars).map(|(given, scalar)| match given {
            Given::Number(_) => scalar.bytes(),
            Given::Array(buffer, _) => buffer.bytes(),
        });

        static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let mut results = SmallVec::<[Place; 4]>::new();
        for (port, array) in &self.outputs {
            results.push(match array {
                None => Place::Number(port.dtype, [0; 16]),
                Some(arguments) => {
                    let array = EMPTY.import(py, "numpy", "empty")?.call1(arguments.bind(py))?;
                    Place::Array(Destination::of(&array)?, array)
                }
            });
        }
        let outputs = results.iter_mut().map(|place| match place {
            Place::Number(dtype, bytes) => &mut bytes[..dtype.bytes() as usize],
            Place::Array(destination, _) => destination.bytes(),
        });
        step(&inputs.collect::<SmallVec<[_; 4]>>(), &mut outputs.collect::<SmallVec<[_; 4]>>())
            .or_raise(py)?;

        let mut results = results.into_iter();
        let mut next = || match results.next().expect("a leaf for each output") {
            Place::Number(dtype, bytes) => read_number(py, dtype, &bytes),
            Place::Array(_, array) => Ok(array),
        };
        self.nest.fill(py, &mut next).map(Some)
    }
}

/// Where a result is written.
enum Place<'py> {
    Number(DType, [u8; 16]),
    Array(Destination<'py>, Object<'py>),
}

#[inline]
fn read_number<'py>(py: Python<'py>, dtype: DType, bytes: &[u8]) -> PyResult<Object<'py>> {
    match (dtype, bytes.first_chunk()) {
        (DType::F32, Some(bytes)) => Ok(PyFloat::new(py, f32::from_le_bytes(*bytes).into()).into_any()),
        _ => number(py, Scalar::from_bytes(dtype, bytes).to_literal()),
    }
}

/// Lends whole columns of inputs, and fresh arrays for the outputs, to `work`, which runs without the GIL.
pub fn with_columns(
    py: Python<'_>,
    inputs: &[Object<'_>],
    outputs: &[Object<'_>],
    work: impl FnOnce(&[&[u8]], &mut [&mut [u8]]) -> roneo::Result<()> + Send,
) -> PyResult<()> {
    let inputs = inputs.iter().map(Buffer::readable).collect::<PyResult<Vec<_>>>()?;
    let mut outputs = outputs.iter().map(Destination::of).collect::<PyResult<Vec<_>>>()?;
    let inputs: Vec<_> = inputs.iter().map(Buffer::bytes).collect();
    let mut outputs: Vec<_> = outputs.iter_mut().map(Destination::bytes).collect();
    py.detach(|| work(&inputs, &mut outputs)).or_raise(py)
}

/// Hands a call that was declined to the object's Python method.
#[cold]
pub fn decline<'py>(
    this: &Object<'py>,
    arguments: &[Borrowed<'_, 'py, PyAny>],
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    let py = this.py();
    let keywords = keywords.cloned().unwrap_or_else(|| PyDict::new(py));
    this.call_method1(pyo3::intern!(py, "_declined"), (PyTuple::new(py, arguments)?, keywords))
}

/// The results of a step on inputs that the Python half has converted, and so should not be declined.
pub fn converted(results: Option<Object<'_>>) -> PyResult<Object<'_>> {
    results.ok_or_else(|| PyTypeError::new_err("the inputs do not fit the program"))
}
