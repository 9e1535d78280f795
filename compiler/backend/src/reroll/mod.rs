//! Loop rerolling: a stretch of code that repeats one pattern becomes a loop over that pattern.
//!
//! The loop runs the same ops and stores in the same order. Only the way of the operands changes: those that
//! differ between iterations are carried, read at a stride or read from a table, and results that later code needs
//! are kept in one. The checker unrolls the loop again to prove it.

mod emit;
mod reorder;
mod repeat;
mod search;
mod sequence;
#[cfg(test)]
mod tests;

use roneo_ir::kernel::{Kernel, Value};
use roneo_stencil_db::{Machine, Optimize};
use sequence::Sequence;

use super::slp::Vectorised;
use super::usage::Usage;

/// A kernel with more loops than its original. Its buffers start with the original's.
pub(super) struct Rerolled {
    pub kernel: Kernel,
    /// The new loops, in order. None is within another.
    pub loops: Vec<Value>,
    /// What it unrolls to, for the checker: the original in the order of its schedule.
    pub straight: Vectorised,
}

/// When a loop is better than straight code.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// Shorter schedules stay as they are.
    pub shortest_kernel: usize,
    /// The fewest instructions in a body, so that counting and moving pointers stay a small share of the time.
    pub shortest_body: usize,
    /// The fewest instructions that a loop must remove.
    pub least_saving: usize,
    /// A body takes a multiple of this many repeats of a short pattern, so that they fill vectors.
    pub lanes: usize,
}

/// The shortest kernel and body for the least code.
const SMALLEST: (usize, usize) = (60, 6);

impl Policy {
    pub fn of(machine: &Machine, optimize: Optimize) -> Policy {
        let (shortest_kernel, shortest_body) = match optimize {
            Optimize::Size => SMALLEST,
            // Lowering has unrolled such a CPU's loops as far as their cycles are worth.
            Optimize::Speed if machine.costs.prefers_small_code() => {
                (2 * machine.costs.straight_code as usize, 2 * machine.costs.shortest_body())
            }
            Optimize::Speed => (machine.costs.straight_code as usize, machine.costs.shortest_body()),
        };
        let least_saving = (2 * shortest_kernel / 5).min(4 * shortest_body);
        Policy { shortest_kernel, shortest_body, least_saving, lanes: 1 }
    }
}

/// The kernel in the order of its schedule, with its repetition rolled up, if any loop pays.
pub(super) fn reroll(
    kernel: &Kernel,
    usage: &Usage,
    order: &[Value],
    machine: &Machine,
    policy: Policy,
) -> Option<Rerolled> {
    let order = reorder::with_reinterpretations(kernel, usage, order);
    let sequence = Sequence::of(kernel, usage, &order);
    let mut emitter = None;
    let mut search = search::Search::new(&sequence, policy);
    let mut slots = repeat::TableSlots::default();
    while let Some(repeat) = search.next(&slots) {
        emitter.get_or_insert_with(|| emit::LoopEmitter::new(&sequence, machine)).roll(&repeat, &mut slots);
    }
    let (rolled, loops) = emitter?.finish(&slots);
    Some(Rerolled { kernel: rolled, loops, straight: reorder::reorder(kernel, &order) })
}
