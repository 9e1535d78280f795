//! Says where each pack's operands come from, so that the later stages need not look at every lane again.

use roneo_ir::kernel::{Instruction, Value};
use roneo_types::DType;
use rustc_hash::FxHashMap;

use super::{Context, Gather, Input, List, Packs};

/// Links the packs of one segment, from this position on.
pub(super) fn link(context: Context, packs: &mut Packs, first: usize) {
    let (kernel, Packs { all, gathers, lanes, pack_lanes }) = (context.kernel, packs);
    let values = |list: List| &lanes[list.range()];
    let mut known: FxHashMap<(&[Value], u8), u32> =
        FxHashMap::with_capacity_and_hasher(all.len() - first, Default::default());
    for id in first..all.len() {
        let pack = all[id];
        for position in 0..pack.arity {
            let mut list = pack.members.operand(position);
            let (wanted, producer) = (values(list), pack_lanes[lanes[list.start as usize].index()].pack());
            let is_in_place = producer >= first
                && all.get(producer).is_some_and(|other| {
                    other.width == pack.width && values(other.members).starts_with(wanted)
                });
            let is_constant = |&value: &Value| matches!(kernel[value], Instruction::Constant(_));
            all[id].inputs[usize::from(position)] = if is_in_place {
                Input::Pack(producer as u32)
            } else {
                list.count = if wanted.iter().all(|&value| value == wanted[0]) { 1 } else { list.count };
                Input::Gather(*known.entry((values(list), pack.width)).or_insert_with(|| {
                    let is_table = list.count > 1
                        && wanted.iter().all(is_constant)
                        && kernel.kind(wanted[0]).dtype != DType::Bool;
                    gathers.push(Gather { values: list, width: pack.width, segment: pack.segment, is_table });
                    gathers.len() as u32 - 1
                }))
            };
        }
    }
}
