//! Makes a finished graph again in a builder, where it can be differentiated.

use std::collections::HashMap;

use roneo::Graph;
use roneo::builder::{Arg, Builder, Iteration, Result};
use roneo::graph::{NodeId, Operation, RegionId};
use roneo::library::{self, Reduction};

struct Tracer<'a> {
    graph: &'a Graph,
    /// Each old node's value, or a loop's or a cond's results.
    made: HashMap<NodeId, Vec<NodeId>>,
}

/// Gives the sources, all as inputs, and the first output.
pub fn retrace(graph: &Graph, builder: &mut Builder) -> Result<(Vec<NodeId>, NodeId)> {
    let mut tracer = Tracer { graph, made: HashMap::new() };
    tracer.region(builder, RegionId(0), &[])?;
    Ok((
        graph.sources.iter().map(|source| tracer.get(&source.node)).collect(),
        tracer.get(&graph.outputs[0].1),
    ))
}

impl Tracer<'_> {
    fn get(&self, old: &NodeId) -> NodeId {
        self.made[old][0]
    }

    fn args<'a>(&self, old: impl IntoIterator<Item = &'a NodeId>) -> Vec<Arg> {
        old.into_iter().map(|old| self.get(old).into()).collect()
    }

    /// In a loop's body, `bound` is the counter and then the carries.
    fn region(&mut self, b: &mut Builder, region: RegionId, bound: &[NodeId]) -> Result<()> {
        let graph = self.graph;
        for (id, node) in (0..).map(NodeId).zip(&graph.nodes).filter(|(_, node)| node.region == region) {
            let made = match &node.operation {
                Operation::Loop(it) => {
                    let firsts = self.args(it.carries.iter().map(|(first, _)| first));
                    let results =
                        b.iterate(it.count as usize, it.reverse, &firsts, |b, counter, carries| {
                            self.region(b, it.body, &[&[counter], carries].concat())?;
                            let carries = self.args(it.carries.iter().map(|(_, next)| next));
                            Ok(Iteration {
                                carries,
                                stacks: self.args(&it.stacks),
                                until: self.args(&it.until).pop(),
                            })
                        })?;
                    [results.carries, results.stacks].concat()
                }
                Operation::Cond(it) => b.cond(self.get(&it.test), |b, test| {
                    let (branch, results) = &it.branches[usize::from(!test)];
                    self.region(b, *branch, &[]).map(|()| self.args(results))
                })?,
                _ => vec![self.value(b, id, bound)?],
            };
            self.made.insert(id, made);
        }
        Ok(())
    }

    fn value(&self, b: &mut Builder, id: NodeId, bound: &[NodeId]) -> Result<NodeId> {
        let (graph, shape) = (self.graph, self.graph.shape(id));
        match &graph[id].operation {
            Operation::Source(at) => b.input(&graph.sources[*at as usize].name, graph[id].dtype, shape),
            Operation::Scalar(value) => b.scalar(*value),
            Operation::Apply(overload, operands) => {
                b.apply(overload.op, &self.args(graph.ops.taken(*overload, operands)))
            }
            Operation::View(x, view) => b.view(self.get(x), view.offset, &view.strides, shape),
            Operation::MatMul(left, right) => b.matmul(self.get(left), self.get(right)),
            Operation::Reduce { with, operand, .. }
                if shape.is_empty() && graph.ops[with.op].name == "add" =>
            {
                library::reduce(b, Reduction::Sum, self.get(operand), None, false)
            }
            Operation::Counter => Ok(bound[0]),
            Operation::Carry(at) => Ok(bound[1 + *at as usize]),
            Operation::Result(owner, at) => Ok(self.made[owner][*at as usize]),
            other => panic!("add {other:?} to this match"),
        }
    }
}
