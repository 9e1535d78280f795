//! Cholesky factors and triangular solves.
//!
//! Small matrices are unrolled, and touch only their triangle. A larger one is split in halves: the block below the
//! diagonal is a matrix product, and the one above it is never touched. Only a large half is a loop over whole rows.

use roneo_builder::{Builder, Formula, call, select};
use roneo_ir::Result;
use roneo_ir::graph::{NodeId, Operation};
use roneo_types::Literal;

use crate::reduce::Reduction;
use crate::{index, reduce, shape};

/// The largest side that is unrolled.
const UNROLLED: usize = 10;

/// The four blocks of a square matrix, by rows.
fn quarters(builder: &mut Builder, a: NodeId) -> Result<[NodeId; 4]> {
    let ([top, bottom], mut all) = (halves(builder, a, 0)?, [a; 4]);
    all[..2].copy_from_slice(&halves(builder, top, 1)?);
    all[2..].copy_from_slice(&halves(builder, bottom, 1)?);
    Ok(all)
}

fn halves(builder: &mut Builder, x: NodeId, axis: usize) -> Result<[NodeId; 2]> {
    let length = builder.shape(x)[axis];
    Ok([builder.narrow(x, axis, 0, length / 2)?, builder.narrow(x, axis, length / 2, length - length / 2)?])
}

/// The root of a pivot, or NaN unless it is positive.
fn pivot_root(builder: &mut Builder, pivot: NodeId) -> Result<NodeId> {
    let pivot = if builder.is_complex(pivot) { builder.eval(call("real", [pivot]))? } else { pivot };
    builder.eval(call("sqrt", [select(pivot.above(0), pivot, f64::NAN)]))
}

/// The lower factor, all NaN unless the matrix is positive definite.
pub(crate) fn cholesky(builder: &mut Builder, a: NodeId) -> Result<NodeId> {
    let n = builder.shape(a)[0];
    let factor = if n <= UNROLLED {
        unrolled_cholesky(builder, a, n)?
    } else {
        let whole = |builder: &mut Builder, a: NodeId| match builder.shape(a)[0] {
            n @ ..=UNROLLED => unrolled_cholesky(builder, a, n),
            n => rolled_cholesky(builder, a, n),
        };
        let [first, above, below, last] = quarters(builder, a)?;
        let (first, columns) = (whole(builder, first)?, builder.matrix_transpose(below)?);
        let columns = builder.conjugate(columns)?;
        let solved = substitute_whole(builder, first, columns, false, None)?;
        let below = builder.matrix_transpose(solved)?;
        let below = builder.conjugate(below)?;
        let rest = last - builder.matmul(below, solved)?;
        let rest = builder.eval(rest)?;
        let rows = [[first, builder.zeros_like(above)?], [below, whole(builder, rest)?]];
        let [top, bottom] = rows.map(|row| builder.concatenate(&row, 1));
        builder.concatenate(&[top?, bottom?], 0)?
    };
    // A bad pivot reaches the last one. Adding -0 changes nothing.
    let last = builder.element(factor, n * n - 1)?;
    if builder.is_complex(a) {
        return builder.eval(select(last.equals(last), factor, last));
    }
    let poison = builder.eval(select(last.equals(last), -0.0, last))?;
    if n > UNROLLED {
        return builder.eval(factor + poison);
    }
    let elements: Vec<NodeId> =
        builder.elements(factor)?.into_iter().map(|x| builder.eval(x + poison)).collect::<Result<_>>()?;
    builder.pack_as(&elements, &[n, n])
}

fn unrolled_cholesky(builder: &mut Builder, a: NodeId, n: usize) -> Result<NodeId> {
    let (dtype, mut reciprocals) = (builder.dtype(a), Vec::new());
    let mut factor = vec![builder.zeros(&[], dtype)?; n * n];
    for (row, column) in (0..n).flat_map(|row| (0..=row).map(move |column| (row, column))) {
        let mut rest = builder.element(a, row * n + column)?;
        for earlier in 0..column {
            let other = builder.conjugate(factor[column * n + earlier])?;
            rest = builder.eval(rest - factor[row * n + earlier] * other)?;
        }
        factor[row * n + column] = if row == column {
            // As in LAPACK, one division serves a column. The reciprocal of a root is never out of range.
            let root = pivot_root(builder, rest)?;
            reciprocals.push(builder.eval(Formula::from(1) / root)?);
            builder.convert(root, dtype)?
        } else {
            builder.eval(rest * reciprocals[column])?
        };
    }
    builder.pack_as(&factor, &[n, n])
}

/// Makes the transpose of the factor, a row at a time.
fn rolled_cholesky(builder: &mut Builder, a: NodeId, n: usize) -> Result<NodeId> {
    let (columns, numbers, empty) = (builder.matrix_transpose(a)?, builder.iota(n)?, builder.zeros_like(a)?);
    let [upper] = builder.fold_loop(n, false, [empty], |builder, j, [upper]| {
        let weights = index::take(builder, upper, j.into(), 1)?;
        let weights = builder.conjugate(weights)?;
        let rest = builder.take_row(columns, j)? - builder.matmul(weights, upper)?;
        let rest = builder.eval(rest)?;
        let pivot = builder.take_row(rest, j)?;
        let root = pivot_root(builder, pivot)?;
        let row = builder.eval(select(
            numbers.above(j),
            rest * (Formula::from(1) / root),
            select(numbers.equals(j), root, 0),
        ))?;
        Ok([builder.put_row(upper, j, row)?])
    })?;
    builder.matrix_transpose(upper)
}

/// The operands of a node that applies the op of this name.
fn operands(builder: &Builder, name: &str, x: NodeId) -> Option<[NodeId; 3]> {
    let Operation::Apply(overload, operands) = builder.graph()[x].operation else { return None };
    (builder.ops()[overload.op].name == name).then_some(operands)
}

/// An element of a factor as [`cholesky`] had it before it added -0 or NaN, and that term.
fn without_poison(builder: &Builder, x: NodeId) -> Option<(NodeId, NodeId)> {
    let [a, b, _] = operands(builder, "add", x)?;
    let is_poison = |term: NodeId| {
        operands(builder, "where", term).is_some_and(|[test, usual, last]| {
            let is_negative_zero =
                [(-0.0_f32).into(), (-0.0_f64).into()].map(Some).contains(&builder.as_scalar(usual));
            is_negative_zero
                && operands(builder, "equal", test)
                    .is_some_and(|[left, right, _]| left == last && right == last)
        })
    };
    [(a, b), (b, a)].into_iter().find(|&(_, term)| is_poison(term))
}

/// Solves a triangular system, upward if `upper`. All of the result is NaN if the diagonal has a zero.
pub(crate) fn substitute(builder: &mut Builder, a: NodeId, b: NodeId, upper: bool) -> Result<NodeId> {
    let (n, diagonal) = (builder.shape(a)[0], shape::diagonal(builder, a, 0, [0, 1])?);
    if n <= UNROLLED {
        let mut regular = Formula::from(true);
        for position in 0..n {
            // A factor's diagonal is positive, or all NaN.
            let pivot = builder.element(a, position * (n + 1))?;
            if root_of(builder, pivot).is_none() {
                regular = regular & pivot.differs(0);
            }
        }
        let regular = builder.eval(regular)?;
        return substitute_whole(builder, a, b, upper, Some(regular));
    }
    let regular = reduce::reduce_last(builder, Reduction::All, diagonal, 1)?;
    let ([first, above, below, last], [top, bottom]) = (quarters(builder, a)?, halves(builder, b, 0)?);
    let ([first, beside, last], [top, bottom]) =
        if upper { ([last, above, first], [bottom, top]) } else { ([first, below, last], [top, bottom]) };
    let early = substitute_whole(builder, first, top, upper, Some(regular))?;
    let rest = bottom - builder.matmul(beside, early)?;
    let rest = builder.eval(rest)?;
    let late = substitute_whole(builder, last, rest, upper, None)?;
    builder.concatenate(&if upper { [late, early] } else { [early, late] }, 0)
}

/// The root that a pivot of a factor is, unless that factor is NaN.
fn root_of(builder: &Builder, pivot: NodeId) -> Option<NodeId> {
    let (root, _) = without_poison(builder, pivot)?;
    let [test, square, otherwise] = operands(builder, "where", operands(builder, "sqrt", root)?[0])?;
    let is = |x: NodeId, test: fn(f64) -> bool| matches!(builder.as_scalar(x).map(|x| x.to_literal()), Some(Literal::Float(x)) if test(x));
    let is_guarded = operands(builder, "greater", test)
        .is_some_and(|[left, zero, _]| left == square && is(zero, |x| x == 0.0));
    (is_guarded && is(otherwise, f64::is_nan)).then_some(root)
}

/// Solves a row at a time. The first row feeds all others, so a NaN there, unless `regular`, reaches every element.
fn substitute_whole(
    builder: &mut Builder,
    a: NodeId,
    b: NodeId,
    upper: bool,
    regular: Option<NodeId>,
) -> Result<NodeId> {
    let (n, shape) = (builder.shape(a)[0], builder.dims(b));
    let checked = |pivot: NodeId| regular.map_or(pivot.into(), |regular| select(regular, pivot, f64::NAN));
    if n > UNROLLED {
        let (numbers, empty, diagonal) =
            (builder.iota(n)?, builder.zeros_like(b)?, shape::diagonal(builder, a, 0, [0, 1])?);
        let [x] = builder.fold_loop(n, upper, [empty], |builder, i, [x]| {
            let solved = if upper { numbers.above(i) } else { numbers.below(i) };
            let weights = select(solved, builder.take_row(a, i)?, 0);
            let weights = builder.eval(weights)?;
            let row = (builder.take_row(b, i)? - builder.matmul(weights, x)?)
                / checked(builder.take_row(diagonal, i)?);
            let row = builder.eval(row)?;
            Ok([builder.put_row(x, i, row)?])
        })?;
        return Ok(x);
    }
    let b = if shape[1] == 1 { builder.ravel(b)? } else { b };
    let order: Vec<usize> = (0..n).map(|i| if upper { n - 1 - i } else { i }).collect();
    let (mut rows, first_pivot) = (vec![b; n], builder.element(a, order[0] * (n + 1))?);
    // The first row takes a factor's NaN, and so the others can use its elements as they were before that.
    let poison = without_poison(builder, first_pivot).map(|parts| parts.1);
    let weight = |builder: &mut Builder, position: usize| -> Result<NodeId> {
        let element = builder.element(a, position)?;
        Ok(without_poison(builder, element)
            .filter(|parts| Some(parts.1) == poison)
            .map_or(element, |parts| parts.0))
    };
    for (solved, &i) in order.iter().enumerate() {
        let mut rest = Formula::from(builder.row(b, i)?);
        for &k in &order[..solved] {
            rest = rest - weight(builder, i * n + k)? * rows[k];
        }
        let (written, pivot) = (builder.element(a, i * (n + 1))?, weight(builder, i * (n + 1))?);
        let pivot = if solved == 0 { checked(pivot) } else { pivot.into() };
        if let Some(poison) = poison.filter(|_| solved == 0) {
            rest = rest + poison;
        }
        // As in BLAS, one division serves several right-hand sides. A factor has its reciprocals already.
        let multiplies = shape[1] > 1 || root_of(builder, written).is_some();
        rows[i] = builder.eval(if multiplies { rest * (Formula::from(1) / pivot) } else { rest / pivot })?;
    }
    let x = builder.stack(&rows.into_iter().map(Into::into).collect::<Vec<_>>(), 0)?;
    builder.with_shape(x, &shape)
}
