//! Runs a graph op by op, with each op's own stencil and lowering's order of terms.
//!
//! It is slow, and gives the bits of the compiled program: a reference for tests, and the way to [`explain()`] a NaN.

mod compute;
mod explain;
mod overflow;

pub(crate) use compute::compute;
use explain::{Blame, Fault};
pub use explain::{Explanation, explain};
use roneo_ir::graph::{Graph, Loop, NodeId, Operation, RegionId, SourceRole};
use roneo_ir::{ShapeText, Tensor};
use rustc_hash::FxHashMap;

use crate::{Error, OpSet, Result};

/// What one step gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interpreted {
    /// The outputs, in order.
    pub outputs: Vec<Tensor>,
    /// Each state's name and new value, to give to the next step.
    pub states: Vec<(String, Tensor)>,
}

/// A value, and when explaining, where its faults come from.
#[derive(Clone)]
struct Value {
    tensor: Tensor,
    blame: Blame,
}

struct Interpreter<'a> {
    graph: &'a Graph,
    op_set: &'a OpSet,
    regions: Vec<Vec<NodeId>>,
    /// Each node's latest value; a loop or a cond has one for each result.
    values: Vec<Vec<Value>>,
    /// The last node that needs each value of the step itself, if one does. It is freed then.
    last_users: Vec<Option<NodeId>>,
    /// What is being explained, and its origins so far.
    fault: Option<Fault>,
    explanations: Vec<Explanation>,
}

/// One step. `given` names every input, and any parameter or state that is not to have its initial value.
pub fn interpret(graph: &Graph, op_set: &OpSet, given: &[(&str, Tensor)]) -> Result<Interpreted> {
    let interpreter = Interpreter::run(graph, op_set, given, None)?;
    let tensor = |id: NodeId| interpreter.value(id).tensor.clone();
    let states = graph.sources.iter().filter_map(|source| match source.role {
        SourceRole::State(_, next) => Some((source.name.clone(), tensor(next.unwrap_or(source.node)))),
        _ => None,
    });
    Ok(Interpreted {
        outputs: graph.outputs.iter().map(|(_, id)| tensor(*id)).collect(),
        states: states.collect(),
    })
}

fn last_users(graph: &Graph) -> Vec<Option<NodeId>> {
    let mut users = vec![None; graph.nodes.len()];
    for (id, node) in (0..).map(NodeId).zip(&graph.nodes) {
        node.operation.for_each_operand(|operand| users[operand.0 as usize] = Some(id));
    }
    // What a loop, a cond or a function reads may be needed long after the place of the node that reads it.
    for node in graph
        .nodes
        .iter()
        .filter(|node| node.region != RegionId(0) || matches!(node.operation, Operation::Function(_)))
    {
        node.operation.for_each_operand(|operand| users[operand.0 as usize] = None);
    }
    graph
        .roots()
        .chain(graph.sources.iter().map(|source| source.node))
        .for_each(|kept| users[kept.0 as usize] = None);
    users
}

impl<'a> Interpreter<'a> {
    fn run(
        graph: &'a Graph,
        op_set: &'a OpSet,
        given: &[(&str, Tensor)],
        fault: Option<Fault>,
    ) -> Result<Self> {
        let (regions, values) = (vec![Vec::new(); graph.regions.len()], vec![Vec::new(); graph.nodes.len()]);
        let mut interpreter = Interpreter {
            graph,
            op_set,
            regions,
            values,
            last_users: last_users(graph),
            fault,
            explanations: Vec::new(),
        };
        for (id, node) in (0..).map(NodeId).zip(&graph.nodes) {
            interpreter.regions[node.region.0 as usize].push(id);
        }
        // An input and a state may share a name: the first value of that name goes to the first of them.
        let mut unused = FxHashMap::<&str, Vec<&Tensor>>::default();
        given.iter().rev().for_each(|(name, tensor)| unused.entry(name).or_default().push(tensor));
        let (inputs, others): (Vec<_>, Vec<_>) =
            graph.sources.iter().partition(|source| source.role == SourceRole::Input);
        for source in inputs.into_iter().chain(others) {
            let (name, dtype, shape) = (&source.name, graph[source.node].dtype, graph.shape(source.node));
            let tensor = match (unused.get_mut(&name[..]).and_then(Vec::pop), &source.role) {
                (Some(tensor), _) => tensor.clone(),
                (None, SourceRole::Input) => return Err(Error::Name(format!("input `{name}` has no value"))),
                (None, SourceRole::Param(bytes) | SourceRole::State(bytes, _)) => {
                    Tensor::from_bytes(dtype, shape, bytes.clone())?
                }
            };
            if (tensor.dtype(), tensor.shape()) != (dtype, shape) {
                let (wanted, found) = (ShapeText(shape), ShapeText(tensor.shape()));
                return Err(Error::Type(format!(
                    "`{name}` is {dtype} of shape {wanted}, not {} of shape {found}",
                    tensor.dtype()
                )));
            }
            interpreter.record(source.node, tensor)?;
        }
        if let Some((name, _)) = given.iter().find(|(name, _)| !unused[name].is_empty()) {
            return Err(Error::Name(format!(
                "there is no input, parameter or state `{name}` left to take a value"
            )));
        }
        interpreter.run_region(RegionId(0), &[])?;
        Ok(interpreter)
    }

    fn value(&self, id: NodeId) -> &Value {
        &self.values[id.0 as usize][0]
    }

    fn values_of<'b>(&self, ids: impl IntoIterator<Item = &'b NodeId>) -> Vec<Value> {
        ids.into_iter().map(|id| self.value(*id).clone()).collect()
    }

    fn record(&mut self, id: NodeId, tensor: Tensor) -> Result<()> {
        let blame = self.blame(id, &tensor)?;
        self.values[id.0 as usize] = vec![Value { tensor, blame }];
        Ok(())
    }

    /// `bound` is a loop's counter, then its carries, or a function's arguments.
    fn run_region(&mut self, region: RegionId, bound: &[Value]) -> Result<()> {
        for position in 0..self.regions[region.0 as usize].len() {
            let (id, graph) = (self.regions[region.0 as usize][position], self.graph);
            self.values[id.0 as usize] = match &graph[id].operation {
                Operation::Source(_) => continue,
                Operation::Counter => vec![bound[0].clone()],
                Operation::Carry(position) => vec![bound[1 + *position as usize].clone()],
                Operation::Result(owner, position) => {
                    vec![self.values[owner.0 as usize][*position as usize].clone()]
                }
                Operation::Loop(it) => self.run_loop(it)?,
                Operation::Argument(position) => vec![bound[*position as usize].clone()],
                Operation::Function(_) => continue,
                Operation::Call(function, arguments) => {
                    let Operation::Function(callee) = &graph[*function].operation else { continue };
                    self.run_region(callee.body, &self.values_of(arguments))?;
                    self.values_of(&callee.results)
                }
                Operation::Cond(it) => {
                    let (region, results) = &it.branches[usize::from(!self.is_true(it.test))];
                    self.run_region(*region, &[])?;
                    let mut values = self.values_of(results);
                    let test = &self.value(it.test).blame;
                    values.iter_mut().for_each(|value| value.blame.chosen_by(test, value.tensor.size()));
                    values
                }
                operation => {
                    let tensor =
                        compute(self.op_set, graph, operation, graph[id].dtype, graph.shape(id), |x| {
                            &self.value(x).tensor
                        })?;
                    self.record(id, tensor)?;
                    operation.for_each_operand(|x| {
                        if self.last_users[x.0 as usize] == Some(id) {
                            self.values[x.0 as usize].clear();
                        }
                    });
                    continue;
                }
            };
        }
        Ok(())
    }

    fn is_true(&self, id: NodeId) -> bool {
        self.value(id).tensor.bytes()[0] != 0
    }

    fn run_loop(&mut self, it: &Loop) -> Result<Vec<Value>> {
        let (count, mut carries) =
            (it.count as usize, self.values_of(it.carries.iter().map(|(first, _)| first)));
        let room = |row: &NodeId| {
            (
                vec![0; count * self.graph.size(*row) * self.graph[*row].dtype.bytes() as usize],
                Blame::default(),
            )
        };
        let mut stacks: Vec<(Vec<u8>, Blame)> = it.stacks.iter().map(room).collect();
        for counter in (0..count).map(|step| if it.reverse { count - 1 - step } else { step }) {
            carries.insert(0, Value { tensor: (counter as i32).into(), blame: Blame::default() });
            self.run_region(it.body, &carries)?;
            carries = self.values_of(it.carries.iter().map(|(_, next)| next));
            for ((bytes, blame), row) in stacks.iter_mut().zip(it.stacks.iter().map(|row| self.value(*row))) {
                let width = row.tensor.bytes().len();
                bytes[counter * width..][..width].copy_from_slice(row.tensor.bytes());
                blame.place(&row.blame, counter, count);
            }
            if it.until.is_some_and(|until| self.is_true(until)) {
                break;
            }
        }
        for ((bytes, blame), row) in stacks.into_iter().zip(&it.stacks) {
            let shape = [&[count], self.graph.shape(*row)].concat();
            carries.push(Value { tensor: Tensor::from_bytes(self.graph[*row].dtype, &shape, bytes)?, blame });
        }
        Ok(carries)
    }
}
