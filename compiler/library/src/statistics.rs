//! Reductions that are written with others: masked ones, weighted ones, and comparisons of whole arrays.

use roneo_builder::{Arg, Axes, Builder, Formula, axes_of, axis_of, call, require, select};
use roneo_ir::graph::NodeId;
use roneo_ir::{Error, Result, ShapeText};
use roneo_types::DType;

use crate::elementwise::{are_nan, as_double};
use crate::reduce::{Reduction, reduce, summable};

/// Which terms a reduction takes beyond, or in place of, all elements: NumPy's `where` and `initial`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// Picks the elements that count. It is broadcast to their shape.
    pub mask: Option<NodeId>,
    /// One more term of each result.
    pub initial: Option<Arg>,
}

/// A sum, product, mean, minimum, maximum, `any` or `all` of some terms.
pub fn reduce_terms(
    builder: &mut Builder,
    reduction: Reduction,
    x: NodeId,
    axes: Axes<'_>,
    keepdims: bool,
    terms: Terms,
) -> Result<NodeId> {
    let mask = terms.mask.map(|mask| builder.broadcast_to(mask, &builder.dims(x))).transpose()?;
    let op = match (reduction, reduction.op(), mask) {
        (_, _, None) if terms.initial.is_none() => return reduce(builder, reduction, x, axes, keepdims),
        (Reduction::Mean, _, Some(mask)) if terms.initial.is_none() => {
            return masked_mean(builder, x, mask, axes, keepdims);
        }
        (_, Some(op), _) => op,
        _ => return Err(Error::Misuse(format!("{reduction:?} takes no mask, or no initial term"))),
    };
    let dtype = match reduction {
        Reduction::Min | Reduction::Max => builder.dtype(x),
        _ => reduce(builder, reduction, x, axes, keepdims).map(|whole| builder.dtype(whole))?,
    };
    let initial = terms.initial.map(|initial| builder.astype(initial, dtype)).transpose()?;
    let mut picked = x;
    if let Some(mask) = mask {
        let neutral = roneo_builder::identity_of(op).map(Arg::from).or(initial.map(Arg::Node));
        let lacking =
            || Error::Shape(format!("a masked {op} needs `initial`, in case `where` picks nothing"));
        picked = builder.eval(select(mask, x, neutral.ok_or_else(lacking)?))?;
    }
    match initial {
        None => reduce(builder, reduction, picked, axes, keepdims),
        Some(initial) if builder.size(x) == 0 => {
            let model = reduce(builder, Reduction::Any, x, axes, keepdims)?;
            builder.broadcast_to(initial, &builder.dims(model))
        }
        Some(initial) => {
            let rest = reduce(builder, reduction, picked, axes, keepdims)?;
            builder.eval(call(op, [initial, rest]))
        }
    }
}

fn masked_mean(
    builder: &mut Builder,
    x: NodeId,
    mask: NodeId,
    axes: Axes<'_>,
    keepdims: bool,
) -> Result<NodeId> {
    let (dtype, terms) = (builder.inexact_type(builder.dtype(x)), summable(builder, x, builder.size(x))?);
    let terms = builder.eval(select(mask, terms, false))?;
    let (sum, count) = (
        reduce(builder, Reduction::Sum, terms, axes, keepdims)?,
        count_nonzero(builder, mask, axes, keepdims)?,
    );
    let mean = builder.astype(sum, dtype)? / builder.astype(count, dtype)?;
    builder.eval(mean)
}

/// How many elements are not zero, as an `int64`.
pub fn count_nonzero(builder: &mut Builder, x: NodeId, axes: Axes<'_>, keepdims: bool) -> Result<NodeId> {
    let counted = builder.astype(x, DType::Bool)?;
    reduce(builder, Reduction::Sum, counted, axes, keepdims)
}

/// The greatest element less the least.
pub fn ptp(builder: &mut Builder, x: NodeId, axes: Axes<'_>, keepdims: bool) -> Result<NodeId> {
    let range = reduce(builder, Reduction::Max, x, axes, keepdims)?
        - reduce(builder, Reduction::Min, x, axes, keepdims)?;
    builder.eval(range)
}

/// The mean, with a weight for each element, or for each item along the one axis that is reduced.
pub fn average(
    builder: &mut Builder,
    x: NodeId,
    mut weights: NodeId,
    axes: Axes<'_>,
    keepdims: bool,
) -> Result<NodeId> {
    let (shape, given) = (builder.dims(x), builder.dims(weights));
    let total = match axes_of(axes, shape.len())?[..] {
        _ if given == shape => reduce(builder, Reduction::Sum, weights, axes, keepdims)?,
        [axis] if given[..] == [shape[axis]] => {
            let total = reduce(builder, Reduction::Sum, weights, None, false)?;
            weights =
                builder.with_shape(weights, &[&given[..], &vec![1; shape.len() - axis - 1]].concat())?;
            total
        }
        _ => {
            let (given, shape) = (ShapeText(&given), ShapeText(&shape));
            return Err(Error::Shape(format!("weights of shape {given} do not fit shape {shape}")));
        }
    };
    // Products of integers would wrap.
    let x = if builder.dtype(weights).is_inexact() { x.into() } else { as_double(builder, x.into())? };
    let products = builder.eval(Formula::from(x) * weights)?;
    // A sum of integers has 64 bits, which must not widen the result.
    let total = builder.astype(total, builder.dtype(products))?;
    let mean = reduce(builder, Reduction::Sum, products, axes, keepdims)? / total;
    builder.eval(mean)
}

/// Whether two arrays have the same shape and equal elements.
pub fn array_equal(builder: &mut Builder, a: Arg, b: Arg, equal_nan: bool) -> Result<NodeId> {
    let shape = |x: Arg| if let Arg::Node(x) = x { builder.shape(x) } else { &[] };
    if shape(a) != shape(b) {
        return builder.node(false);
    }
    let equal = Formula::from(a).equals(b);
    let equal = builder.eval(if equal_nan { equal | are_nan(a, b) } else { equal })?;
    reduce(builder, Reduction::All, equal, None, false)
}

/// Where the samples of an integral lie.
#[derive(Clone, Copy, Debug)]
pub enum Spacing {
    /// So far apart.
    Even(Arg),
    /// At these points: a vector, or an array like the samples.
    At(NodeId),
}

/// The integral along an axis, by the trapezoidal rule.
pub fn trapezoid(builder: &mut Builder, y: NodeId, spacing: Spacing, axis: isize) -> Result<NodeId> {
    let y = builder.moveaxis(y, axis, -1)?;
    let widths = match spacing {
        Spacing::Even(width) => width,
        Spacing::At(points) => {
            require!(builder.rank(points) > 0, "the points of an integral cannot be a scalar");
            let points = builder.moveaxis(points, if builder.rank(points) > 1 { axis } else { 0 }, -1)?;
            crate::diff(builder, points, -1)?.into()
        }
    };
    let last = axis_of(-1, builder.rank(y))?;
    let steps = builder.shape(y)[last].saturating_sub(1);
    let heights = builder.narrow(y, last, 1, steps)? + builder.narrow(y, last, 0, steps)?;
    let areas = builder.eval(Formula::from(widths) * heights / 2.0)?;
    reduce(builder, Reduction::Sum, areas, Some(&[-1]), false)
}
