//! The caller's registers: saved after the entry, and restored in the opposite order before the exit.

use roneo_stencil_db::{Archive, Primitive};

use crate::machine_code::MachineInst;

/// The steps between the saves and the restores, and how many saves there are. None if those are not enough.
pub(super) fn strip<'a>(
    mut steps: &'a [MachineInst],
    archive: &Archive,
) -> Option<(&'a [MachineInst], usize)> {
    let saves = &archive.machine().saves;
    if saves.is_empty() {
        return Some((steps, 0));
    }
    let primitive = |step: &MachineInst| match *step {
        MachineInst::Run { stencil, .. } => archive.primitive_of(stencil).map(|found| found.0),
        _ => None,
    };
    let (mut kept, mut count) = (0, 0);
    while let [first, inner @ .., last] = steps
        && let Some(Primitive::Save(position)) = primitive(first)
        && primitive(last) == Some(Primitive::Restore(position))
    {
        (steps, kept, count) = (inner, kept | saves[usize::from(position)].registers.0, count + 1);
    }
    // Only a stencil's result writes such a register: a routine keeps them, and a loop counts in one that was set.
    let is_written = |set: u64| {
        steps.iter().any(|step| matches!(step, MachineInst::Run { operands, .. } if set >> (operands.result.0 % 64) & 1 != 0))
    };
    let lacks = |save: &roneo_stencil_db::Save| {
        let unsaved = save.registers.0 & !kept;
        unsaved != 0 && (save.is_required || is_written(unsaved))
    };
    (!saves.iter().any(lacks)).then_some((steps, count))
}
