//! Writes a kernel out in the order of its schedule.

use std::borrow::Cow;

use roneo_ir::kernel::{Instruction, Kernel, Value};

use crate::slp::{Claim, Vectorised};
use crate::usage::Usage;

/// A schedule with the reinterpretations, which take no code. Each stands before its first user, or else at the end of
/// its own run, where it is in scope for all of them.
pub(super) fn with_reinterpretations<'a>(
    kernel: &Kernel,
    usage: &Usage,
    order: &'a [Value],
) -> Cow<'a, [Value]> {
    fn place(kernel: &Kernel, value: Value, is_placed: &mut [bool], longer: &mut Vec<Value>) {
        if let Instruction::Reinterpret(source) = kernel[value]
            && !std::mem::replace(&mut is_placed[value.index()], true)
        {
            place(kernel, source, is_placed, longer);
            longer.push(value);
        }
    }
    let is_live =
        |&value: &Value| matches!(kernel[value], Instruction::Reinterpret(_)) && usage[value].users > 0;
    let mut waiting = kernel.values().filter(is_live).peekable();
    if waiting.peek().is_none() {
        return Cow::Borrowed(order);
    }
    let (mut is_placed, mut longer) =
        (vec![false; kernel.instructions.len()], Vec::with_capacity(order.len()));
    for &value in order {
        let due =
            std::iter::from_fn(|| waiting.next_if(|&earlier| earlier < value && kernel[value].is_control()));
        due.chain(kernel[value].operands())
            .for_each(|needed| place(kernel, needed, &mut is_placed, &mut longer));
        longer.push(value);
    }
    Cow::Owned(longer)
}

/// The scheduled kernel, with what each of its instructions was, as the checker of packed kernels takes it.
pub(super) fn reorder(kernel: &Kernel, order: &[Value]) -> Vectorised {
    let count = kernel.instructions.len();
    let new = Vectorised {
        kernel: kernel.with_same_data(count),
        claims: Vec::with_capacity(count),
        lanes: Vec::new(),
    };
    let mut writer = Writer { old: kernel, new, values: vec![Value::UNSET; count] };
    for &value in order {
        if kernel[value].is_control() {
            kernel.control_operands(value).for_each(|operand| _ = writer.value(operand));
        }
        writer.value(value);
    }
    let Writer { mut new, values, .. } = writer;
    new.kernel.renumber_data(kernel.buffers.len(), |old| values[old.index()]);
    new
}

struct Writer<'a> {
    old: &'a Kernel,
    new: Vectorised,
    values: Vec<Value>,
}

impl Writer<'_> {
    /// An old value in the new kernel. What has no place in the schedule is written on first need.
    #[inline]
    fn value(&mut self, old: Value) -> Value {
        if self.values[old.index()] == Value::UNSET {
            self.write(old);
        }
        self.values[old.index()]
    }

    fn write(&mut self, old: Value) {
        let instruction = self.old[old].map_operands(|operand| self.value(operand));
        let new = &mut self.new.kernel;
        self.values[old.index()] = Value(new.instructions.len() as u32);
        new.instructions.push(instruction);
        new.kinds.push(self.old.kind(old));
        new.origins.push(self.old.origins[old.index()]);
        self.new.claims.push(Claim::Same(old));
    }
}
