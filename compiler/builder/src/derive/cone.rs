//! The nodes that lie between some values and others that they depend on.

use roneo_ir::graph::{NodeId, Operation, Routine};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Builder;

/// The paths along which a change in the starts reaches the ends.
pub(super) struct Cone {
    /// The nodes on them whose operands change, in order, but for those inside loops and conds.
    pub steps: Vec<NodeId>,
    starts: FxHashSet<NodeId>,
    active: FxHashSet<NodeId>,
    /// Values that were saved by an earlier pass, each with the node that would compute it again.
    definitions: FxHashMap<NodeId, NodeId>,
    /// Whether a change in an integer enters integer arithmetic, a loop, a cond or a call, which would lose it.
    pub computes_with_integers: bool,
}

impl Cone {
    /// No path leads into one of the `barriers` from its operands.
    pub fn new(builder: &Builder, ends: &[NodeId], starts: &[NodeId], barriers: &[NodeId]) -> Cone {
        Cone::with_saved(builder, ends, starts, barriers, FxHashMap::default())
    }

    pub fn with_saved(
        builder: &Builder,
        ends: &[NodeId],
        starts: &[NodeId],
        barriers: &[NodeId],
        definitions: FxHashMap<NodeId, NodeId>,
    ) -> Cone {
        let (earliest, starts) =
            (starts.iter().min().copied(), starts.iter().copied().collect::<FxHashSet<_>>());
        let mut cone = Cone {
            steps: Vec::new(),
            active: starts.clone(),
            starts,
            definitions,
            computes_with_integers: false,
        };
        let (mut reached, mut pending, mut seen) =
            (Vec::new(), ends.to_vec(), FxHashSet::from_iter(barriers.iter().copied()));
        while let Some(id) = pending.pop() {
            if earliest.is_some_and(|earliest| id > earliest) && seen.insert(id) {
                reached.push(id);
                cone.operation(builder, id).for_each_operand(|operand| pending.push(operand));
            }
        }
        reached.sort_unstable();
        for id in reached {
            let (operation, mut changes, mut of_integer) = (cone.operation(builder, id), false, false);
            operation.for_each_operand(|operand| {
                let is_active = cone.is_active(operand);
                changes |= is_active;
                of_integer |= is_active && builder.dtype(operand).is_integer();
            });
            cone.computes_with_integers |= of_integer
                && match operation {
                    Operation::Apply(..) | Operation::Reduce { .. } | Operation::MatMul(..) => {
                        builder.dtype(id).is_integer()
                    }
                    other => !other.is_value(),
                };
            let passes = match operation {
                Operation::Routine(Routine::StopGradient, _) => false,
                Operation::Apply(overload, _) if builder.is_complex_sign(*overload) => true,
                Operation::Apply(overload, _) => {
                    builder.dtype(id).is_inexact() && !builder.ops()[overload.op].derivative.is_empty()
                }
                Operation::Reduce { .. } | Operation::MatMul(..) | Operation::Result(..) => {
                    builder.dtype(id).is_inexact()
                }
                Operation::Take { array, .. } => cone.is_active(*array),
                _ => true,
            };
            if changes && passes {
                cone.active.insert(id);
                cone.steps.extend(builder.is_visible(id).then_some(id));
            }
        }
        cone
    }

    /// How a node is computed.
    pub fn operation<'a>(&self, builder: &'a Builder, id: NodeId) -> &'a Operation {
        &builder.graph[self.definitions.get(&id).copied().unwrap_or(id)].operation
    }

    /// Whether a change reaches a node.
    pub fn is_active(&self, id: NodeId) -> bool {
        self.active.contains(&id)
    }

    pub fn is_start(&self, id: NodeId) -> bool {
        self.starts.contains(&id)
    }
}
