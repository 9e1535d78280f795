//! Traces each NaN and infinity back to the op that made it.

use std::fmt;

use roneo_ir::Tensor;
use roneo_ir::graph::{Graph, Location, NodeId, Operation, product_terms};
use roneo_types::{DType, Literal, Scalar};

use super::{Interpreter, compute};
use crate::{OpSet, Result};

/// How many spoilt elements get an explanation of their own.
const EXPLANATIONS: usize = 1 << 18;

/// Where a NaN or an infinity that reaches an output comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// The output or the state that it reaches.
    pub output: String,
    /// The op that made it, or the input, parameter, state or constant that brought it.
    pub op: String,
    /// The op's operands, for the element that went wrong.
    pub operands: Vec<Tensor>,
    /// What the op gave.
    pub result: Scalar,
    /// The line of the user's code that has the op.
    pub location: Option<Location>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operands: Vec<String> = self.operands.iter().map(Tensor::to_string).collect();
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        match operands[..] {
            [] => write!(f, "{} holds", self.op)?,
            _ => write!(f, "{}({}) gives", self.op, operands.join(", "))?,
        }
        write!(f, " {}, which reaches `{}`", self.result, self.output)
    }
}

/// For each element, one more than the position of its explanation, or zero if it is finite. Empty if all are.
#[derive(Clone, Default)]
pub(super) struct Blame(Vec<u32>);

impl Blame {
    fn at(&self, element: usize) -> u32 {
        self.0.get(element).copied().unwrap_or(0)
    }

    /// Copies in the blame of one of `rows` rows.
    pub fn place(&mut self, row: &Blame, index: usize, rows: usize) {
        if !row.0.is_empty() {
            self.0.resize(rows * row.0.len(), 0);
            self.0[index * row.0.len()..][..row.0.len()].copy_from_slice(&row.0);
        }
    }
}

fn is_finite(value: Scalar) -> bool {
    match value.to_literal() {
        Literal::Float(x) => x.is_finite(),
        Literal::Complex(z) => z.is_finite(),
        _ => true,
    }
}

/// The first op that makes a NaN or an infinity which reaches an output or a state, in a step on these values.
/// `given` is as for [`Graph::interpret`].
pub fn explain(graph: &Graph, op_set: &OpSet, given: &[(&str, Tensor)]) -> Result<Option<Explanation>> {
    let interpreter = Interpreter::run(graph, op_set, given, Some(Vec::new()))?;
    let nexts = graph.nexts().map(|(state, next)| (&state.name, next));
    let earliest =
        |(name, id)| Some((*interpreter.value(id).blame.0.iter().filter(|blame| **blame > 0).min()?, name));
    let outputs = graph.outputs.iter().map(|(name, id)| (name, *id));
    let first = outputs
        .filter_map(earliest)
        .min_by_key(|found| found.0)
        .or_else(|| nexts.filter_map(earliest).min_by_key(|found| found.0));
    let found = first.zip(interpreter.explanations.as_ref());
    Ok(found
        .map(|((blame, name), all)| Explanation { output: name.clone(), ..all[blame as usize - 1].clone() }))
}

impl Interpreter<'_> {
    /// The blame for a value that has just been computed.
    pub(super) fn blame(&mut self, id: NodeId, value: &Tensor) -> Result<Blame> {
        if self.explanations.is_none() || value.elements().all(is_finite) {
            return Ok(Blame::default());
        }
        let operation = &self.graph[id].operation;
        if let Operation::View(..)
        | Operation::Pack(_)
        | Operation::Concatenate(..)
        | Operation::Take { .. }
        | Operation::Put { .. } = operation
        {
            return self.moved_blame(id);
        }
        let (mut blame, mut own) = (vec![0; value.size()], None);
        for (at, result) in value.elements().enumerate().filter(|(_, element)| !is_finite(*element)) {
            let sources = self.sources_of(id, at);
            // A constant such as NaN is shared by every line that has it, so the op that uses it is blamed.
            let is_computed =
                |source: &&(NodeId, _)| !matches!(self.graph[source.0].operation, Operation::Scalar(_));
            let blames = sources
                .iter()
                .filter(is_computed)
                .flat_map(|(operand, elements)| elements.iter().map(|at| self.value(*operand).blame.at(*at)));
            let inherited = blames.filter(|blame| *blame > 0).min();
            // Past so many, one explanation serves every element that an op spoils in one go.
            let is_crowded = self.explanations.as_ref().is_some_and(|all| all.len() > EXPLANATIONS);
            blame[at] = inherited
                .or(own.filter(|_| is_crowded))
                .unwrap_or_else(|| *own.insert(self.accuse(id, &sources, result)));
        }
        Ok(Blame(blame))
    }

    /// Moves the operands' blame as the operation moves their elements.
    fn moved_blame(&self, id: NodeId) -> Result<Blame> {
        let (operation, mut operands) = (&self.graph[id].operation, rustc_hash::FxHashMap::default());
        operation
            .for_each_operand(|operand| drop(operands.insert(operand, self.value(operand).tensor.clone())));
        for (operand, tensor) in operands.iter_mut().filter(|(_, tensor)| tensor.dtype().is_inexact()) {
            *tensor = Tensor::generate(DType::U32, tensor.shape(), |at| {
                Ok(self.value(*operand).blame.at(at).into())
            })?;
        }
        let moved =
            compute(self.op_set, self.graph, operation, DType::U32, self.graph.shape(id), |x| &operands[&x])?;
        Ok(Blame(moved.to_vec().unwrap_or_default()))
    }

    /// The elements of each operand that one element is computed from.
    fn sources_of(&self, id: NodeId, at: usize) -> Vec<(NodeId, Vec<usize>)> {
        let (graph, element) =
            (self.graph, |x: NodeId| (x, vec![if self.graph.shape(x).is_empty() { 0 } else { at }]));
        match graph[id].operation {
            Operation::Apply(overload, [test, yes, no]) if overload.op == self.op_set.known.select => {
                vec![element(if self.value(test).tensor.bytes()[element(test).1[0]] != 0 { yes } else { no })]
            }
            Operation::Apply(overload, operands) => {
                operands[..self.op_set.facts(overload).arity].iter().map(|x| element(*x)).collect()
            }
            Operation::Reduce { operand, .. } => {
                let terms = graph.size(operand) / graph.size(id);
                vec![(operand, (at * terms..(at + 1) * terms).collect())]
            }
            Operation::MatMul(a, b) => {
                let (row, column) = product_terms(graph.shape(a), graph.shape(id), at).unzip();
                vec![(a, row), (b, column)]
            }
            _ => Vec::new(),
        }
    }

    /// Records that a node made a NaN or an infinity out of finite operands, and gives the blame.
    fn accuse(&mut self, id: NodeId, sources: &[(NodeId, Vec<usize>)], result: Scalar) -> u32 {
        let graph = self.graph;
        let op = match &graph[id].operation {
            Operation::Source(position) => format!("`{}`", graph.sources[*position as usize].name),
            _ => graph.label(id),
        };
        let gather = |(operand, elements): &(NodeId, Vec<usize>)| {
            let (all, shape) = (&self.value(*operand).tensor, [elements.len()]);
            Tensor::generate(all.dtype(), &shape[..usize::from(elements.len() > 1)], |at| {
                Ok(all.element(elements[at]))
            })
            .ok()
        };
        let (operands, location) = (sources.iter().filter_map(gather).collect(), graph.location(id).cloned());
        let all = self.explanations.get_or_insert_default();
        all.push(Explanation { output: String::new(), op, operands, result, location });
        all.len() as u32
    }
}
