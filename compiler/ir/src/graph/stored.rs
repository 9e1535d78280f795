//! A graph as bytes.

use std::sync::Arc;

use roneo_types::{OpTable, Overload};

use super::{Graph, Operation};
use crate::{Result, stored};

const MAGIC: &[u8; 8] = b"RONEOGRF";

impl Operation {
    /// The op that it applies, or reduces with.
    pub fn overload(&self) -> Option<Overload> {
        match self {
            Operation::Apply(overload, _) | Operation::Reduce { with: overload, .. } => Some(*overload),
            _ => None,
        }
    }
}

impl Graph {
    /// The whole graph, with the lines of the user's code.
    pub fn to_bytes(&self) -> Vec<u8> {
        let used = self.nodes.iter().filter_map(|node| node.operation.overload()).collect();
        stored::write(MAGIC, &self.ops, used, self)
    }

    /// Reads and [verifies](Graph::verify) what [`Graph::to_bytes`] gave, perhaps with other ops than these.
    pub fn from_bytes(bytes: &[u8], ops: Arc<OpTable>) -> Result<Graph> {
        let (mut graph, translation) = stored::read::<Graph>(MAGIC, &ops, bytes)?;
        for node in &mut graph.nodes {
            if let Operation::Apply(overload, _) | Operation::Reduce { with: overload, .. } =
                &mut node.operation
            {
                translation.apply(overload)?;
            }
        }
        graph.ops = ops;
        graph.verify().map(|()| graph)
    }
}
