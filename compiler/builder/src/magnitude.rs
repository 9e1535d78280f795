//! The root of a sum of squares, whose derivative is right at any scale.

use roneo_ir::graph::{NodeId, Operation, Routine};
use roneo_types::DType;

use crate::{Builder, Formula, Result, call, select};

impl Builder {
    /// `sqrt(sum(|x|²) / divisor)` over the last `axes` axes, for a constant scalar divisor.
    pub fn root_of_squares(&mut self, x: NodeId, axes: usize, divisor: NodeId) -> Result<NodeId> {
        let (dtype, shape) = (self.dtype(x).real(), self.dims(x));
        let kept = &shape[..shape.len() - axes];
        if self.size(x) == 0 {
            return self.expand_magnitude([x, divisor], kept);
        }
        self.derived.kinks.exist |= self.rules.are_for_users();
        self.make(Operation::Routine(Routine::Magnitude, [x, divisor]), dtype, kept)
    }

    /// `x`, times a power of two where its `length` shows that its squares overflow or vanish, or nearly do.
    pub fn rescaled_for(&mut self, x: NodeId, length: NodeId) -> Result<NodeId> {
        let dtype = self.dtype(length);
        let powers = if dtype == DType::F64 { [400, -700, 750] } else { [40, -84, 94] };
        let [limit, down, up] = powers.map(|power| 2f64.powi(power));
        let one = self.convert(1, dtype)?;
        self.eval(x * select(length.above(limit), down, select(length.below(limit.recip()), up, one)))
    }

    /// `sum(|x|²) / divisor` over the last `axes` axes.
    pub fn mean_square(&mut self, x: NodeId, axes: usize, divisor: NodeId) -> Result<NodeId> {
        let squared = |part| call(part, [x]) * call(part, [x]);
        let squares =
            self.eval(if self.is_complex(x) { squared("real") + squared("imag") } else { x * x })?;
        let sum = self.combine_last("add", squares, axes)?;
        self.eval(sum / divisor)
    }

    /// A [`Routine::Magnitude`] in plain operations.
    pub(crate) fn expand_magnitude(&mut self, [x, divisor]: [NodeId; 2], shape: &[usize]) -> Result<NodeId> {
        let square = self.mean_square(x, self.rank(x) - shape.len(), divisor)?;
        self.eval(call("sqrt", [square]))
    }

    /// The derivative of a [`Routine::Magnitude`] by each element. It does not depend on their scale, so it is found
    /// at one where their squares are safe.
    pub(crate) fn magnitude_slopes(&mut self, [x, divisor]: [NodeId; 2], root: NodeId) -> Result<NodeId> {
        let (axes, root) = (self.rank(x) - self.rank(root), self.keep_axes(root, x)?);
        let x = self.rescaled_for(x, root)?;
        let root = self.root_of_squares(x, axes, divisor)?;
        let (root, x) = (self.keep_axes(root, x)?, self.conjugate(x)?);
        self.eval(x * select(root.equals(0), 0, Formula::from(1) / (root * divisor)))
    }
}
