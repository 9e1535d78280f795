//! The programs that the harness can ask for.

use anyhow::{Context, Result, bail};
use roneo::{Graph, Var};
use serde::Deserialize;

use crate::tape::Tape;
use crate::workloads::{ARRAY_FORMS, CHAINS, Chain, Workload, synthetic};

/// A program, by kind and name.
#[derive(Clone, Debug, Deserialize)]
pub enum Subject {
    /// A scalar kernel.
    Scalar(String),
    /// A scalar subject in `float64`.
    Float64(Box<Subject>),
    /// A kernel's array form.
    Array(String),
    /// A chain on vectors of this length.
    Chain(String, usize),
    /// What a chain does to one pair of elements.
    Element(String),
    /// [`synthetic::deep`] with this many ops.
    Deep(usize),
    /// [`synthetic::wide`] with this many ops.
    Wide(usize),
    /// One of the example controllers.
    Controller(String),
    /// The sum of the squares of a kernel's outputs.
    Loss(Box<Subject>),
    /// That sum, and its gradient.
    Gradient(Box<Subject>),
}

type Function<'a> = Box<dyn for<'t> Fn(Var<'t, f32>) -> Var<'t, f32> + 'a>;

/// The scalar kernel of this name.
pub fn workload(name: &str) -> Result<Workload> {
    Workload::all().find(|workload| workload.name == name).with_context(|| format!("no kernel {name}"))
}

fn chain(name: &str) -> Result<Chain> {
    CHAINS.into_iter().find(|chain| chain.name == name).with_context(|| format!("no chain {name}"))
}

impl Subject {
    /// Traces it.
    pub fn graph(&self) -> Result<Graph> {
        Ok(match self {
            Subject::Float64(scalar) => Tape::of(&scalar.graph()?)?.in_float64()?,
            Subject::Chain(name, length) => chain(name)?.graph(*length)?,
            Subject::Controller(name) => {
                let found = roneo_examples::CONTROLLERS.into_iter().find(|controller| controller.0 == name);
                found.with_context(|| format!("no controller {name}"))?.1()?
            }
            Subject::Loss(kernel) | Subject::Gradient(kernel) => {
                let (inputs, function) = kernel.function()?;
                roneo::trace(|t| {
                    let x = t.input_array("x", &[inputs]);
                    let loss = function(x).square().sum();
                    t.output("loss", loss);
                    if matches!(self, Subject::Gradient(_)) {
                        t.output("gradient", loss.grad(x));
                    }
                })?
            }
            _ => {
                let (inputs, function) = self.function()?;
                roneo::trace(|t| t.output("y", function(t.input_array("x", &[inputs]))))?
            }
        })
    }

    /// It as a function of one vector, with that vector's length.
    fn function(&self) -> Result<(usize, Function<'_>)> {
        Ok(match self {
            Subject::Scalar(name) => {
                let Workload { inputs, traced, .. } = workload(name)?;
                (inputs, Box::new(move |x| x.tracer().array(traced(&x.elements()))))
            }
            Subject::Array(name) => {
                let form = ARRAY_FORMS.into_iter().find(|form| form.scalar.name == name);
                let form = form.with_context(|| format!("{name} has no array form"))?;
                (form.scalar.inputs, Box::new(form.traced))
            }
            Subject::Element(name) => {
                let each = chain(name)?.each;
                (2, Box::new(move |x| each(x.at(0), x.at(1))))
            }
            Subject::Deep(ops) => (synthetic::INPUTS, Box::new(|x| synthetic::deep(&x.elements(), *ops))),
            Subject::Wide(ops) => (synthetic::INPUTS, Box::new(|x| synthetic::wide(&x.elements(), *ops))),
            other => bail!("{other:?} is not a function of one vector"),
        })
    }
}
