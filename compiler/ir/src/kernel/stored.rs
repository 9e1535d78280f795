//! A kernel as bytes.

use roneo_types::OpTable;

use super::{Instruction, Kernel};
use crate::{Result, stored};

const MAGIC: &[u8; 8] = b"RONEOKRN";

impl Kernel {
    /// The whole kernel, whose overloads are among these ops.
    pub fn to_bytes(&self, ops: &OpTable) -> Vec<u8> {
        let overload = |instruction: &Instruction| {
            if let Instruction::Apply(it, _) = instruction { Some(*it) } else { None }
        };
        stored::write(MAGIC, ops, self.instructions.iter().filter_map(overload).collect(), self)
    }

    /// Reads and [verifies](Kernel::verify) what [`Kernel::to_bytes`] gave, perhaps with other ops than these.
    pub fn from_bytes(bytes: &[u8], ops: &OpTable) -> Result<Kernel> {
        let (mut kernel, translation) = stored::read::<Kernel>(MAGIC, ops, bytes)?;
        for instruction in &mut kernel.instructions {
            if let Instruction::Apply(overload, _) = instruction {
                translation.apply(overload)?;
            }
        }
        kernel.verify(ops).map(|()| kernel)
    }
}
