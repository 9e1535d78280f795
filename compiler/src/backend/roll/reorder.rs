//! Writes a kernel out in the order of its schedule.

use crate::backend::pack::{Claim, Packed};
use crate::kernel::{Instruction, Kernel, Value};

/// The scheduled kernel, with what each of its instructions was, as the checker of packed kernels takes it.
pub(in crate::backend) fn reorder(kernel: &Kernel, order: &[Value]) -> Packed {
    let count = kernel.instructions.len();
    let new =
        Packed { kernel: kernel.with_same_data(count), claims: Vec::with_capacity(count), lanes: Vec::new() };
    let mut writer =
        Writer { old: kernel, new, values: vec![Value::UNSET; count], reinterpretations: Vec::new() };
    for &value in order {
        if kernel[value].is_control() {
            kernel.control_operands(value).for_each(|operand| _ = writer.value(operand));
        }
        writer.value(value);
        // What was first needed within a block is not in scope after it.
        if kernel[value] == Instruction::EndIf {
            writer.reinterpretations.drain(..).for_each(|old| writer.values[old.index()] = Value::UNSET);
        }
    }
    let Writer { mut new, values, .. } = writer;
    new.kernel.renumber_data(kernel.buffers.len(), |old| values[old.index()]);
    new
}

struct Writer<'a> {
    old: &'a Kernel,
    new: Packed,
    values: Vec<Value>,
    reinterpretations: Vec<Value>,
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
        self.reinterpretations.extend(matches!(instruction, Instruction::Reinterpret(_)).then_some(old));
        let new = &mut self.new.kernel;
        self.values[old.index()] = Value(new.instructions.len() as u32);
        new.instructions.push(instruction);
        new.kinds.push(self.old.kind(old));
        new.origins.push(self.old.origins[old.index()]);
        self.new.claims.push(Claim::Same(old));
    }
}
