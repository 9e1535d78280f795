//! The singular value decomposition, by one-sided Jacobi rotations after a pivoted QR decomposition.
//!
//! Small singular values come out to full relative accuracy where scaling alone makes them small.

use roneo_builder::Builder;
use roneo_ir::Result;
use roneo_ir::graph::NodeId;

use super::householder::{Reflections, triangularise_with_pivots};
use super::jacobi::{Rotation, magnified, pairs};
use super::qr::{self, Extent, complete_change};
use crate::algebra::{Array, Context, Point, Rule, on_matrices};

/// A matrix whose shorter side is at most this is rotated by straight code.
const UNROLLED: usize = 6;
/// One of at most this many elements is also made square by straight code.
const UNROLLED_ELEMENTS: usize = 42;
const MOST_SWEEPS: usize = 60;

/// `U`, the singular values in falling order, and `Vᴴ`.
pub fn svd(builder: &mut Builder, a: NodeId, extent: Extent) -> Result<[NodeId; 3]> {
    on_matrices(builder, "svd", [a], |[a]| decompose(a, extent))
}

/// The singular values in falling order.
pub fn singular_values(builder: &mut Builder, a: NodeId) -> Result<NodeId> {
    Ok(svd(builder, a, Extent::Reduced)?[1])
}

pub(super) fn decompose(a: Array<'_>, extent: Extent) -> [Array<'_>; 3] {
    if a.dim(0) < a.dim(1) {
        let [u, s, vh] = decompose(a.t(), extent);
        return [vh.t(), s, u.t()];
    }
    Rule { name: "svd", forward, back: None }.tie(&[a], a.cx.opaque([a], |[a]| of_tall(a, extent)))
}

fn of_tall(a: Array<'_>, extent: Extent) -> [Array<'_>; 3] {
    let (cx, m, n) = (a.cx, a.dim(0), a.dim(1));
    let (columns, is_small) = (if extent == Extent::Complete { m } else { n }, n <= UNROLLED);
    cx.unrolled_if(is_small && m * columns <= UNROLLED_ELEMENTS, || {
        let (a, scales) = magnified(a);
        let (q, r) =
            if is_small && m == n { (Reflections::default(), a) } else { triangularise_with_pivots(a) };
        let [turns, values, vh] = cx.unrolled_if(is_small, || of_square(r));
        let u = q.times(cx.block_diagonal(&[turns.h(), cx.eye(m - n, columns - n)]));
        [u, values * scales[0] * scales[1], vh]
    })
}

/// `Uᴴ`, the singular values and `Vᴴ`.
fn of_square(a: Array<'_>) -> [Array<'_>; 3] {
    let (cx, n) = (a.cx, a.dim(0));
    let identity = cx.eye(n, n).complex_if(a.is_complex());
    let [rows, turns, converged] =
        if cx.is_unrolled() { pair_by_pair(a, identity) } else { all_pairs_at_once(a, identity) };
    let squares = rows.abs2().sum_along(1);
    cx.fail_if(!(converged & squares.sum().below(f64::INFINITY)), "LinAlgError: the SVD did not converge");
    let is_spare = turns.abs2().sum_along(1).below(0.5);
    let keys = if rows.dim(0) > n { is_spare.select(1.0, -squares) } else { -squares };
    let order = keys.rising_order().slice(0, 0, n);
    let (values, floor) = (squares.at(order).sqrt(), vanishing_square(cx).sqrt());
    let directions = rows.at(order) * values.at_most(floor).select(0.0, values.recip()).column();
    // A row that has vanished has no direction, so it takes one that is orthogonal to the others.
    let [directions] = cx.amend_if(values.at(n - 1).at_most(floor), [directions], || {
        let [q, r] = qr::factor(directions.t(), Extent::Reduced);
        [q.times_sign_of(r.diagonal(0).re()).t()]
    });
    [turns.at(order), values, directions]
}

/// A row has vanished if the square of its length is at most this: its angles to others are lost in underflow.
fn vanishing_square(cx: &Context<'_>) -> f64 {
    cx.tiny().sqrt() / cx.epsilon()
}

/// The rotation that makes two vectors along the first axis orthogonal, and the square of the cosine between them.
fn orthogonalising<'c>(x: Array<'c>, y: Array<'c>, is_idle: Array<'c>) -> (Rotation<'c>, Array<'c>) {
    let cx = x.cx;
    let (first, second, overlap) =
        (x.abs2().sum_along(0), y.abs2().sum_along(0), (x * y.conj()).sum_along(0));
    let tolerance2 = cx.epsilon().powi(2) * x.dim(0) as f64;
    let has_vanished = first.min(second).at_most(vanishing_square(cx));
    let skipped = overlap.abs2().at_most(first * second * tolerance2) | has_vanished | is_idle;
    (Rotation::of(first, second, overlap, skipped), skipped.select(0.0, overlap.abs2() / (first * second)))
}

/// Whether a sweep has left the rows orthogonal, given the sums of the squares of the cosines that it removed and of
/// the sines that it turned by. What it leaves is their product, so no idle sweep is needed to tell.
fn has_converged<'c>(cosines: Array<'c>, sines: Array<'c>) -> Array<'c> {
    (cosines * (cosines + sines)).at_most(cosines.cx.epsilon().powi(2))
}

/// The rows made orthogonal, `turns` after the same rotations, and whether that has succeeded.
fn pair_by_pair<'c>(rows: Array<'c>, turns: Array<'c>) -> [Array<'c>; 3] {
    let (cx, zero) = (rows.cx, rows.cx.number(0.0));
    cx.repeat(MOST_SWEEPS, [rows, turns, cx.truth(false)], |[rows, turns, _]| {
        let (mut both, mut cosines, mut sines) = ([rows, turns], zero, zero);
        for (i, j) in pairs(rows.dim(0)) {
            let (rotation, cosine) = orthogonalising(both[0].at(i), both[0].at(j), cx.truth(false));
            (cosines, sines) = (cosines + cosine, sines + rotation.sine.abs2());
            both = both.map(|matrix| {
                let [x, y] = rotation.apply(matrix.at(i), matrix.at(j));
                matrix.put(i, x).put(j, y)
            });
        }
        let converged = has_converged(cosines, sines);
        ([both[0], both[1], converged], converged)
    })
}

/// The same, with each lane of a vector on a pair of its own. Rows meet their left and their right neighbours in turn,
/// and each pair changes places, so all meet without a shuffle. An odd number of rows gets one more, of zeros.
fn all_pairs_at_once<'c>(rows: Array<'c>, turns: Array<'c>) -> [Array<'c>; 3] {
    let (cx, n) = (rows.cx, rows.dim(0));
    let (half, size) = (n.div_ceil(2), n * n.div_ceil(2));
    // The even rows as columns, flat and with an element to spare; and the odd ones.
    let halves = |matrix: Array<'c>| {
        let pairs = matrix.pad(0, 0, n % 2).reshape(&[half, 2, n]).move_axis(0, 2);
        [pairs.at(0).ravel().pad(0, 0, 1), pairs.at(1)]
    };
    let round = |shift: usize, [x, y, v, w, cosines, sines]: [Array<'c>; 6]| {
        let evens = |flat: Array<'c>| flat.slice(0, shift, size + shift).reshape(&[n, half]);
        // Shifted, the last lane holds no pair.
        let is_idle = cx.positions(half).at_least((half - shift) as f64);
        let (rotation, cosine) = orthogonalising(evens(x), y, is_idle);
        let [c, s] = [is_idle.select(0.0, rotation.cosine), is_idle.select(1.0, rotation.sine)];
        let [[x, y], [v, w]] = [[x, y], [v, w]].map(|[flat, odds]| {
            let (even, odd) = ((evens(flat) * s.conj() + odds * c).ravel(), odds * s - evens(flat) * c);
            let parts = if shift == 0 { [even, flat.skip(0, size)] } else { [flat.slice(0, 0, 1), even] };
            [cx.concatenate(&parts, 0), odd]
        });
        [x, y, v, w, cosines + cosine, sines + rotation.sine.abs2()]
    };
    let ([x, y], [v, w], zeros) = (halves(rows), halves(turns), cx.zeros(&[half]));
    let [x, y, v, w, converged] = cx.repeat(MOST_SWEEPS, [x, y, v, w, cx.truth(false)], |[x, y, v, w, _]| {
        let [x, y, v, w, cosines, sines] =
            cx.fold(half, false, [x, y, v, w, zeros, zeros], |_, all| round(1, round(0, all)));
        let converged = has_converged(cosines.sum(), sines.sum());
        ([x, y, v, w, converged], converged)
    });
    let whole = |flat: Array<'c>, odds: Array<'c>| {
        cx.concatenate(&[flat.slice(0, 0, size).reshape(&[n, half]).t(), odds.t()], 0)
    };
    [whole(x, y), whole(v, w), converged]
}

fn forward<'c>(at: &Point<'c>, changes: &[Array<'c>]) -> Vec<Array<'c>> {
    let (s, v) = (at.results[1], at.results[2].h());
    let (u, moved) = (at.results[0].slice(1, 0, s.size()), changes[0].dot(v));
    let within = u.h().dot(moved);
    // The Hermitian part turns both sides alike, and the rest turns them against each other.
    let alike = within.hermitian_part().over_gaps(s);
    let against = (within - within.h()) * 0.5 * (s + s.column()).recip_or_zero();
    let mut du = u.dot(alike + against);
    if u.dim(0) > s.size() {
        du = du + (moved - u.dot(within)) * s.recip();
    }
    vec![complete_change(at.results[0], du), (u.conj() * moved).sum_along(0), v.dot(alike - against).h()]
}
