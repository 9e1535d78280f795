//! What the Python half does to a program while it is traced: its sources, loops and conds, and compiling it.

use std::sync::{Arc, Mutex, Weak};

use pyo3::prelude::*;
use roneo::builder::{LoopEnd, Sources, Step};
use roneo::graph::NodeId;
use roneo::{Builder, Math, Options};

use crate::engine::Engine;
use crate::error::OrRaise;
use crate::number::dtype_named;
use crate::operands::{Operand, args};
use crate::program::Code;
use crate::recording::Recording;
use crate::{Object, lock};

#[pyclass(frozen, module = "roneo._native")]
pub struct Trace(pub Arc<Recording>);

impl Trace {
    fn operand(&self, object: &Object<'_>) -> PyResult<Operand> {
        Operand::of(object)?.moved_to(object.py(), &self.0)
    }

    fn operands(&self, objects: &[Object<'_>]) -> PyResult<Vec<Operand>> {
        objects.iter().map(|object| self.operand(object)).collect()
    }

    fn objects<'py>(&self, py: Python<'py>, nodes: &[NodeId]) -> PyResult<Vec<Object<'py>>> {
        self.0.make_all(py, false, |_| Ok(nodes.to_vec()))
    }
}

#[pymethods]
impl Trace {
    /// A trace for one function. It must be closed.
    #[new]
    fn new(py: Python<'_>) -> PyResult<Trace> {
        let engine = Engine::current(py)?;
        Ok(Trace(Recording::new(engine.clone(), Builder::on(engine.host.clone()), false)))
    }

    /// The trace of free values. It lives as long as any of them does.
    #[staticmethod]
    fn ambient(py: Python<'_>) -> PyResult<Trace> {
        static AMBIENT: Mutex<Weak<Recording>> = Mutex::new(Weak::new());
        let engine = Engine::current(py)?;
        let mut ambient = lock(&AMBIENT);
        let recording = ambient.upgrade().filter(|recording| Arc::ptr_eq(&recording.engine, &engine));
        let recording = recording
            .unwrap_or_else(|| Recording::new(engine.clone(), Builder::on(engine.host.clone()), true));
        *ambient = Arc::downgrade(&recording);
        Ok(Trace(recording))
    }

    #[getter]
    fn is_ambient(&self) -> bool {
        self.0.is_ambient()
    }

    #[getter]
    fn is_open(&self) -> bool {
        self.0.is_open()
    }

    fn same_as(&self, other: &Trace) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Frees the graph. Values that outlive this give errors.
    fn close(&self) {
        self.0.close();
    }

    /// A new trace to run the function on, if a state's type has turned out to be another.
    fn retrace(&self, py: Python<'_>) -> PyResult<Option<Trace>> {
        let builder = self.0.read(py, |builder| Ok(builder.retrace()))?;
        Ok(builder.map(|builder| Trace(Recording::new(self.0.engine.clone(), builder, false))))
    }

    fn input<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        dtype: &str,
        shape: Vec<usize>,
    ) -> PyResult<Object<'py>> {
        let dtype = dtype_named(py, dtype)?;
        self.0.make(py, || false, |builder| builder.input(name, dtype, &shape))
    }

    fn declare<'py>(&self, is_state: bool, name: &str, initial: &Object<'py>) -> PyResult<Object<'py>> {
        let operand = self.operand(initial)?;
        self.0.make(
            initial.py(),
            || false,
            |builder| {
                let initial = operand.arg(builder)?;
                if is_state { builder.state(name, initial) } else { builder.param(name, initial) }
            },
        )
    }

    fn variable<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        let operand = self.operand(x)?;
        self.0.make(
            x.py(),
            || false,
            |builder| {
                let x = operand.arg(builder).and_then(|x| builder.node(x))?;
                builder.variable(x)
            },
        )
    }

    fn set_next(&self, py: Python<'_>, state: Object<'_>, value: Object<'_>) -> PyResult<()> {
        let (state, value) = (self.operand(&state)?, self.operand(&value)?);
        self.0.record(py, |builder| {
            let (state, value) = (state.arg(builder).and_then(|x| builder.node(x))?, value.arg(builder)?);
            builder.set_next(state, value)
        })
    }

    /// Begins a scope, or with no name ends one.
    fn scope(&self, py: Python<'_>, name: Option<&str>) -> PyResult<()> {
        self.0.read(py, |builder| {
            match name {
                Some(name) => builder.begin_scope(name),
                None => builder.end_scope(),
            }
            Ok(())
        })
    }

    /// `body(counter, carries)` gives the next carries, the values to keep, and the test that stops the loop.
    /// The result is the last carries, then the kept values.
    fn iterate<'py>(
        &self,
        count: usize,
        reverse: bool,
        firsts: Vec<Object<'py>>,
        body: &Object<'py>,
    ) -> PyResult<Vec<Object<'py>>> {
        let (py, firsts) = (body.py(), self.operands(&firsts)?);
        self.0.unwinding(py, || {
            let mut open = self.0.record(py, |builder| {
                args(builder, &firsts).and_then(|firsts| builder.begin_loop(count, reverse, &firsts))
            })?;
            loop {
                let given = (self.objects(py, &[open.counter])?.remove(0), self.objects(py, &open.carries)?);
                let (carries, stacks, until): (Vec<Object>, Vec<Object>, Option<Object>) =
                    body.call1(given)?.extract()?;
                let (carries, stacks) = (self.operands(&carries)?, self.operands(&stacks)?);
                let until = self.operands(until.as_slice())?;
                let end = self.0.record(py, |builder| {
                    let (carries, stacks) = (args(builder, &carries)?, args(builder, &stacks)?);
                    let until = args(builder, &until)?.pop();
                    builder.end_loop(open, &Step { carries, stacks, until })
                })?;
                match end {
                    LoopEnd::Again(again) => open = again,
                    LoopEnd::Done(results) => {
                        return self.objects(py, &[results.carries, results.stacks].concat());
                    }
                }
            }
        })
    }

    /// `branch(truth)` gives that branch's results.
    fn cond<'py>(&self, test: &Object<'py>, branch: &Object<'py>) -> PyResult<Vec<Object<'py>>> {
        let (py, test) = (test.py(), self.operand(test)?);
        let results = |truth: bool| self.operands(&branch.call1((truth,))?.extract::<Vec<Object>>()?);
        self.0.unwinding(py, || {
            let open =
                self.0.record(py, |builder| test.arg(builder).and_then(|test| builder.begin_cond(test)))?;
            let yes = results(true)?;
            let open = self
                .0
                .record(py, |builder| args(builder, &yes).and_then(|yes| builder.begin_else(open, &yes)))?;
            let no = results(false)?;
            self.0
                .make_all(py, false, |builder| args(builder, &no).and_then(|no| builder.end_cond(open, &no)))
        })
    }

    /// Compiles the named results. The trace of free values keeps only the sources that they use.
    fn compile(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        results: Vec<Object<'_>>,
        target: &str,
        fast: bool,
        structure: Vec<u8>,
    ) -> PyResult<Code> {
        let (results, engine) = (self.operands(&results)?, &self.0.engine);
        let graph = self.0.record(py, |builder| {
            let nodes = args(builder, &results)?.into_iter().map(|arg| builder.node(arg));
            let outputs: Vec<_> = names.into_iter().zip(nodes.collect::<Result<Vec<_>, _>>()?).collect();
            builder.finish(&outputs, if self.0.is_ambient() { Sources::Used } else { Sources::All })
        })?;
        let math = if fast { Math::Fast } else { Math::Exact };
        let options = Options { math, search: engine.search.clone(), structure };
        py.detach(|| roneo::Program::compile(Arc::new(graph), engine.archive(target)?, &options))
            .or_raise(py)
            .map(Code)
    }
}
