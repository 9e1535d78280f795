//! Adds nodes to the graph: each once, and in the outermost region that can hold it.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::hash_table::Entry;
use roneo_ir::Tensor;
use roneo_ir::graph::{Node, NodeId, Operation, RegionId, ShapeId, limits};
use roneo_types::{DType, Overload, Scalar};
use rustc_hash::FxBuildHasher;

use crate::{Builder, Error, NO_NODE, Result, SCALAR, STEP, check_shape};

impl Builder {
    /// A constant scalar.
    pub fn scalar(&mut self, value: Scalar) -> Result<NodeId> {
        self.share(Operation::Scalar(value), value.dtype(), SCALAR)
    }

    /// A constant of any shape.
    pub fn constant(&mut self, value: &Tensor) -> Result<NodeId> {
        let shape = self.shape_id(value.shape(), value.dtype())?;
        if let Some(element) = value.uniform() {
            let element = self.scalar(element)?;
            return self.broadcast_to(element, value.shape());
        }
        let position = self.intern(value.bytes());
        self.share(Operation::Constant(position), value.dtype(), shape)
    }

    /// The position of these bytes among the constants.
    fn intern(&mut self, bytes: &Arc<[u8]>) -> u32 {
        let constants = &mut self.graph.constants;
        // The first is not hashed, so a builder that is made for one look at a large table does not read it all.
        if constants.is_empty() {
            constants.push(bytes.clone());
        }
        if Arc::ptr_eq(&constants[0], bytes) || constants[0] == *bytes {
            return 0;
        }
        *self.constant_ids.entry(bytes.clone()).or_insert_with(|| {
            constants.push(bytes.clone());
            constants.len() as u32 - 1
        })
    }

    pub(crate) fn shape_id(&mut self, shape: &[usize], dtype: DType) -> Result<ShapeId> {
        if shape.is_empty() {
            return Ok(SCALAR);
        }
        check_shape(shape, dtype)?;
        Ok(*self.shape_ids.entry(shape.into()).or_insert_with(|| {
            self.graph.shapes.push(shape.into());
            ShapeId(self.graph.shapes.len() as u32 - 1)
        }))
    }

    pub(crate) fn depth_of(&self, region: RegionId) -> usize {
        self.graph.regions[region.0 as usize].depth as usize
    }

    /// Whether the value's region is still being traced.
    pub(crate) fn is_visible(&self, x: NodeId) -> bool {
        let region = self.graph[x].region;
        region == STEP || self.open.get(self.depth_of(region)) == Some(&region)
    }

    /// Refuses a value that has left the loop or cond that made it.
    pub fn check_visible(&self, x: NodeId) -> Result<()> {
        let message =
            "a value made inside a loop or cond was used outside it; return it from the body instead";
        if self.is_visible(x) { Ok(()) } else { Err(Error::Misuse(message.into())) }
    }

    /// The outermost region that can hold an operation. Work never leaves a cond's branch.
    fn region_for(&self, operation: &Operation) -> Result<RegionId> {
        let (mut depth, mut visible) = (None, Ok(()));
        operation.for_each_operand(|operand| {
            depth = depth.max(Some(self.depth_of(self.graph[operand].region)));
            if !self.is_visible(operand) {
                visible = self.check_visible(operand);
            }
        });
        visible?;
        if depth.is_some() && !matches!(operation, Operation::View(..) | Operation::Result(..)) {
            let conditional = |region: &RegionId| self.graph.regions[region.0 as usize].conditional;
            depth = depth.max(self.open.iter().rposition(conditional));
        }
        Ok(self.open[depth.unwrap_or(0)])
    }

    /// Appends a node that is like no other.
    #[inline(always)]
    pub(crate) fn push(&mut self, node: Node) -> Result<NodeId> {
        if self.graph.nodes.len() >= self.most_nodes {
            return Err(limits::too_many_nodes());
        }
        self.graph.nodes.push(node);
        self.graph.origins.push(self.location);
        self.first_users.push(NO_NODE);
        Ok(NodeId(self.graph.nodes.len() as u32 - 1))
    }

    /// The visible node that computes this, made if there is none.
    #[inline(always)]
    pub(crate) fn share(&mut self, operation: Operation, dtype: DType, shape: ShapeId) -> Result<NodeId> {
        let region = if self.graph.regions.len() == 1 { STEP } else { self.region_for(&operation)? };
        let mut newest = None;
        match operation {
            Operation::Apply(_, [a, b, c]) => newest = Some(a.max(b).max(c)),
            _ => operation.for_each_operand(|operand| newest = newest.max(Some(operand))),
        }
        let node = Node { operation, dtype, shape, region };
        match newest.map(|newest| newest.0 as usize) {
            Some(newest) if self.first_users[newest] == NO_NODE => {
                self.first_users[newest] = self.push(node)?;
                Ok(self.first_users[newest])
            }
            newest => self.look_up(node, newest),
        }
    }

    /// Shares a node whose newest operand, if it has one, already has a user.
    fn look_up(&mut self, node: Node, newest: Option<usize>) -> Result<NodeId> {
        let shape = node.shape;
        let same = |other: &Node| {
            (other.dtype, other.shape, &other.operation) == (node.dtype, shape, &node.operation)
        };
        if let Some(newest) = newest
            && same(&self.graph[self.first_users[newest]])
        {
            if !self.is_visible(self.first_users[newest]) {
                self.first_users[newest] = self.push(node)?;
            }
            return Ok(self.first_users[newest]);
        }
        let short = match node.operation {
            Operation::Apply(Overload { op, .. }, [a, b, c]) => FxBuildHasher.hash_one((op, a, b, c)),
            Operation::Scalar(value) => FxBuildHasher.hash_one(value.bytes()),
            _ => FxBuildHasher.hash_one((&node.operation, shape)),
        } as u32;
        let widen = |short: u32| u64::from(short) << 32 | u64::from(short);
        let fresh = NodeId(self.graph.nodes.len() as u32);
        let is_match = |entry: &(u32, NodeId)| {
            entry.0 == short && self.graph.nodes.get(entry.1.0 as usize).is_some_and(same)
        };
        match self.table.entry(widen(short), is_match, |entry| widen(entry.0)) {
            Entry::Vacant(entry) => drop(entry.insert((short, fresh))),
            Entry::Occupied(mut entry) => {
                let found = entry.get().1;
                if self.open.contains(&self.graph[found].region) {
                    return Ok(found);
                }
                entry.get_mut().1 = fresh;
            }
        }
        self.push(node)
    }

    /// The node for an operation on arrays: empty, folded or shared.
    pub(crate) fn make(&mut self, operation: Operation, dtype: DType, shape: &[usize]) -> Result<NodeId> {
        let shape_id = self.shape_id(shape, dtype)?;
        if shape.contains(&0) {
            return self.constant(&Tensor::from_bytes(dtype, shape, [])?);
        }
        match self.fold(&operation, dtype, shape)? {
            Some(value) => self.constant(&value),
            None => self.share(operation, dtype, shape_id),
        }
    }
}
