//! Norms of vectors and matrices.

use roneo_types::DType;

use super::shape::axes_of;
use super::{Axes, Builder, Reduction, call, select};
use crate::graph::{NodeId, Operation, Routine};
use crate::{Error, Result};

/// Which norm: NumPy's `ord`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// The root of the sum of squares, over any axes: a vector's 2-norm and a matrix's Frobenius norm.
    Euclidean,
    /// A vector's norm of this order, or a matrix's of order ±1 or ±infinity.
    Order(f64),
}

impl Builder {
    /// A norm over these axes. At zero, its derivative is zero.
    pub fn norm(&mut self, x: NodeId, norm: Norm, axes: Axes<'_>, keepdims: bool) -> Result<NodeId> {
        let (x, listed) = (self.inexact(x)?, axes_of(axes, self.rank(x))?);
        let order = match (norm, listed.len()) {
            (Norm::Euclidean, _) | (Norm::Order(2.0), 1) => {
                return self.along(x, axes, keepdims, |builder, x, axes| {
                    let one = builder.convert(1, builder.dtype(x).real())?;
                    builder.root_of_squares(x, axes, one)
                });
            }
            (Norm::Order(order), _) => order,
        };
        let sizes = self.eval(call("absolute", [x]))?;
        let terms = match listed[..] {
            [_] if order == 0.0 => self.eval(select(sizes.equals(0), sizes, 1))?,
            [_] => sizes,
            [rows, columns] if order.is_infinite() || order.abs() == 1.0 => {
                let summed = if order.is_infinite() { columns } else { rows };
                self.reduce(Reduction::Sum, sizes, Some(&[summed as isize]), true)?
            }
            _ => {
                return Err(Error::Shape(format!(
                    "there is no norm of order {order} over {} axes",
                    listed.len()
                )));
            }
        };
        let is_sum = listed.len() == 1 && (order == 0.0 || order == 1.0);
        if is_sum || (order > 0.0 && self.size(terms) == 0) {
            self.reduce(Reduction::Sum, terms, axes, keepdims)
        } else if listed.len() == 2 || order.is_infinite() {
            self.reduce(extreme(order), terms, axes, keepdims)
        } else {
            self.along(terms, axes, keepdims, |builder, terms, _| builder.root_of_powers(terms, order))
        }
    }

    /// The norm of any order along the last axis. The term that counts most is taken out, so no power overflows.
    fn root_of_powers(&mut self, sizes: NodeId, order: f64) -> Result<NodeId> {
        let unit = self.reduce_last(extreme(order), sizes, 1)?;
        let unit = self.stop_gradient(unit)?;
        let column = self.expand_dims(unit, -1)?;
        let powers = self.eval(call("power", [sizes / column, order.into()]))?;
        let root =
            call("power", [self.combine_last("add", powers, 1)?.into(), super::Arg::from(order.recip())]);
        self.eval(select(unit.above(0) & unit.below(f64::INFINITY), root * unit, unit))
    }

    /// `sqrt(sum(|x|²) / divisor)` over the last `axes` axes, for a constant scalar divisor.
    pub(crate) fn root_of_squares(&mut self, x: NodeId, axes: usize, divisor: NodeId) -> Result<NodeId> {
        let (dtype, shape) = (self.dtype(x).real(), self.dims(x));
        let kept = &shape[..shape.len() - axes];
        if self.size(x) == 0 {
            return self.expand(Routine::Magnitude, x, divisor, kept);
        }
        self.derived.kinks.exist |= self.rules.are_for_users();
        self.make(Operation::Routine(Routine::Magnitude, [x, divisor]), dtype, kept)
    }

    /// `x`, times a power of two where its `length` shows that its squares overflow or vanish, or nearly do.
    pub(crate) fn rescaled_for(&mut self, x: NodeId, length: NodeId) -> Result<NodeId> {
        let dtype = self.dtype(length);
        let powers = if dtype == DType::F64 { [400, -700, 750] } else { [40, -84, 94] };
        let [limit, down, up] = powers.map(|power| 2f64.powi(power));
        let one = self.convert(1, dtype)?;
        self.eval(x * select(length.above(limit), down, select(length.below(limit.recip()), up, one)))
    }
}

/// The reduction that finds the term that counts most in a norm of this order.
fn extreme(order: f64) -> Reduction {
    if order > 0.0 { Reduction::Max } else { Reduction::Min }
}
