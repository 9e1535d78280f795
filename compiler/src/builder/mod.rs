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
mod determinant;
mod elementwise;
mod fast_math;
mod finish;
mod formula;
mod geometry;
mod index;
mod linalg;
mod norm;
mod precision;
mod products;
mod quaternion;
mod reduce;
mod replay;
mod routines;
mod shape;
mod share;
mod signal;
mod simplify;
mod sources;
mod table;
mod update;
mod view;
mod weak;

use std::sync::Arc;

use hashbrown::HashTable;
use roneo_types::{DType, OpTable, Overload, Scalar};
use rustc_hash::FxHashMap;

pub use control::{LoopEnd, LoopResults, OpenCond, OpenLoop, Step};
pub use finish::Sources;
pub use formula::{Arg, Formula, call, select};
pub use index::Index;
pub use linalg::Triangle;

pub use norm::Norm;
pub use precision::Precision;
pub use reduce::{Axes, Reduction};
pub(crate) use replay::{Interior, Substitution};
pub use signal::Overlap;
pub(crate) use update::is_sparse;
pub(crate) use view::{contiguous, positions};

use crate::Result;
use crate::derive::Derived;
use crate::graph::limits::{self, check_shape};
use crate::graph::{Graph, Location, LocationId, NodeId, Operation, RegionId, Shape, ShapeId};
use crate::host::Host;

pub(crate) const SCALAR: ShapeId = ShapeId(0);
const STEP: RegionId = RegionId(0);
const NO_NODE: NodeId = NodeId(u32::MAX);

/// A graph under construction.
pub struct Builder {
    pub(crate) host: Arc<Host>,
    pub(crate) graph: Graph,
    /// The length that `graph.nodes` may reach.
    most_nodes: usize,
    /// For each node, the first node whose newest operand it is. Most nodes are found here, with no hashing.
    first_users: Vec<NodeId>,
    /// While finishing: how many scalars each large composition computes.
    large_uses: FxHashMap<Overload, u32>,
    /// The other shared nodes, each with its hash.
    table: HashTable<(u32, NodeId)>,
    shape_ids: FxHashMap<Shape, ShapeId>,
    constant_ids: FxHashMap<Arc<[u8]>, u32>,
    /// The overload for an op and its operands' kinds.
    plans: FxHashMap<u64, Overload>,
    /// The regions that are being traced, outermost first; a region's depth is its position.
    open: Vec<RegionId>,
    /// The bodies of loops that have no iteration.
    unreached: Vec<RegionId>,
    /// The loop or cond that runs each finished region.
    owners: FxHashMap<RegionId, NodeId>,
    pub(crate) location: LocationId,
    pub(crate) rules: simplify::Rules,
    pub(crate) derived: Derived,
    names: sources::Names,
    weak: weak::WeakValues,
    chosen_precision: Option<Precision>,
    /// That of the widest source.
    source_precision: Precision,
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
            most_nodes: limits::NODES,
            first_users: Vec::new(),
            large_uses: FxHashMap::default(),
            table: HashTable::new(),
            shape_ids: FxHashMap::default(),
            constant_ids: FxHashMap::default(),
            plans: FxHashMap::default(),
            open: vec![STEP],
            unreached: Vec::new(),
            owners: FxHashMap::default(),
            location: LocationId::default(),
            rules: simplify::Rules::default(),
            derived: Derived::default(),
            names: sources::Names::default(),
            weak: weak::WeakValues::default(),
            chosen_precision: None,
            source_precision: Precision::Single,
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

    /// A new id for a line of the user's code. The caller keeps it for as long as that line may run again.
    pub fn add_location(&mut self, location: Location) -> LocationId {
        let locations = Arc::make_mut(&mut self.graph.locations);
        locations.push(location);
        LocationId(locations.len() as u32)
    }

    /// Attributes the values that are made from now on to a line.
    pub fn set_location(&mut self, location: LocationId) {
        self.location = location;
    }

    /// The value of a constant scalar.
    pub fn as_scalar(&self, x: NodeId) -> Option<Scalar> {
        if let Operation::Scalar(value) = self.graph[x].operation { Some(value) } else { None }
    }
}

/// Returns an [`Error::Shape`](crate::Error::Shape) unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Shape(format!($($message)+)));
        }
    };
}
pub(crate) use require;
