//! Derivatives through calls. A function's derivative is another function, made once for all its calls.

use std::collections::BTreeMap;

use roneo_ir::graph::NodeId;
use rustc_hash::FxHashMap;

use super::Copies;
use super::change::Change;
use super::cone::Cone;
use super::forward::Tangents;
use super::reverse_control::Carried;
use super::totals::Totals;
use crate::{Arg, Builder, Result, Substitution};

/// Which derivative of which function.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Request {
    function: NodeId,
    /// What it is given: for a change in each argument, or for the weight of each result.
    given: Vec<Carried>,
    /// In reverse mode, the arguments whose weights are wanted.
    wanted: Option<Vec<usize>>,
    follows: usize,
}

/// The derivatives that have been made, each with what its results are.
#[derive(Default)]
pub(super) struct Derivatives(FxHashMap<Request, (NodeId, Vec<Carried>)>);

impl Builder {
    /// The changes in a call's results.
    pub(super) fn call_forward(
        &mut self,
        function: NodeId,
        arguments: &[NodeId],
        tangents: &Tangents,
    ) -> Result<Vec<Option<Change>>> {
        let changes = arguments.iter().map(|argument| tangents.get(*argument)).collect();
        self.call_derivative(function, arguments, changes, None)
    }

    /// The weights of a call's arguments.
    pub(super) fn call_back(
        &mut self,
        function: NodeId,
        arguments: &[NodeId],
        cone: &Cone,
        weights: &BTreeMap<usize, Change>,
    ) -> Result<Vec<(NodeId, Change)>> {
        let weights =
            (0..self.function_at(function).results.len()).map(|at| weights.get(&at).copied()).collect();
        let wanted: Vec<usize> = (0..arguments.len()).filter(|at| cone.is_active(arguments[*at])).collect();
        let shares = self.call_derivative(function, arguments, weights, Some(wanted.clone()))?;
        Ok(wanted.into_iter().zip(shares).filter_map(|(at, share)| Some((arguments[at], share?))).collect())
    }

    fn call_derivative(
        &mut self,
        function: NodeId,
        arguments: &[NodeId],
        changes: Vec<Option<Change>>,
        wanted: Option<Vec<usize>>,
    ) -> Result<Vec<Option<Change>>> {
        let mut all = arguments.to_vec();
        for change in changes.iter().flatten() {
            all.push(self.settle(*change)?.value);
        }
        let given = changes.into_iter().map(Carried::of).collect();
        let request = Request { function, given, wanted, follows: self.derived.kinks.followed_operand() };
        if !self.derived.of_functions.0.contains_key(&request) {
            let derivative = self.differentiate(&request, &all)?;
            self.derived.of_functions.0.insert(request.clone(), derivative);
        }
        let (derivative, kinds) = self.derived.of_functions.0[&request].clone();
        let values = self.call_node(derivative, &all)?;
        Ok(kinds.into_iter().zip(values).map(|(kind, value)| kind.change(value)).collect())
    }

    /// The function that takes the original's arguments, then the given changes, and computes the original again.
    fn differentiate(&mut self, request: &Request, models: &[NodeId]) -> Result<(NodeId, Vec<Carried>)> {
        let (original, interior) =
            (self.function_at(request.function).clone(), self.interior(request.function));
        let (name, mut found) = (
            format!("{}.{}", original.name, if request.wanted.is_some() { "vjp" } else { "jvp" }),
            Vec::new(),
        );
        let derivative = self.define(&name, models, |builder, all| {
            let ((arguments, changes), mut copies) =
                (all.split_at(original.arguments.len()), Copies::default());
            builder.replay(&interior, original.body, arguments, &mut copies)?;
            let ends: Vec<NodeId> =
                original.results.iter().map(|result| Substitution::get(&copies, *result)).collect();
            let receivers = if request.wanted.is_some() { &ends[..] } else { arguments };
            let changing =
                receivers.iter().zip(&request.given).filter(|(_, kind)| **kind != Carried::Nothing);
            let mut seeds =
                changing.zip(changes).filter_map(|((to, kind), value)| Some((*to, kind.change(*value)?)));
            let (kinds, values) = match &request.wanted {
                None => builder.body_forward(&ends, seeds)?,
                Some(wanted) => {
                    let (starts, mut totals) =
                        (Vec::from_iter(wanted.iter().map(|at| arguments[*at])), Totals::default());
                    seeds.try_for_each(|(end, weight)| totals.add(builder, end, weight))?;
                    builder.sweep_back(&Cone::new(builder, &ends, &starts, &starts), &mut totals)?;
                    builder.take_all(&mut totals, &starts)?
                }
            };
            found = kinds;
            values.into_iter().map(|value: Arg| builder.node(value)).collect()
        })?;
        Ok((derivative, found))
    }
}
