//! Makes graphs, with NumPy's meaning and types that are known only at run time.
//!
//! This is the layer for language bindings; Rust programs read better through [`trace`](crate::trace()).
//! A [`Builder`] simplifies each value as it is made, and [`Builder::finish`] extracts what some outputs need,
//! as often as it is called.
//!
//! Every method that returns a `Result` fails if types, shapes or axes do not suit it, if a value has left the
//! loop or cond that made it, or past one of the [`limits`]. A failure leaves the builder usable.
//! A [`NodeId`] means nothing to another builder, which may panic on it.

mod assemble;
mod control;
mod create;
mod elementwise;
mod fast_math;
mod finish;
mod formula;
mod geometry;
mod index;
mod linalg;
mod products;
mod quaternion;
mod reduce;
mod replay;
mod routines;
mod shape;
mod signal;
mod simplify;
mod sources;
mod table;
mod update;
mod view;
mod weak;

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use roneo_types::{DType, OpTable, Overload, Scalar};
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use control::{LoopEnd, LoopResults, OpenCond, OpenLoop, Step};
pub use finish::Sources;
pub use formula::{Arg, Formula, call, select};
pub use index::Index;
pub use linalg::Triangle;
pub use products::Norm;
pub use reduce::{Axes, Reduction};
pub(crate) use replay::{Interior, Substitution};
pub use signal::Overlap;
pub(crate) use view::{contiguous, positions};

use crate::graph::{Graph, Location, LocationId, Node, NodeId, Operation, RegionId, Shape, ShapeId, limits};
use crate::host::Host;
use crate::{Error, Result, Tensor};

pub(crate) const SCALAR: ShapeId = ShapeId(0);
const STEP: RegionId = RegionId(0);
const NO_NODE: NodeId = NodeId(u32::MAX);

/// A graph under construction.
pub struct Builder {
    pub(crate) host: Arc<Host>,
    pub(crate) graph: Graph,
    /// For each node, the first node whose newest operand it is. Most nodes are found here, with no hashing.
    first_users: Vec<NodeId>,
    /// While finishing: how many scalars each large composition computes.
    large_uses: FxHashMap<Overload, u32>,
    /// The other shared nodes, each with its hash.
    table: HashTable<(u32, NodeId)>,
    shape_ids: FxHashMap<Shape, ShapeId>,
    constant_ids: FxHashMap<Arc<[u8]>, u32>,
    location_ids: FxHashMap<Location, LocationId>,
    /// The overload for an op and its operands' kinds.
    plans: FxHashMap<u64, Overload>,
    /// The regions that are being traced, outermost first; a region's depth is its position.
    open: Vec<RegionId>,
    /// The loop or cond that runs each finished region.
    owners: FxHashMap<RegionId, NodeId>,
    pub(crate) location: LocationId,
    pub(crate) rules: simplify::Rules,
    /// The nodes that derivatives made.
    pub(crate) derived: Vec<Range<NodeId>>,
    pub(crate) reversed: crate::derive::Reversed,
    names: sources::Names,
    weak: weak::WeakValues,
    /// Scratch for extraction, all [`NO_NODE`] between calls.
    renumbered: Vec<NodeId>,
}

impl Builder {
    /// An empty graph over the ops of this machine's archive.
    pub fn new() -> Result<Builder> {
        Ok(Builder::on(Host::native()?))
    }

    /// An empty graph over a host's ops.
    pub fn on(host: Arc<Host>) -> Builder {
        Builder {
            graph: Graph::new(host.ops.clone()),
            host,
            first_users: Vec::new(),
            large_uses: FxHashMap::default(),
            table: HashTable::new(),
            shape_ids: FxHashMap::default(),
            constant_ids: FxHashMap::default(),
            location_ids: FxHashMap::default(),
            plans: FxHashMap::default(),
            open: vec![STEP],
            owners: FxHashMap::default(),
            location: LocationId::default(),
            rules: simplify::Rules::default(),
            derived: Vec::new(),
            reversed: Default::default(),
            names: sources::Names::default(),
            weak: weak::WeakValues::default(),
            renumbered: Vec::new(),
        }
    }

    /// The ops that [`Builder::apply`] takes.
    pub fn ops(&self) -> &Arc<OpTable> {
        &self.host.ops
    }

    /// Everything made so far, dead values included.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The type of a value's elements.
    pub fn dtype(&self, x: NodeId) -> DType {
        self.graph[x].dtype
    }

    /// The length of each of a value's axes.
    pub fn shape(&self, x: NodeId) -> &[usize] {
        self.graph.shape(x)
    }

    /// How many axes a value has.
    pub fn rank(&self, x: NodeId) -> usize {
        self.shape(x).len()
    }

    /// How many elements a value has.
    pub fn size(&self, x: NodeId) -> usize {
        self.graph.size(x)
    }

    /// A copy of the shape, which does not borrow the builder.
    pub(crate) fn dims(&self, x: NodeId) -> Shape {
        Shape::from_slice(self.shape(x))
    }

    /// The id of a line of the user's code. This hashes the path, so keep the id where speed matters.
    pub fn location_id(&mut self, location: Location) -> LocationId {
        *self.location_ids.entry(location).or_insert_with_key(|location| {
            Arc::make_mut(&mut self.graph.locations).push(location.clone());
            LocationId(self.graph.locations.len() as u32)
        })
    }

    /// A new id for a line, for callers that keep their own table of them.
    pub fn add_location(&mut self, location: Location) -> LocationId {
        let locations = Arc::make_mut(&mut self.graph.locations);
        locations.push(location);
        LocationId(locations.len() as u32)
    }

    /// Attributes the values that are made from now on to a line.
    pub fn set_location(&mut self, location: LocationId) {
        self.location = location;
    }

    /// A constant scalar.
    pub fn scalar(&mut self, value: Scalar) -> Result<NodeId> {
        self.share(Operation::Scalar(value), value.dtype(), SCALAR)
    }

    /// A constant of any shape.
    pub fn constant(&mut self, value: &Tensor) -> Result<NodeId> {
        let shape = self.shape_id(value.shape(), value.dtype())?;
        let width = value.dtype().bytes() as usize;
        if value.size() > 0 && value.bytes()[width..] == value.bytes()[..value.bytes().len() - width] {
            let element = self.scalar(value.element(0))?;
            return self.broadcast_to(element, value.shape());
        }
        let position = *self.constant_ids.entry(value.bytes().clone()).or_insert_with(|| {
            self.graph.constants.push(value.bytes().clone());
            self.graph.constants.len() as u32 - 1
        });
        self.share(Operation::Constant(position), value.dtype(), shape)
    }

    /// The value of a constant scalar.
    pub fn as_scalar(&self, x: NodeId) -> Option<Scalar> {
        if let Operation::Scalar(value) = self.graph[x].operation { Some(value) } else { None }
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

    pub(crate) fn check_visible(&self, x: NodeId) -> Result<()> {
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
    fn push(&mut self, node: Node) -> Result<NodeId> {
        if self.graph.nodes.len() >= limits::NODES {
            return Err(Error::Limit { what: "values", limit: limits::NODES });
        }
        self.graph.nodes.push(node);
        self.graph.origins.push(self.location);
        self.first_users.push(NO_NODE);
        Ok(NodeId(self.graph.nodes.len() as u32 - 1))
    }

    /// The visible node that computes this, made if there is none.
    #[inline(always)]
    fn share(&mut self, operation: Operation, dtype: DType, shape: ShapeId) -> Result<NodeId> {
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

/// Refuses a shape past the limits, before anything is computed from it.
pub(crate) fn check_shape(shape: &[usize], dtype: DType) -> Result<()> {
    let bytes =
        shape.iter().fold(dtype.bytes() as usize, |total, length| total.saturating_mul(*length.max(&1)));
    if shape.len() > limits::RANK {
        Err(Error::Limit { what: "axes", limit: limits::RANK })
    } else if bytes > limits::ARRAY_BYTES {
        Err(Error::Limit { what: "bytes in one array", limit: limits::ARRAY_BYTES })
    } else {
        Ok(())
    }
}

/// Returns an [`Error::Shape`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Shape(format!($($message)+)));
        }
    };
}
pub(crate) use require;
