//! From a kernel to machine code: pack, substitute, schedule, roll, plan, allocate, check, stitch.

mod allocate;
mod check;
mod error;
mod evaluator;
mod interleave;
#[cfg(test)]
mod layered;
mod layout;
mod live_ranges;
mod machine_code;
mod optimise;
mod plan;
mod reroll;
#[cfg(test)]
#[path = "../../tests/support/runner.rs"]
mod runner;
mod schedule;
mod slp;
mod stencils;
mod stitch;
mod substitute;
mod usage;

pub use error::{Error, Fault};
pub use evaluator::Evaluator;
pub use layout::MAX_FRAME_BYTES;
use roneo_runner::{Contents, Port};
use roneo_stencil_db::{Archive, Linked};

use crate::kernel::{Kernel, Value};
use layout::Layout;
use live_ranges::LiveRanges;
use machine_code::Allocation;
use stencils::Stencils;
use usage::Usage;

/// A kernel's machine code.
#[derive(Debug)]
pub struct Code {
    /// The code, with the routines and constants that it uses.
    pub linked: Linked,
    /// The size of the frame, scratch included.
    pub frame_bytes: u32,
    /// The offsets at which the code of another graph node starts, each with that node.
    pub listing: Vec<(u32, u32)>,
    /// The [work](Kernel::work) of a step, once its scalars are packed.
    pub work: u64,
}

impl Code {
    /// The makings of an image, as yet without ports.
    pub fn into_contents(self, archive: &Archive) -> Contents {
        Contents {
            platform: archive.platform().clone(),
            text: self.linked.bytes,
            code_bytes: self.linked.code_bytes,
            load_align: self.linked.alignment,
            frame_bytes: self.frame_bytes,
            frame_align: archive.machine().vector_bytes.max(16),
            stack_bytes: self.linked.stack_bytes,
            ports: Vec::new(),
            initial_offset: 0,
            initial: Vec::new(),
            structure: Vec::new(),
        }
    }
}

/// Compiles a kernel for the archive's target. The checker sees every result, and holds it to `ports`, which are in
/// order of offset.
pub fn compile(kernel: &Kernel, ports: &[Port], archive: &Archive) -> Result<Code, Error> {
    let (stencils, usage) = (Stencils::of(archive)?, Usage::of(kernel));
    let optimise::Scheduled { kernel, usage, order } = optimise::optimise(kernel, &usage, &stencils)?;
    generate(&kernel, &usage, &order, ports, &stencils)
}

fn generate(
    kernel: &Kernel,
    usage: &Usage,
    order: &[Value],
    ports: &[Port],
    stencils: &Stencils,
) -> Result<Code, Error> {
    let allocation = allocate(kernel, usage, order, stencils)?;
    stitch::stitch(kernel, stencils, check::check(kernel, ports, stencils.archive, &allocation)?)
}

fn allocate(
    kernel: &Kernel,
    usage: &Usage,
    order: &[Value],
    stencils: &Stencils,
) -> Result<Allocation, Error> {
    let live_ranges = LiveRanges::of(kernel, usage, order);
    let layout = Layout::of(kernel, usage, &live_ranges, stencils)?;
    let plan = plan::plan(kernel, usage, order, &live_ranges, &layout, stencils)?;
    allocate::allocate(plan, layout, stencils)
}
