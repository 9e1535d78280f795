//! Norms of vectors and matrices.

use roneo_builder::{Axes, Builder, axes_of, call, select};
use roneo_ir::graph::NodeId;
use roneo_ir::{Error, Result};

use crate::reduce;
use crate::reduce::Reduction;

/// Which norm: NumPy's `ord`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// The root of the sum of squares, over any axes: a vector's 2-norm and a matrix's Frobenius norm.
    Euclidean,
    /// A vector's norm of this order, or a matrix's of order ±1, ±2 or ±infinity.
    Order(f64),
    /// The sum of a matrix's singular values.
    Nuclear,
}

/// A norm over these axes. At zero, its derivative is zero.
pub fn norm(builder: &mut Builder, x: NodeId, norm: Norm, axes: Axes<'_>, keepdims: bool) -> Result<NodeId> {
    let (x, listed) = (builder.inexact(x)?, axes_of(axes, builder.rank(x))?);
    let order = match (norm, listed.len()) {
        (Norm::Euclidean, _) | (Norm::Order(2.0), 1) => {
            return reduce::along(builder, x, axes, keepdims, |builder, x, axes| {
                let one = builder.convert(1, builder.dtype(x).real())?;
                builder.root_of_squares(x, axes, one)
            });
        }
        (Norm::Order(2.0 | -2.0) | Norm::Nuclear, 2) => {
            let reduction = if let Norm::Order(order) = norm { extreme(order) } else { Reduction::Sum };
            return reduce::along(builder, x, axes, keepdims, |builder, x, _| {
                let values = crate::singular_values(builder, x)?;
                reduce::reduce_last(builder, reduction, values, 1)
            });
        }
        (Norm::Nuclear, axes) => {
            return Err(Error::Shape(format!("there is no nuclear norm over {axes} axes")));
        }
        (Norm::Order(order), _) => order,
    };
    let sizes = builder.eval(call("absolute", [x]))?;
    let terms = match listed[..] {
        [_] if order == 0.0 => builder.eval(select(sizes.equals(0), sizes, 1))?,
        [_] => sizes,
        [rows, columns] if order.is_infinite() || order.abs() == 1.0 => {
            let summed = if order.is_infinite() { columns } else { rows };
            reduce::reduce(builder, Reduction::Sum, sizes, Some(&[summed as isize]), true)?
        }
        _ => {
            return Err(Error::Shape(format!(
                "there is no norm of order {order} over {} axes",
                listed.len()
            )));
        }
    };
    let is_sum = listed.len() == 1 && (order == 0.0 || order == 1.0);
    if is_sum || (order > 0.0 && builder.size(terms) == 0) {
        reduce::reduce(builder, Reduction::Sum, terms, axes, keepdims)
    } else if listed.len() == 2 || order.is_infinite() {
        reduce::reduce(builder, extreme(order), terms, axes, keepdims)
    } else {
        reduce::along(builder, terms, axes, keepdims, |builder, terms, _| {
            root_of_powers(builder, terms, order)
        })
    }
}

/// The norm of any order along the last axis. The term that counts most is taken out, so no power overflows.
fn root_of_powers(builder: &mut Builder, sizes: NodeId, order: f64) -> Result<NodeId> {
    let unit = reduce::reduce_last(builder, extreme(order), sizes, 1)?;
    let unit = builder.stop_gradient(unit)?;
    let column = builder.expand_dims(unit, -1)?;
    let powers = builder.eval(call("power", [sizes / column, order.into()]))?;
    let root = call(
        "power",
        [builder.combine_last("add", powers, 1)?.into(), roneo_builder::Arg::from(order.recip())],
    );
    builder.eval(select(unit.above(0) & unit.below(f64::INFINITY), root * unit, unit))
}

/// The reduction that finds the term that counts most in a norm of this order.
fn extreme(order: f64) -> Reduction {
    if order > 0.0 { Reduction::Max } else { Reduction::Min }
}
