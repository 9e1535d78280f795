//! Constant arrays that take no room in an image, however large.

use roneo_ir::graph::{NodeId, Operation};
use roneo_types::DType;

use crate::{Arg, Builder, Result};

impl Builder {
    /// An array of one type with every element `fill`.
    pub fn filled(&mut self, shape: &[usize], fill: impl Into<Arg>, dtype: DType) -> Result<NodeId> {
        let fill = self.astype(fill, dtype)?;
        self.broadcast_to(fill, shape)
    }

    /// Zeros of a value's type and shape.
    pub fn zeros_like(&mut self, x: NodeId) -> Result<NodeId> {
        self.zeros(&self.dims(x), self.dtype(x))
    }

    /// An array of zeros.
    pub fn zeros(&mut self, shape: &[usize], dtype: DType) -> Result<NodeId> {
        let zero = self.scalar(roneo_types::Scalar::zero(dtype))?;
        self.broadcast_to(zero, shape)
    }

    /// The `int32` vector `0, 1, ..., length - 1`.
    pub fn iota(&mut self, length: usize) -> Result<NodeId> {
        self.make(Operation::Iota, DType::I32, &[length])
    }
}
