//! The builder's functions on arrays, by name. The package's Python half gives them NumPy's signatures.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use roneo::builder::{Arg, Index, Norm, Overlap, Reduction, Triangle};
use roneo::graph::NodeId;
use roneo::{Builder, DType, Error, Literal, Result};

use crate::operands::{Typing, compute};
use crate::setting::Setting;

const OVERLAPS: &[(&str, Overlap)] =
    &[("full", Overlap::Full), ("same", Overlap::Same), ("valid", Overlap::Valid)];

/// The functions that give a list.
const SEVERAL: &[&str] = &["promote", "grad", "vjp", "quaternion_to_axis_angle"];

const DERIVATIVES: &[&str] = &["grad", "vjp", "jvp", "jacobian", "hessian"];

/// Runs the builder's function of this name on arrays or numbers, and on arguments that are fixed.
#[pyfunction]
#[pyo3(signature = (name, operands, *settings))]
pub fn build<'py>(
    name: &str,
    operands: Vec<Bound<'py, PyAny>>,
    settings: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, operands) = (settings.py(), operands.iter().map(Bound::as_borrowed).collect::<Vec<_>>());
    let settings = settings.iter().map(|setting| Setting::of(&setting)).collect::<PyResult<Vec<_>>>()?;
    let typed = settings
        .iter()
        .any(|setting| matches!(setting, Setting::Word(word) if DType::from_name(word).is_some()));
    let typing = match typed {
        true => Typing::Stated,
        false if DERIVATIVES.contains(&name) => Typing::Derived,
        false => Typing::Promoted,
    };
    let mut results = compute(py, &operands, typing, |builder, args| match SEVERAL.contains(&name) {
        true => several(builder, name, args),
        false => Ok(vec![with_literals(builder, name, args, &settings)?]),
    })?;
    if SEVERAL.contains(&name) { Ok(PyList::new(py, results)?.into_any()) } else { Ok(results.remove(0)) }
}

fn nodes(builder: &mut Builder, args: &[Arg]) -> Result<Vec<NodeId>> {
    args.iter().map(|arg| builder.node(*arg)).collect()
}

/// NumPy makes an array of each part before it joins them, so a bare integer does not take a narrow type.
fn as_arrays(builder: &mut Builder, parts: &[Arg]) -> Result<Vec<Arg>> {
    let is_narrow = matches!(builder.result_type(parts), DType::I8 | DType::U8 | DType::I16 | DType::U16);
    let settle = |part: &Arg| match part {
        Arg::Literal(Literal::Int(_)) if is_narrow => builder.node(*part).map(Arg::Node),
        _ => Ok(*part),
    };
    parts.iter().map(settle).collect()
}

fn unknown<T>(name: &str) -> Result<T> {
    Err(Error::Type(format!("`{name}` does not take these arguments")))
}

fn several(b: &mut Builder, name: &str, args: &[Arg]) -> Result<Vec<NodeId>> {
    if name == "promote" {
        return as_arrays(b, args).and_then(|parts| b.promote(&parts));
    }
    match (name, &nodes(b, args)?[..]) {
        ("grad", &[y, ref xs @ ..]) => b.grad(y, xs),
        ("vjp", &[y, weights, ref xs @ ..]) => b.vjp(y, xs, weights),
        ("quaternion_to_axis_angle", &[q]) => Ok(b.quaternion_to_axis_angle(q)?.into()),
        _ => unknown(name),
    }
}

/// A key, each of whose items is `"at"` for the next of `arrays`, `"..."`, `None`, or a slice's three parts.
fn indices(key: &Setting, arrays: &[Arg]) -> Result<Vec<Index>> {
    let mut arrays = arrays.iter();
    let index = |item: &Setting| match (item, item.items()) {
        (Setting::None, _) => Ok(Index::NewAxis),
        (_, [start, stop, step]) => Ok(Index::Slice(
            start.optional(Setting::int)?,
            stop.optional(Setting::int)?,
            step.optional(Setting::int)?.unwrap_or(1),
        )),
        _ if item.word()? == "..." => Ok(Index::Ellipsis),
        _ => arrays.next().map_or_else(|| unknown("index"), |array| Ok(Index::At(*array))),
    };
    key.items().iter().map(index).collect()
}

/// The functions for which it matters that a number is bare.
fn with_literals(b: &mut Builder, name: &str, args: &[Arg], settings: &[Setting]) -> Result<NodeId> {
    // Makes values of the arrays first, so that the builder is free for the call.
    macro_rules! on {
        ($($array:ident),* => $call:expr) => {{ $(let $array = b.node($array)?;)* $call }};
    }
    match (name, args, settings) {
        ("astype", &[x], [dtype]) => b.astype(x, dtype.dtype()?),
        ("stack", parts, [axis]) => as_arrays(b, parts).and_then(|parts| b.stack(&parts, axis.int()?)),
        ("index", &[x, ref at @ ..], [key]) => on!(x => b.index(x, &indices(key, at)?)),
        ("update", &[x, value, ref at @ ..], [key, op]) => {
            let op = op.optional(|op| b.op(op.word()?))?;
            on!(x => b.update(x, &indices(key, at)?, value, op))
        }
        ("take", &[x, at], [axis]) => on!(x => b.take(x, at, axis.int()?)),
        ("pad", &[x, fill], [axis, before, after]) => {
            on!(x => b.pad(x, axis.int()?, [before.length()?, after.length()?], fill))
        }
        ("linspace", &[start, stop], [count, endpoint, dtype]) => {
            b.linspace(start, stop, count.length()?, endpoint.flag()?, dtype.optional(Setting::dtype)?)
        }
        ("searchsorted", &[sorted, x], [side]) => {
            on!(sorted => b.searchsorted(sorted, x, side.one_of(&[("left", false), ("right", true)])?))
        }
        ("interp", &[x, grid, values, ref ends @ ..], [has_left, has_right]) => {
            let (left, right) = (has_left.flag()?, has_right.flag()?);
            let ends = [ends.first().filter(|_| left).copied(), ends.last().filter(|_| right).copied()];
            on!(grid, values => b.interp(x, grid, values, ends))
        }
        ("interp2", &[x, y, xs, ys, table], []) => on!(xs, ys, table => b.interp2(x, y, xs, ys, table)),
        ("polyval", &[coefficients, x], []) => on!(coefficients => b.polyval(coefficients, x)),
        ("rotate_vector", &[v, axis, angle], []) => on!(v, axis => b.rotate_vector(v, axis, angle)),
        ("quaternion_from_euler", &[roll, pitch, yaw], []) => b.quaternion_from_euler([roll, pitch, yaw]),
        ("quaternion_from_axis_angle", &[axis, angle], []) => {
            on!(axis => b.quaternion_from_axis_angle(axis, angle))
        }
        _ => nodes(b, args).and_then(|nodes| on_arrays(b, name, &nodes, settings)),
    }
}

fn reduction(name: &Setting, ddof: &Setting) -> Result<Reduction> {
    use Reduction::*;
    name.one_of(&[
        ("sum", Sum),
        ("prod", Prod),
        ("mean", Mean),
        ("min", Min),
        ("max", Max),
        ("argmin", ArgMin),
        ("argmax", ArgMax),
        ("any", Any),
        ("all", All),
        ("median", Median),
        ("var", Var(ddof.length()?)),
        ("std", Std(ddof.length()?)),
    ])
}

fn on_arrays(b: &mut Builder, name: &str, arrays: &[NodeId], settings: &[Setting]) -> Result<NodeId> {
    // Functions of arrays and integers, which the builder knows by the same names.
    macro_rules! plain {
        ($($function:ident($($array:ident),* $(; $($integer:ident),*)?))*) => {
            match (name, arrays, settings) {
                $((stringify!($function), &[$($array),*], [$($($integer),*)?]) => {
                    return b.$function($($array,)* $($($integer.int()?),*)?);
                })*
                _ => {}
            }
        };
    }
    plain! {
        matrix_transpose(x) swapaxes(x; i, j) roll(x; shift, axis)
        diff(x; axis) diag(x; k) tril(x; k) triu(x; k) trace(x; k) take_along_axis(x, at; axis) take_row(x, at)
        cumsum(x; axis) cumprod(x; axis) sort(x; axis) argsort(x; axis)
        matmul(x, y) dot(x, y) outer(x, y) cross(x, y) cholesky(x) solve(x, y) cho_solve(x, y) inv(x) det(x)
        magnitude(x) normalize(x) distance(x, y) scalar_projection(x, y) vector_projection(x, y) angle_between(x, y)
        quaternion_product(p, q) quaternion_conjugate(q) quaternion_inverse(q) quaternion_normalize(q)
        quaternion_rotate(q, x) quaternion_to_euler(q) stop_gradient(x) jacobian(y, x) hessian(y, x)
    }
    match (name, arrays, settings) {
        ("bitcast", &[x], [dtype]) => b.bitcast(x, dtype.dtype()?),
        ("reshape", &[x], [shape]) => b.reshape(x, &shape.ints()?),
        ("broadcast_to", &[x], [shape]) => b.broadcast_to(x, &shape.lengths()?),
        ("transpose", &[x], [axes]) => b.transpose(x, axes.axes()?.as_deref()),
        ("squeeze", &[x], [axes]) => b.squeeze(x, axes.axes()?.as_deref()),
        ("flip", &[x], [axes]) => b.flip(x, axes.axes()?.as_deref()),
        ("diagonal", &[x], [k, i, j]) => b.diagonal(x, k.int()?, [i.int()?, j.int()?]),
        ("sliding_windows", &[x], [length, axis]) => b.sliding_windows(x, length.length()?, axis.int()?),
        ("tile", &[x], [repeats]) => b.tile(x, &repeats.lengths()?),
        ("repeat", &[x], [count, axis]) => b.repeat(x, count.length()?, axis.int()?),
        ("concatenate", parts, [axis]) => b.concatenate(parts, axis.int()?),
        ("reduce", &[x], [how, axes, keepdims, ddof]) => {
            b.reduce(reduction(how, ddof)?, x, axes.axes()?.as_deref(), keepdims.flag()?)
        }
        ("accumulate", &[x], [op, axis]) => b.accumulate(b.op(op.word()?)?, x, axis.int()?),
        ("tensordot", &[x, y], [of_x, of_y]) => b.tensordot(x, y, &of_x.ints()?, &of_y.ints()?),
        ("norm", &[x], [order, axes, keepdims]) => {
            let norm = order.optional(Setting::float)?.map_or(Norm::Euclidean, Norm::Order);
            b.norm(x, norm, axes.axes()?.as_deref(), keepdims.flag()?)
        }
        ("solve_triangular", &[x, y], [lower]) => {
            b.solve_triangular(x, y, if lower.flag()? { Triangle::Lower } else { Triangle::Upper })
        }
        ("matrix_power", &[x], [exponent]) => match exponent.int()?.try_into() {
            Ok(exponent) => b.matrix_power(x, exponent),
            Err(_) => Err(Error::Shape("the exponent of `matrix_power` does not fit int32".into())),
        },
        ("convolve", &[x, y], [mode]) => b.convolve(x, y, mode.one_of(OVERLAPS)?),
        ("correlate", &[x, y], [mode]) => b.correlate(x, y, mode.one_of(OVERLAPS)?),
        ("quaternion_to_matrix", &[q], [homogeneous]) => b.quaternion_to_matrix(q, homogeneous.flag()?),
        ("jvp", &[y, ref pairs @ ..], []) => {
            b.jvp(y, &pairs.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect::<Vec<_>>())
        }
        ("arange", [], [start, stop, step]) => {
            let is_float = settings.iter().any(|setting| matches!(setting, Setting::Float(_)));
            let dtype = if is_float { DType::F64 } else { DType::I64 };
            b.arange(start.literal()?, stop.literal()?, step.literal()?, Some(dtype))
        }
        ("eye", [], [rows, columns, k]) => b.eye(rows.length()?, columns.length()?, k.int()?, DType::F64),
        _ => unknown(name),
    }
}
