//! A running copy of a program, in this process or on a device.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyDict, PyTuple, PyType};
use roneo::{Error, On, Remote};

use crate::Object;
use crate::call::{Givens, Plan, converted, decline, read_givens, with_columns};
use crate::engine::search;
use crate::error::OrRaise;
use crate::program::{Program, ROLES};
use crate::raw::{self, Arguments, FastMethod};

enum Place {
    Here(roneo::Instance),
    Device(Box<Remote>),
    Closed,
}

fn closed<T>() -> roneo::Result<T> {
    Err(Error::Misuse("the instance is closed".into()))
}

/// Runs the first expression on an instance in this process, and the second, without the GIL, on a device.
macro_rules! either {
    ($py:expr, $running:expr, $here:ident => $local:expr, $device:ident => $remote:expr) => {
        match &mut $running.place {
            Place::Here($here) => $local,
            Place::Device($device) => $py.detach(|| -> roneo::Result<_> { $remote }),
            Place::Closed => closed(),
        }
    };
}

struct Running {
    plan: Arc<Plan>,
    place: Place,
}

/// Threads take turns with it. Its subclass has `_declined`, and is given `step` by [`add_step`].
#[pyclass(frozen, subclass, module = "roneo._native")]
pub struct Instance(Mutex<Running>);

/// The parameters and state of an instance at one moment.
#[pyclass(frozen, module = "roneo")]
pub struct Snapshot(roneo::Snapshot);

#[derive(FromPyObject)]
enum Where {
    Named(String),
    Command(Vec<OsString>),
}

impl Instance {
    #[inline]
    fn running(&self, py: Python<'_>) -> MutexGuard<'_, Running> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Running {
    #[inline]
    fn step<'py>(
        &mut self,
        py: Python<'py>,
        inputs: &[Borrowed<'_, 'py, PyAny>],
    ) -> PyResult<Option<Object<'py>>> {
        match &mut self.place {
            Place::Here(instance) => self.plan.step(py, instance, inputs),
            Place::Device(remote) => {
                let mut givens = Givens::new();
                let Some(()) = read_givens(inputs, &mut givens) else { return Ok(None) };
                self.plan.step_through(py, &givens, |inputs, outputs| {
                    py.detach(|| remote.step_into(inputs, outputs))
                })
            }
            Place::Closed => closed().or_raise(py),
        }
    }

    fn port(&self, py: Python<'_>, role: usize, name: &str) -> PyResult<usize> {
        self.plan.program.image().port(ROLES[role % ROLES.len()], name).or_raise(py)
    }
}

#[pymethods]
impl Instance {
    #[new]
    fn new(py: Python<'_>, program: &Program, on: Option<Where>) -> PyResult<Instance> {
        let plan = program.plan.clone();
        let on = match on {
            None => None,
            Some(Where::Named(name)) if name == "qemu" => Some(On::Qemu(search())),
            Some(Where::Named(name)) => {
                Some(name.parse::<On>().map_err(|error| PyValueError::new_err(error.to_string()))?)
            }
            Some(Where::Command(words)) => Some(On::Command(words)),
        };
        let place = py.detach(|| match on {
            None => plan.instance().map(Place::Here),
            Some(on) => plan.program.instance_on(&on).map(|remote| Place::Device(Box::new(remote))),
        });
        Ok(Instance(Mutex::new(Running { place: place.or_raise(py)?, plan })))
    }

    /// One step on converted inputs, however long it takes.
    fn _run<'py>(&self, inputs: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        self.running(inputs.py())
            .step(inputs.py(), &inputs.iter_borrowed().collect::<Arguments>())
            .and_then(converted)
    }

    /// One step on the inputs that it holds.
    fn _advance(&self, py: Python<'_>) -> PyResult<()> {
        either!(py, *self.running(py), here => { py.detach(|| here.step()); Ok(()) }, remote => remote.step())
            .or_raise(py)
    }

    fn _simulate(
        &self,
        py: Python<'_>,
        steps: usize,
        inputs: Vec<Object<'_>>,
        outputs: Vec<Object<'_>>,
    ) -> PyResult<()> {
        let place = &mut self.running(py).place;
        with_columns(py, &inputs, &outputs, |inputs, outputs| match place {
            Place::Here(instance) => instance.simulate_into(steps, inputs, outputs),
            Place::Device(remote) => remote.simulate_into(steps, inputs, outputs),
            Place::Closed => closed(),
        })
    }

    fn _read(&self, py: Python<'_>, role: usize, name: &str) -> PyResult<Vec<u8>> {
        let running = &mut *self.running(py);
        let id = running.port(py, role, name)?;
        either!(py, running, here => Ok(here.frame().bytes(id).to_vec()), remote => Ok(remote.device().read(id)?))
            .or_raise(py)
    }

    fn _write(&self, py: Python<'_>, role: usize, name: &str, data: &[u8]) -> PyResult<()> {
        let running = &mut *self.running(py);
        let id = running.port(py, role, name)?;
        either!(py, running,
            here => here.frame_mut().write(id, data).map_err(Error::from),
            remote => Ok(remote.device().write(id, data)?))
        .or_raise(py)
    }

    fn _swap(&self, py: Python<'_>, program: &Program, reset: Vec<String>) -> PyResult<()> {
        let (running, next) = (&mut *self.running(py), &program.plan.program);
        let reset: Vec<&str> = reset.iter().map(String::as_str).collect();
        either!(py, running,
            here => next.executable().and_then(|_| here.swap(next.borrowing()?, &reset)),
            remote => remote.swap(next, &reset))
        .or_raise(py)?;
        running.plan = program.plan.clone();
        Ok(())
    }

    fn _set_timeout(&self, py: Python<'_>, seconds: f64) -> PyResult<()> {
        let timeout =
            Duration::try_from_secs_f64(seconds).map_err(|error| PyValueError::new_err(error.to_string()))?;
        if let Place::Device(remote) = &mut self.running(py).place {
            remote.device().set_timeout(timeout);
        }
        Ok(())
    }

    /// Gives the state its initial values. Parameters stay as they were tuned.
    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        either!(py, *self.running(py), here => { here.reset(); Ok(()) }, remote => remote.reset())
            .or_raise(py)
    }

    /// Gives the parameters their defaults.
    fn reset_params(&self, py: Python<'_>) -> PyResult<()> {
        either!(py, *self.running(py), here => { here.reset_params(); Ok(()) }, remote => remote.reset_params())
            .or_raise(py)
    }

    /// Copies the parameters and state.
    fn snapshot(&self, py: Python<'_>) -> PyResult<Snapshot> {
        either!(py, *self.running(py), here => Ok(here.snapshot()), remote => remote.snapshot())
            .or_raise(py)
            .map(Snapshot)
    }

    /// Goes back to a snapshot of any instance with the same parameters and state.
    fn restore(&self, py: Python<'_>, snapshot: &Snapshot) -> PyResult<()> {
        either!(py, *self.running(py), here => here.restore(&snapshot.0), remote => remote.restore(&snapshot.0)).or_raise(py)
    }

    /// Frees the instance, and ends its emulator or command. A device behind a serial port runs on.
    fn close(&self, py: Python<'_>) {
        let place = std::mem::replace(&mut self.running(py).place, Place::Closed);
        py.detach(|| drop(place));
    }
}

/// `step`.
impl FastMethod for Instance {
    #[inline]
    fn call<'py>(
        this: &Bound<'py, Self>,
        inputs: &[Borrowed<'_, 'py, PyAny>],
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        // A busy instance is waited for by the Python half, which can be interrupted.
        if named.is_none()
            && let Ok(mut running) = this.get().0.try_lock()
            && !running.plan.is_long()
            && let Some(results) = running.step(this.py(), inputs)?
        {
            return Ok(results);
        }
        decline(this, inputs, named)
    }
}

/// Gives a subclass its `step`. The interpreter calls a method quickest on the very class that has it.
#[pyfunction]
pub fn add_step(subclass: &Bound<'_, PyType>) -> PyResult<()> {
    let doc = c"step($self, /, *inputs, **named)\n--\n\nRuns one step, and gives its results.";
    raw::add_method::<Instance>(subclass, c"step", doc)
}
