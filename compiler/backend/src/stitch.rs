//! Copies and patches the stencils of a checked sequence.

use roneo_ir::kernel::{Instruction, Kernel};
use roneo_stencil_db::{Assembler, Implementation, Operands, Primitive, Reg};

use crate::check::Checked;
use crate::machine_code::MachineInst;
use crate::stencils::Stencils;
use crate::{Code, Error};

const USUAL_STEP_BYTES: usize = 10;

pub(crate) fn stitch(kernel: &Kernel, stencils: &Stencils, checked: Checked) -> Result<Code, Error> {
    let allocation = checked.allocation();
    let stencil = |primitive| stencils.primitive(primitive).map(|stencil| stencil.id);
    let on = |reg: Reg| Operands { result: reg, inputs: [reg; 3], ..Operands::default() };
    let (mut assembler, mut labels) = (Assembler::new(stencils.archive), Vec::new());
    let mut listing: Vec<(u32, u32)> = Vec::with_capacity(allocation.steps.len());

    assembler.reserve(USUAL_STEP_BYTES * allocation.steps.len() + allocation.constants.len());
    let save = |step: &MachineInst| match *step {
        MachineInst::Run { stencil, .. } => match stencils.archive.primitive_of(stencil)?.0 {
            Primitive::Save(position) => Some(position),
            _ => None,
        },
        _ => None,
    };
    allocation.steps[1..].iter().map_while(save).for_each(|position| assembler.count_save(position));
    for step in &allocation.steps {
        if let MachineInst::Run { source, .. }
        | MachineInst::Call { source }
        | MachineInst::Head { source, .. }
        | MachineInst::Skip { source, .. } = *step
            && let Some(&origin) = kernel.origins.get(source.index())
            && listing.last().is_none_or(|last| last.1 != origin)
        {
            listing.push((assembler.position(), origin));
        }
        match *step {
            MachineInst::Run { stencil, ref operands, .. } => assembler.emit(stencil, operands)?,
            MachineInst::Call { source } => {
                if let Instruction::Apply(overload, _) = kernel[source]
                    && let Implementation::Call(call) =
                        &stencils.method(overload, kernel.kind(source).lanes)?.implementation
                {
                    assembler.call(call)?;
                }
            }
            MachineInst::Head { .. } => {
                let top = assembler.label();
                assembler.bind(top);
                labels.push(top);
            }
            MachineInst::StopIf { test, counter } => {
                let onward = assembler.label();
                assembler.branch(stencil(Primitive::SkipUnless)?, &on(test), onward)?;
                assembler.emit(stencils.immediate.id, &Operands { number: 1, ..on(counter) })?;
                assembler.bind(onward);
            }
            MachineInst::Repeat { counter } => {
                let top = labels.pop().expect("the checker has matched the blocks");
                assembler.branch(stencil(Primitive::Repeat)?, &on(counter), top)?;
            }
            MachineInst::Skip { test, .. } => {
                let join = assembler.label();
                assembler.branch(stencil(Primitive::SkipUnless)?, &on(test), join)?;
                labels.push(join);
            }
            MachineInst::Join => assembler.bind(labels.pop().expect("the checker has matched the blocks")),
        }
    }
    Ok(Code {
        linked: assembler.finish(&allocation.constants)?,
        frame_bytes: allocation.frame_bytes,
        listing,
        work: kernel.work(),
    })
}
