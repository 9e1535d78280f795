//! Shared functions: traced once, kept once in the graph, and differentiated once, however often they are called.

use roneo_ir::ShapeText;
use roneo_ir::graph::{self, Node, NodeId, Operation, RegionId, limits};
use rustc_hash::FxHashMap;

use crate::{Builder, Error, Result, STEP, Substitution, require};

/// A function whose body is being traced.
#[derive(Debug)]
pub struct OpenFunction {
    /// What the body takes.
    pub arguments: Vec<NodeId>,
    name: String,
    body: RegionId,
}

/// A function that has been traced.
#[derive(Clone, Debug)]
pub struct Function {
    node: NodeId,
    /// The values from outside that its body uses. Each call passes them after its own arguments.
    captured: Vec<NodeId>,
    /// Whether its last result is the number of a failure.
    can_fail: bool,
}

impl Builder {
    /// Starts a function whose arguments have the types and shapes of these values.
    pub fn begin_function(&mut self, name: &str, models: &[NodeId]) -> Result<OpenFunction> {
        require!(models.iter().all(|model| self.size(*model) > 0), "`{name}` cannot take an empty array");
        let body = self.enter(true)?;
        self.nested.note_function(body);
        let argument = |(position, model): (u32, &NodeId)| {
            let Node { dtype, shape, .. } = self.graph[*model];
            self.push(Node { operation: Operation::Argument(position), dtype, shape, region: body })
        };
        let arguments = (0..).zip(models).map(argument).collect::<Result<_>>()?;
        Ok(OpenFunction { arguments, name: name.into(), body })
    }

    /// Ends a function's body. It may have used values from outside, and can be called wherever those can be used.
    pub fn end_function(&mut self, open: OpenFunction, results: &[NodeId]) -> Result<Function> {
        let status = self.failures.status_of(open.body);
        let results = [results, status.as_slice()].concat();
        let (arguments, name) = (open.arguments.clone(), open.name.clone());
        let draft = self.close_function(open, |_| Ok(results.clone()))?;
        let interior = self.interior(draft);
        let is_captured = |x: &NodeId| self.stored_size(*x).is_none() && self.graph[*x].operation.is_value();
        let captured: Vec<NodeId> = interior.free.iter().copied().filter(is_captured).collect();
        let body = self.function_at(draft).body;
        let node = self.define(&name, &[&arguments[..], &captured].concat(), |builder, all| {
            let mut copies: FxHashMap<_, _> =
                captured.iter().copied().zip(all[arguments.len()..].iter().copied()).collect();
            builder.replay(&interior, body, all, &mut copies)?;
            Ok(results.iter().map(|result| Substitution::get(&copies, *result)).collect())
        })?;
        Ok(Function { node, captured, can_fail: status.is_some() })
    }

    fn close_function(
        &mut self,
        OpenFunction { arguments, name, body }: OpenFunction,
        trace: impl FnOnce(&mut Builder) -> Result<Vec<NodeId>>,
    ) -> Result<NodeId> {
        let results = self.leave(body, |builder| {
            let results = trace(builder)?;
            require!(results.iter().all(|x| builder.size(*x) > 0), "`{name}` cannot give an empty array");
            results.iter().try_for_each(|result| builder.check_visible(*result)).map(|()| results)
        })?;
        self.own(Operation::Function(Box::new(graph::Function { name, body, arguments, results })), &[])
    }

    /// Adds a function to the step itself, whatever is being traced. Its body uses no value from outside but constants.
    pub(crate) fn define(
        &mut self,
        name: &str,
        models: &[NodeId],
        body: impl FnOnce(&mut Builder, &[NodeId]) -> Result<Vec<NodeId>>,
    ) -> Result<NodeId> {
        let around = std::mem::replace(&mut self.open, vec![STEP]);
        let function = self.begin_function(name, models).and_then(|open| {
            let arguments = open.arguments.clone();
            self.close_function(open, |builder| body(builder, &arguments))
        });
        self.open = around;
        let function = function?;
        let depth =
            self.interior(function).free.iter().filter_map(|x| self.call_depths.get(x)).max().unwrap_or(&0)
                + 1;
        if depth > limits::CALL_DEPTH {
            let advice = "write some of the functions in line";
            return Err(Error::Limit { what: "calls inside one another", limit: limits::CALL_DEPTH, advice });
        }
        self.call_depths.insert(function, depth);
        Ok(function)
    }

    pub(crate) fn function_at(&self, node: NodeId) -> &graph::Function {
        let Operation::Function(function) = &self.graph[node].operation else {
            unreachable!("it was defined")
        };
        function
    }

    /// Calls a function, on arguments of the types and shapes that it was traced with.
    pub fn invoke(&mut self, function: &Function, arguments: &[NodeId]) -> Result<Vec<NodeId>> {
        let callee = self.function_at(function.node);
        let (name, expected) =
            (&callee.name, &callee.arguments[..callee.arguments.len() - function.captured.len()]);
        require!(
            arguments.len() == expected.len(),
            "`{name}` takes {} values, not {}",
            expected.len(),
            arguments.len()
        );
        for (&given, &wanted) in arguments.iter().zip(expected) {
            let [given, wanted] = [given, wanted].map(|x| (self.dtype(x), self.shape(x)));
            require!(
                given == wanted,
                "`{name}` takes {} of shape {}, not {} of shape {}",
                wanted.0,
                ShapeText(wanted.1),
                given.0,
                ShapeText(given.1)
            );
        }
        let mut results = self.call_node(function.node, &[arguments, &function.captured].concat())?;
        if let Some(status) = results.pop_if(|_| function.can_fail) {
            self.fail_with(status)?;
        }
        Ok(results)
    }

    pub(crate) fn call_node(&mut self, function: NodeId, arguments: &[NodeId]) -> Result<Vec<NodeId>> {
        arguments.iter().try_for_each(|argument| self.check_visible(*argument))?;
        let call = self.own(Operation::Call(function, arguments.into()), &[])?;
        let models = self.function_at(function).results.clone();
        models
            .into_iter()
            .enumerate()
            .map(|(position, model)| self.result(call, position, model, None))
            .collect()
    }
}
