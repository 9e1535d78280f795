//! A scalar graph as a plain list of ops, from which every peer's form of a kernel is made.

use anyhow::{Context, Result, bail};
use roneo::Graph;
use roneo::builder::Arg;
use roneo::graph::{NodeId, Operation};
use serde::Serialize;

/// One value of a tape.
#[derive(Clone, Debug, Serialize)]
pub enum Entry {
    /// The element of the input vector at this position.
    Input(usize),
    /// A `float32` constant.
    Constant(f64),
    /// An op with NumPy's name, on earlier entries.
    Apply(String, Vec<usize>),
}

/// Straight-line code from a vector to a vector.
#[derive(Clone, Debug, Serialize)]
pub struct Tape {
    /// The input's length.
    pub inputs: usize,
    /// The values, each after its operands.
    pub steps: Vec<Entry>,
    /// The entries that make up the output.
    pub outputs: Vec<usize>,
}

impl Tape {
    /// The tape of a graph with one input and one output. Peers so start with the graph's shared subexpressions.
    pub fn of(graph: &Graph) -> Result<Tape> {
        let (mut steps, mut positions) = (Vec::new(), Vec::with_capacity(graph.nodes.len()));
        for node in &graph.nodes {
            positions.push(steps.len());
            steps.push(match &node.operation {
                Operation::Source(_) | Operation::Pack(_) => continue,
                Operation::View(_, view) if view.strides.is_empty() => Entry::Input(view.offset),
                // An output vector of one element.
                Operation::View(scalar, _) if graph.shape(*scalar).is_empty() => continue,
                Operation::Scalar(value) => {
                    Entry::Constant(value.get::<f32>().context("not a float32")?.into())
                }
                Operation::Apply(overload, operands) => {
                    let op = &graph.ops.ops[usize::from(overload.op.0)];
                    let operands = operands[..op.operands.len()].iter().map(|id| positions[id.0 as usize]);
                    Entry::Apply(op.name.clone(), operands.collect())
                }
                other => bail!("a tape cannot hold {other:?}"),
            });
        }
        let output = &graph.outputs[0].1;
        let outputs = match &graph[*output].operation {
            Operation::Pack(elements) => elements,
            Operation::View(scalar, _) => std::slice::from_ref(scalar),
            _ => std::slice::from_ref(output),
        };
        let outputs = outputs.iter().map(|id| positions[id.0 as usize]).collect();
        Ok(Tape { inputs: graph.size(graph.sources[0].node), steps, outputs })
    }

    /// The same computation in `float64`, for peers that have no other type.
    pub fn in_float64(&self) -> roneo::Result<Graph> {
        roneo::trace(|t| {
            let x = t.input_array::<f64>("x", &[self.inputs]).elements();
            let y = t.build::<f64>(|builder| {
                let mut values: Vec<NodeId> = Vec::new();
                let arguments = |values: &[NodeId], at: &[usize]| {
                    Vec::from_iter(at.iter().map(|&at| Arg::Node(values[at])))
                };
                for entry in &self.steps {
                    values.push(match entry {
                        Entry::Input(position) => x[*position].node(),
                        Entry::Constant(value) => builder.scalar((*value).into())?,
                        Entry::Apply(op, operands) => builder.call(op, &arguments(&values, operands))?,
                    });
                }
                builder.stack(&arguments(&values, &self.outputs), 0)
            });
            t.output("y", y);
        })
    }
}
