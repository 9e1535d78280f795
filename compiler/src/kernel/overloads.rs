//! What the stages around the kernel ask of an overload on any target. What depends on the target is in its
//! [`Method`](roneo_stencil_db::Method).

use roneo_types::{DType, OpTable, Overload};

pub(crate) trait Overloads {
    /// The overload of the op with this name that has these types.
    fn named(&self, name: &str, inputs: &[DType], output: DType) -> Option<Overload>;

    /// Those of an application's three operands that the overload takes.
    fn taken<'a, T>(&self, overload: Overload, operands: &'a [T; 3]) -> &'a [T];

    /// The type of its result.
    fn output(&self, overload: Overload) -> DType;
}

impl Overloads for OpTable {
    fn named(&self, name: &str, inputs: &[DType], output: DType) -> Option<Overload> {
        self.overload(self.find(name)?, inputs, output)
    }

    fn taken<'a, T>(&self, overload: Overload, operands: &'a [T; 3]) -> &'a [T] {
        &operands[..self.signature(overload).inputs.len()]
    }

    fn output(&self, overload: Overload) -> DType {
        self.signature(overload).output
    }
}
