//! Writes each [`Routine`] out: as a loop of whole-row operations, or unrolled for a tiny matrix.

use roneo_builder::{Builder, Formula, call, select};
use roneo_ir::Result;
use roneo_ir::graph::NodeId;

use crate::reduce::Reduction;
use crate::{determinant, index, products, reduce, shape};

/// Triangular work on matrices up to this side is unrolled.
const UNROLLED_TRIANGLE: usize = 6;
/// Elimination is unrolled up to this side and as many right-hand sides.
const UNROLLED_PIVOTING: usize = 4;

/// What is differentiated as a whole. Matrices are square, and right-hand sides are matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Routine {
    /// The lower Cholesky factor.
    Cholesky,
    /// The solution of a system, from the matrix's lower triangle.
    SolveLower,
    /// The solution of a system, from the matrix's upper triangle.
    SolveUpper,
    /// The solution of a system, with partial pivoting.
    Solve,
    /// The determinant.
    Determinant,
    /// The derivative of the determinant by each element.
    Cofactors,
}

/// The routine's result, in plain operations.
pub(crate) fn expand(builder: &mut Builder, routine: Routine, [a, b]: [NodeId; 2]) -> Result<NodeId> {
    match routine {
        Routine::Cholesky => {
            let n = builder.shape(a)[0];
            if n <= UNROLLED_TRIANGLE {
                unrolled_cholesky(builder, a, n)
            } else {
                rolled_cholesky(builder, a, n)
            }
        }
        Routine::SolveLower => substitute(builder, a, b, false),
        Routine::SolveUpper => substitute(builder, a, b, true),
        Routine::Solve => {
            let (n, columns, augmented) =
                (builder.shape(b)[0], builder.shape(b)[1], builder.concatenate(&[a, b], 1)?);
            let [rows, _] = eliminate(builder, augmented)?;
            let (upper, right) = (builder.narrow(rows, 1, 0, n)?, builder.narrow(rows, 1, n, columns)?);
            substitute(builder, upper, right, true)
        }
        Routine::Determinant => {
            let [rows, sign] = eliminate(builder, a)?;
            determinant::triangle_determinant(builder, rows, sign)
        }
        Routine::Cofactors => determinant::cofactors(builder, a),
    }
}

/// The root of a pivot, or NaN unless it is positive.
fn pivot_root(builder: &mut Builder, pivot: NodeId) -> Result<NodeId> {
    let pivot = if builder.is_complex(pivot) { builder.eval(call("real", [pivot]))? } else { pivot };
    builder.eval(call("sqrt", [select(pivot.above(0), pivot, f64::NAN)]))
}

fn unrolled_cholesky(builder: &mut Builder, a: NodeId, n: usize) -> Result<NodeId> {
    let (mut factor, zero) = (builder.elements(a)?, builder.zeros(&[], builder.dtype(a))?);
    for column in 0..n {
        let mut root = zero;
        for row in column..n {
            let mut rest = factor[row * n + column];
            for earlier in 0..column {
                let other = builder.conjugate(factor[column * n + earlier])?;
                rest = builder.eval(rest - factor[row * n + earlier] * other)?;
            }
            if row == column {
                root = pivot_root(builder, rest)?;
            }
            factor[column * n + row] = zero;
            factor[row * n + column] = if row == column {
                builder.convert(root, builder.dtype(a))?
            } else {
                builder.eval(rest / root)?
            };
        }
    }
    // A bad pivot reaches the last one, and from there every element.
    let last = factor[n * n - 1];
    for element in &mut factor[..n * n - 1] {
        *element = builder.eval(select(last.equals(last), *element, last))?;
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
        let row = builder.eval(select(numbers.above(j), rest / root, select(numbers.equals(j), root, 0)))?;
        Ok([builder.put_row(upper, j, row)?])
    })?;
    let (last, lower) = (builder.element(upper, n * n - 1)?, builder.matrix_transpose(upper)?);
    builder.eval(select(last.equals(last), lower, last))
}

/// Solves a triangular system a row at a time, upward if `upper`.
pub(crate) fn substitute(builder: &mut Builder, a: NodeId, b: NodeId, upper: bool) -> Result<NodeId> {
    let (n, diagonal) = (builder.shape(a)[0], shape::diagonal(builder, a, 0, [0, 1])?);
    if n > UNROLLED_TRIANGLE {
        let (numbers, empty, regular) = (
            builder.iota(n)?,
            builder.zeros_like(b)?,
            reduce::reduce_last(builder, Reduction::All, diagonal, 1)?,
        );
        let [x] = builder.fold_loop(n, upper, [empty], |builder, i, [x]| {
            let solved = if upper { numbers.above(i) } else { numbers.below(i) };
            let weights = select(solved, builder.take_row(a, i)?, 0);
            let weights = builder.eval(weights)?;
            let rest = builder.take_row(b, i)? - builder.matmul(weights, x)?;
            let row = rest / select(regular, builder.take_row(diagonal, i)?, f64::NAN);
            let row = builder.eval(row)?;
            Ok([builder.put_row(x, i, row)?])
        })?;
        return Ok(x);
    }
    let (shape, weights) = (builder.dims(b), builder.elements(a)?);
    let regular = (0..n).fold(Formula::from(true), |regular, i| regular & weights[i * n + i].differs(0));
    let (regular, b) = (builder.eval(regular)?, if shape[1] == 1 { builder.ravel(b)? } else { b });
    let order: Vec<usize> = (0..n).map(|i| if upper { n - 1 - i } else { i }).collect();
    let mut rows = vec![b; n];
    for (solved, &i) in order.iter().enumerate() {
        let rest = order[..solved]
            .iter()
            .fold(Formula::from(builder.row(b, i)?), |rest, &k| rest - weights[i * n + k] * rows[k]);
        // The first row feeds all others, so a NaN there reaches every element.
        let pivot = weights[i * n + i];
        rows[i] =
            builder.eval(rest / if solved == 0 { select(regular, pivot, f64::NAN) } else { pivot.into() })?;
    }
    let x = builder.stack(&rows.into_iter().map(Into::into).collect::<Vec<_>>(), 0)?;
    builder.with_shape(x, &shape)
}

/// Makes the leading square of a matrix upper triangular by row operations; what is below its diagonal is
/// left undefined. Gives that, and the determinant of the operations: 1 or -1.
pub(crate) fn eliminate(builder: &mut Builder, matrix: NodeId) -> Result<[NodeId; 2]> {
    let (n, width, one) =
        (builder.shape(matrix)[0], builder.shape(matrix)[1], builder.convert(1, builder.dtype(matrix))?);
    if n <= UNROLLED_PIVOTING && width <= n + UNROLLED_PIVOTING {
        return unrolled_elimination(builder, matrix, one);
    }
    let numbers = builder.iota(n)?;
    builder.fold_loop(n, false, [matrix, one], |builder, k, [matrix, sign]| {
        let column = index::take(builder, matrix, k.into(), 1)?;
        let sizes = builder.eval(select(numbers.at_least(k), call("absolute", [column]), -1))?;
        let best = reduce::reduce_last(builder, Reduction::ArgMax, sizes, 1)?;
        let best = builder.astype(best, roneo_types::DType::I32)?;
        let (leading, displaced) = (builder.take_row(matrix, best)?, builder.take_row(matrix, k)?);
        let matrix = builder.put_row(matrix, best, displaced)?;
        let matrix = builder.put_row(matrix, k, leading)?;
        let (column, pivot) = (index::take(builder, matrix, k.into(), 1)?, builder.take_row(leading, k)?);
        let factors = builder.eval(select(numbers.above(k) & pivot.differs(0), column / pivot, 0))?;
        let update = products::outer(builder, factors, leading)?;
        Ok([builder.eval(matrix - update)?, builder.eval(select(best.equals(k), sign, -sign))?])
    })
}

fn unrolled_elimination(builder: &mut Builder, matrix: NodeId, mut sign: NodeId) -> Result<[NodeId; 2]> {
    let (shape, mut elements) = (builder.dims(matrix), builder.elements(matrix)?);
    let (n, width) = (shape[0], shape[1]);
    for k in 0..n {
        let (done, below) = elements.split_at_mut((k + 1) * width);
        let leading = &mut done[k * width..];
        for row in below.chunks_mut(width) {
            let swap = builder.eval(call("absolute", [row[k]]).above(call("absolute", [leading[k]])))?;
            sign = builder.eval(select(swap, -sign, sign))?;
            for (upper, lower) in leading.iter_mut().zip(row).skip(k) {
                (*upper, *lower) = (
                    builder.eval(select(swap, *lower, *upper))?,
                    builder.eval(select(swap, *upper, *lower))?,
                );
            }
        }
        for row in below.chunks_mut(width) {
            let factor = builder.eval(select(leading[k].equals(0), 0, row[k] / leading[k]))?;
            for (upper, lower) in leading.iter().zip(row).skip(k + 1) {
                *lower = builder.eval(*lower - factor * *upper)?;
            }
        }
    }
    Ok([builder.pack_as(&elements, &shape)?, sign])
}
