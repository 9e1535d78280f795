//! Complex arrays as pairs of real ones: their parts are views, and joining parts only moves them.

use roneo_ir::graph::{Graph, NodeId, Operation};

use crate::array::Array;
use crate::memory::{Claim, Held};
use crate::nodes::Lowering;
use crate::pass::Term;
use crate::plan::TINY;

/// Whether a node takes a part of a complex array, or joins two, and so needs no pass of its own.
pub(crate) fn moves_parts(graph: &Graph, id: NodeId) -> bool {
    let Operation::Apply(overload, [x, ..]) = graph[id].operation else { return false };
    let is_complex = |id: NodeId| graph[id].dtype != graph[id].dtype.real();
    is_complex(id) != is_complex(x)
        && graph.size(id) > TINY
        && matches!(graph.ops[overload.op].name.as_str(), "real" | "imag" | "complex")
}

/// The array of the real parts, then that of the imaginary ones.
fn halves(array: &Array) -> Array {
    let dtype = array.dtype.real();
    let mut halves = Array { dtype, ..array.clone() }.repeated(0, 2);
    halves.strides[0] = dtype.bytes() as isize;
    halves
}

impl Lowering<'_> {
    /// The value of a node that [`moves_parts`].
    pub fn move_parts(&mut self, id: NodeId) -> Held {
        let graph = self.graph;
        let Operation::Apply(overload, [a, b, _]) = graph[id].operation else { unreachable!("it is an op") };
        if graph[id].dtype == graph[id].dtype.real() {
            let part = usize::from(graph.ops[overload.op].name == "imag");
            return Held::Memory(halves(&self.in_memory(a)).row(part, &[]));
        }
        let whole = self.destination(id, Claim::Fresh);
        let target = halves(&whole);
        // Shuffles can interleave the rows of one array.
        let rows = if self.out.vector_bytes > 0 {
            self.out.scratch(target.dtype, &target.shape)
        } else {
            target.clone()
        };
        for (row, part) in [a, b].into_iter().enumerate() {
            self.copy(&self.held(part), &rows.row(row, &[]));
        }
        if rows != target {
            let [rows, target] = [rows, target].map(|mut array| {
                array.shape.rotate_left(1);
                array.strides.rotate_left(1);
                array
            });
            self.out.fill(&target, Term::Read(rows));
        }
        Held::Memory(whole)
    }
}
