//! What is read off sampled data: unwrapped phases, slopes, covariances and histograms.

use roneo_builder::{Builder, axis_of, call, require, select};
use roneo_ir::graph::NodeId;
use roneo_ir::{Error, Result, ShapeText};
use roneo_types::DType;

use crate::algebra::{Array, on_floats};
use crate::{Spacing, searchsorted};

fn require_real(builder: &Builder, function: &str, x: NodeId) -> Result<()> {
    if builder.is_complex(x) { Err(Error::Type(format!("`{function}` takes real numbers"))) } else { Ok(()) }
}

/// Adds multiples of `period` along an axis, so that no step is longer than both half of that and `jump`.
pub fn unwrap(builder: &mut Builder, x: NodeId, period: NodeId, jump: NodeId, axis: isize) -> Result<NodeId> {
    require_real(builder, "unwrap", x)?;
    let length = builder.shape(x)[axis_of(axis, builder.rank(x))?];
    let [y] = on_floats(builder, [x, period, jump], |[x, period, jump]| {
        [x.along(axis, |x| {
            let (cx, half, first) = (x.cx, period * 0.5, length.min(1));
            let steps = x.skip(0, first) - x.slice(0, 0, length - first);
            let wrapped = cx.apply("remainder", [steps + half, period]) - half;
            let wrapped = (wrapped.equals(-half) & steps.above(0.0)).select(half, wrapped);
            let corrections = steps.abs().below(jump).select(0.0, wrapped - steps);
            x + corrections.map_parts(|builder, x| crate::cumsum(builder, x, 0)).pad(0, first, 0)
        })]
    })?;
    Ok(y)
}

/// The slope along an axis, by central differences. At the ends they are one-sided, of order 1 or 2.
pub fn gradient(
    builder: &mut Builder,
    x: NodeId,
    spacing: Spacing,
    axis: isize,
    edge_order: usize,
) -> Result<NodeId> {
    let n = builder.shape(x)[axis_of(axis, builder.rank(x))?];
    require!(matches!(edge_order, 1 | 2), "the `edge_order` of `gradient` is 1 or 2, not {edge_order}");
    require!(n > edge_order, "`gradient` needs more than {edge_order} samples, not {n}");
    let float = builder.inexact_type(builder.dtype(x)).real();
    let steps = match spacing {
        Spacing::Even(step) => builder.astype(step, float)?,
        Spacing::At(points) => {
            let shape = ShapeText(builder.shape(points));
            require!(shape.0 == [n], "`gradient` needs a point for each of {n} samples, not shape {shape}");
            let points = builder.inexact(points)?;
            crate::diff(builder, points, 0).and_then(|steps| builder.astype(steps, float))?
        }
    };
    let [slopes] = on_floats(builder, [x, steps], |[x, steps]| {
        [x.along(axis, |x| {
            let is_even = steps.shape().is_empty();
            let steps = steps.broadcast(&[n - 1]).column();
            let slopes = (x.skip(0, 1) - x.slice(0, 0, n - 1)) / steps;
            let [(before, left), (after, right)] =
                [0, 1].map(|k| (slopes.slice(0, k, n - 2 + k), steps.slice(0, k, n - 2 + k)));
            // The parabola through three samples has each chord's slope at that chord's middle.
            let bends = (after - before) / (left + right);
            let inner = if is_even {
                (x.skip(0, 2) - x.slice(0, 0, n - 2)) / (left * 2.0)
            } else {
                before + bends * left
            };
            let [mut first, mut last] = [slopes.slice(0, 0, 1), slopes.skip(0, n - 2)];
            if edge_order == 2 {
                first = first - (bends * left).slice(0, 0, 1);
                last = last + (bends * right).skip(0, n - 3);
            }
            x.cx.concatenate(&[first, inner, last], 0)
        })]
    })?;
    Ok(slopes)
}

/// The weights of the observations of [`cov`]: NumPy's `fweights` and `aweights`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weights {
    /// How often each was seen.
    pub counts: Option<NodeId>,
    /// How much each is trusted.
    pub reliabilities: Option<NodeId>,
}

/// The covariance of the rows of a matrix, whose columns are observations. `ddof` is 1 for the unbiased estimate.
pub fn cov(builder: &mut Builder, x: NodeId, ddof: f64, weights: Weights) -> Result<NodeId> {
    let &[_, n] = builder.shape(x) else {
        return Err(Error::Shape(format!("`cov` needs a matrix, not shape {}", ShapeText(builder.shape(x)))));
    };
    let mut given = |weights: Option<NodeId>| {
        let Some(weights) = weights else { return builder.filled(&[n], true, DType::Bool) };
        let shape = ShapeText(builder.shape(weights));
        require!(shape.0 == [n], "`cov` needs a weight for each of {n} observations, not shape {shape}");
        Ok(weights)
    };
    let operands = [x, given(weights.counts)?, given(weights.reliabilities)?];
    let [covariance] = on_floats(builder, operands, |[x, counts, reliabilities]| {
        let (weights, total) = (counts * reliabilities, (counts * reliabilities).sum());
        let deviations = x - ((x * weights).sum_along(1) / total).column();
        let freedom = total - (weights * reliabilities).sum() * ddof / total;
        [deviations.dot((deviations * weights).h()) / freedom.max(0.0)]
    })?;
    Ok(covariance)
}

/// The bins of a [`histogram`].
#[derive(Clone, Copy, Debug)]
pub enum Bins {
    /// So many of one width, over the range of this array.
    Even(usize, NodeId),
    /// Those between these rising edges.
    Edges(NodeId),
}

fn even_edges(count: usize, range: Array<'_>) -> Array<'_> {
    let (low, high) = (-(-range).greatest(), range.greatest());
    let margin = low.equals(high).select(0.5, 0.0);
    let (low, high) = (low - margin, high + margin);
    let starts = range.cx.positions(count) * ((high - low) / count as f64) + low;
    range.cx.concatenate(&[starts, high.ravel()], 0)
}

/// The `int64` count, or the sum of the weights, in each bin; and the edges. The last bin holds its upper edge too.
/// With `density`, the result is scaled so that its integral is one.
pub fn histogram(
    builder: &mut Builder,
    x: NodeId,
    bins: Bins,
    weights: Option<NodeId>,
    density: bool,
) -> Result<[NodeId; 2]> {
    require_real(builder, "histogram", x)?;
    let edges = match bins {
        Bins::Edges(edges) => edges,
        Bins::Even(count, range) => {
            roneo_ir::graph::limits::check_shape(&[count], DType::F64)?;
            let float = builder.inexact_type(builder.dtype(x));
            let [edges] = on_floats(builder, [range], |[range]| [even_edges(count, range)])?;
            builder.astype(edges, float)?
        }
    };
    let shape = ShapeText(builder.shape(edges));
    require!(
        matches!(shape.0, [(2..)]),
        "`histogram` needs a vector of two edges or more, not shape {shape}"
    );
    if let Some(known) = builder.astype(edges, DType::F64).and_then(|it| builder.evaluate(it))? {
        require!(
            known.to_vec::<f64>().is_some_and(|edges| edges.is_sorted()),
            "the edges of a histogram must rise"
        );
    }
    let amounts = weights.map_or_else(|| builder.filled(&builder.dims(x), 1, DType::I32), Ok)?;
    if builder.shape(amounts) != builder.shape(x) {
        return Err(builder.mismatch("histogram", x, amounts));
    }
    // Two bins more take what is outside.
    let (count, x, amounts) = (builder.size(edges) - 1, builder.ravel(x)?, builder.ravel(amounts)?);
    let (places, last) = (searchsorted(builder, edges, x.into(), true)?, builder.element(edges, count)?);
    let places = builder.astype(places, DType::I32)?;
    let places = builder.eval(select(x.equals(last), count, places))?;
    let empty = builder.zeros(&[count + 2], builder.dtype(amounts))?;
    let sums = builder.scatter(empty, places, amounts, Some(builder.known().add))?;
    let sums = builder.narrow(sums, 0, 1, count)?;
    if !density {
        return Ok([if weights.is_some() { sums } else { builder.astype(sums, DType::I64)? }, edges]);
    }
    let (widths, total) = (crate::diff(builder, edges, 0)?, builder.combine_last("add", sums, 1)?);
    Ok([builder.eval(call("divide", [sums, widths]) / total)?, edges])
}
