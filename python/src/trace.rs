//! A program while it is traced.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use pyo3::prelude::*;
use roneo::builder::{Index, LoopEnd, Sources, Step};
use roneo::graph::NodeId;
use roneo::program::Math;
use roneo::{Builder, Error, Literal, Options};
use rustc_hash::FxHashMap;

use crate::Object;
use crate::engine::Engine;
use crate::error::OrRaise;
use crate::location::{Caller, Found, Lines};
use crate::lock;
use crate::number::dtype_named;
use crate::operands::{Operand, args};
use crate::package::package;
use crate::program::Code;
use crate::traced::{Content, Traced};

/// How many functions are being traced, on all threads.
static OPEN: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn any_open() -> bool {
    OPEN.load(Ordering::Relaxed) > 0
}

/// A builder that its values share. No Python code runs while it is locked, so no thread waits for it.
pub struct Recording {
    pub engine: Arc<Engine>,
    /// Whether it holds the free `value`s of a Copapy program, and not a function's.
    ambient: bool,
    open: Mutex<Option<Open>>,
}

struct Open {
    builder: Builder,
    lines: Lines,
    /// `x[i]`, which scalar code asks for again and again.
    items: FxHashMap<(NodeId, i64), NodeId>,
}

impl Recording {
    fn new(engine: Arc<Engine>, builder: Builder, ambient: bool) -> Arc<Recording> {
        OPEN.fetch_add(usize::from(!ambient), Ordering::Relaxed);
        Arc::new(Recording {
            engine,
            ambient,
            open: Mutex::new(Some(Open { builder, lines: Lines::default(), items: FxHashMap::default() })),
        })
    }

    #[inline]
    pub fn is_ambient(&self) -> bool {
        self.ambient
    }

    #[inline]
    fn locked<T>(&self, py: Python<'_>, work: impl FnOnce(&mut Open) -> roneo::Result<T>) -> PyResult<T> {
        let message = "a traced value was used after its function was compiled; return it from the function";
        let result = lock(&self.open).as_mut().map_or_else(|| Err(Error::Misuse(message.into())), work);
        result.or_raise(py)
    }

    pub fn read<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Builder) -> roneo::Result<T>,
    ) -> PyResult<T> {
        self.locked(py, |open| work(&mut open.builder))
    }

    /// Adds values that are attributed to the user's line.
    #[inline]
    fn record<T>(&self, py: Python<'_>, work: impl FnOnce(&mut Builder) -> roneo::Result<T>) -> PyResult<T> {
        let mut caller = Caller::innermost(py);
        loop {
            let mut guard = lock(&self.open);
            let Some(open) = guard.as_mut() else {
                drop(guard);
                return self.read(py, work);
            };
            let found = open.lines.find(&mut open.builder, caller.as_ref());
            if let Found::Line(line) = found {
                open.builder.set_location(line);
                let result = work(&mut open.builder);
                drop(guard);
                return result.or_raise(py);
            }
            drop(guard);
            match (found, &caller) {
                (Found::Unknown, Some(unknown)) => {
                    let source = unknown.source();
                    if let Some(open) = lock(&self.open).as_mut() {
                        open.lines.learn(unknown, source);
                    }
                }
                _ => caller = caller.and_then(|library| library.outer()),
            }
        }
    }

    #[inline]
    fn wrap<'py>(
        self: &Arc<Self>,
        py: Python<'py>,
        x: NodeId,
        rank: usize,
        is_tensor: bool,
    ) -> PyResult<Object<'py>> {
        let package = package(py)?;
        let class = match rank {
            0 => &package.value,
            1 if !is_tensor => &package.vector,
            _ => &package.tensor,
        };
        Traced::make(class.bind(py), Content::Node(self.clone(), x))
    }

    /// Records one value. With one axis, it is a `vector` unless `is_tensor`.
    #[inline]
    pub fn make<'py>(
        self: &Arc<Self>,
        py: Python<'py>,
        is_tensor: impl FnOnce() -> bool,
        work: impl FnOnce(&mut Builder) -> roneo::Result<NodeId>,
    ) -> PyResult<Object<'py>> {
        let (x, rank) = self.record(py, |builder| work(builder).map(|x| (x, builder.rank(x))))?;
        self.wrap(py, x, rank, rank == 1 && is_tensor())
    }

    /// `x[position]`.
    pub fn item<'py>(self: &Arc<Self>, py: Python<'py>, x: NodeId, position: i64) -> PyResult<Object<'py>> {
        let known =
            |open: &mut Open| open.items.get(&(x, position)).map(|item| (*item, open.builder.rank(*item)));
        let known = lock(&self.open).as_mut().and_then(known);
        let (item, rank) = match known {
            Some(known) => known,
            None => {
                let index = [Index::At(Literal::Int(position.into()).into())];
                let item = self.record(py, |builder| builder.index(x, &index))?;
                self.locked(py, |open| {
                    // One that is made inside a loop or cond may not outlast it.
                    if open.builder.depth() == 0 {
                        open.items.insert((x, position), item);
                    }
                    Ok((item, open.builder.rank(item)))
                })?
            }
        };
        self.wrap(py, item, rank, false)
    }

    pub fn make_all<'py>(
        self: &Arc<Self>,
        py: Python<'py>,
        is_tensor: bool,
        work: impl FnOnce(&mut Builder) -> roneo::Result<Vec<NodeId>>,
    ) -> PyResult<Vec<Object<'py>>> {
        let ranked: Vec<_> = self
            .record(py, |builder| Ok(work(builder)?.into_iter().map(|x| (x, builder.rank(x))).collect()))?;
        ranked.into_iter().map(|(x, rank)| self.wrap(py, x, rank, is_tensor)).collect()
    }
}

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

    /// Runs `work`, and closes the loops and conds that it leaves open if it fails.
    fn unwinding<T>(&self, py: Python<'_>, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
        let depth = self.0.read(py, |builder| Ok(builder.depth()))?;
        work().inspect_err(|_| lock(&self.0.open).iter_mut().for_each(|open| open.builder.unwind(depth)))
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
        self.0.ambient
    }

    #[getter]
    fn is_open(&self) -> bool {
        lock(&self.0.open).is_some()
    }

    fn same_as(&self, other: &Trace) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Frees the graph. Values that outlive this give errors.
    fn close(&self) {
        let open = lock(&self.0.open).take();
        OPEN.fetch_sub(usize::from(open.is_some() && !self.0.ambient), Ordering::Relaxed);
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
        self.unwinding(py, || {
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
        self.unwinding(py, || {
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
            builder.finish(&outputs, if self.0.ambient { Sources::Used } else { Sources::All })
        })?;
        let math = if fast { Math::Fast } else { Math::Exact };
        let options = Options { math, search: engine.search.clone(), structure };
        py.detach(|| roneo::Program::compile(Arc::new(graph), engine.archive(target)?, &options))
            .or_raise(py)
            .map(Code)
    }
}
