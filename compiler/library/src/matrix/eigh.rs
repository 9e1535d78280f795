//! Eigenvalues and eigenvectors of Hermitian matrices.

use roneo_builder::Builder;
use roneo_ir::Result;
use roneo_ir::graph::NodeId;

use super::householder::tridiagonalise;
use super::jacobi::{Rotation, magnified, pairs};
use super::require_square;
use crate::Triangle;
use crate::algebra::{Array, Point, Rule, on_matrices};

/// Up to this side, Jacobi's method in straight code is quicker than a reduction.
const UNROLLED: usize = 6;
const MOST_SWEEPS: usize = 30;
const NO_CONVERGENCE: &str = "LinAlgError: the eigenvalues did not converge";

/// The eigenvalues in rising order, and the eigenvectors as columns, of the Hermitian matrix that has this triangle.
pub fn eigh(builder: &mut Builder, a: NodeId, triangle: Triangle) -> Result<[NodeId; 2]> {
    require_square(builder, "eigh", a)?;
    on_matrices(builder, "eigh", [a], |[a]| {
        let a = a.cx.unrolled_if(a.dim(0) <= UNROLLED, || {
            let (offsets, lower) = (a.offsets(), if triangle == Triangle::Lower { a } else { a.h() });
            let whole = offsets.above(0.0).select(lower.h(), lower);
            if a.is_complex() { offsets.equals(0.0).select(whole.re(), whole) } else { whole }
        });
        Rule { name: "eigh", forward, back: None }.tie(&[a], a.cx.opaque([a], decompose))
    })
}

fn decompose([a]: [Array<'_>; 1]) -> [Array<'_>; 2] {
    a.cx.unrolled_if(a.dim(0) <= UNROLLED, || {
        let (a, scales) = magnified(a);
        let [values, rows] = if a.cx.is_unrolled() { by_rotations(a) } else { by_qr_sweeps(a) };
        let order = values.rising_order();
        [values.at(order) * scales[0] * scales[1], rows.at(order).t()]
    })
}

/// The eigenvalues, and the eigenvectors as rows.
fn by_rotations(a: Array<'_>) -> [Array<'_>; 2] {
    let (cx, n) = (a.cx, a.dim(0));
    let firsts = [a.upper(0), cx.eye(n, n).complex_if(a.is_complex()), cx.truth(false)];
    let [a, rows, converged] = cx.repeat(MOST_SWEEPS, firsts, |[mut a, mut rows, _]| {
        for (i, j) in pairs(n) {
            let whole = a.offsets().below(0.0).select(a.h(), a);
            let ([first, second, coupling], skipped) = couple(a, i, j);
            let rotation = Rotation::of(first, second, coupling, skipped);
            let [x, y] = rotation.apply(whole.at(i), whole.at(j));
            let x = x.put(i, first - rotation.transfer).put(j, 0.0);
            let y = y.put(j, second + rotation.transfer).put(i, 0.0);
            a = whole.put(i, x).put(j, y).t().put(i, x.conj()).put(j, y.conj()).t().upper(0);
            let [x, y] = rotation.apply(rows.at(i), rows.at(j));
            rows = rows.put(i, x).put(j, y);
        }
        let is_finite = a.diagonal(0).total_size().below(f64::INFINITY);
        let converged = pairs(n).fold(is_finite, |all, (i, j)| all & couple(a, i, j).1);
        ([a, rows, converged], converged)
    });
    cx.fail_if(!converged, NO_CONVERGENCE);
    [a.diagonal(0).re(), rows.conj()]
}

/// Two diagonal elements and what couples them, and whether that is too small to count.
fn couple(a: Array<'_>, i: usize, j: usize) -> ([Array<'_>; 3], Array<'_>) {
    let (first, second, coupling) = (a.at(i).at(i).re(), a.at(j).at(j).re(), a.at(i).at(j));
    let bound = (first * second).abs() * (a.cx.epsilon() / 2.0).powi(2) + a.cx.tiny();
    ([first, second, coupling], coupling.abs2().at_most(bound))
}

/// One where an element beside the diagonal of a [`magnified`] matrix counts, and else zero.
pub(super) fn couplings<'c>(sizes: Array<'c>, beside: Array<'c>) -> Array<'c> {
    let (n, floor) = (sizes.size(), sizes.cx.tiny().sqrt() / sizes.cx.epsilon());
    let bound = (sizes.slice(0, 0, n - 1) + sizes.skip(0, 1)) * (sizes.cx.epsilon() / 2.0) + floor;
    beside.at_most(bound).select(0.0, 1.0)
}

/// The first and the last row of the lowest block that is still coupled, as indices. `ends` is one for each row but the
/// first that may be such a last row. Without one, both are zero.
pub(super) fn lowest_block<'c>(couplings: Array<'c>, ends: Array<'c>) -> [Array<'c>; 2] {
    let rows = couplings.cx.positions(couplings.size() + 1).skip(0, 1);
    let last = (rows * ends).last_position();
    let first = rows.below(last).select(rows - rows * couplings, 0.0).last_position();
    [first.to_index(), last.to_index()]
}

/// The same by the implicit QR method, with Wilkinson's shift.
fn by_qr_sweeps(a: Array<'_>) -> [Array<'_>; 2] {
    let (cx, n) = (a.cx, a.dim(0));
    let [q, d, e] = tridiagonalise(a);
    // `e[k]` couples rows `k - 1` and `k`.
    let e = e.pad(0, 1, 0);
    let [first, last] = coupled_block(d, e);
    let firsts = [d, e, q.t(), first, last];
    let [d, _, rows, _, last] = cx.repeat(MOST_SWEEPS * n, firsts, |[d, e, rows, first, last]| {
        let is_idle = last.equals(0);
        let (corner, coupling) = (d.at(last), e.at(last));
        let half_gap = (d.at(last - 1) - corner) * 0.5;
        let reach = (half_gap.abs() + (half_gap.abs2() + coupling.abs2()).sqrt()).times_sign_of(half_gap);
        let (top, below) = (d.at(first), is_idle.select(0.0, e.at(first + 1)));
        let x = is_idle.select(1.0, top - corner + coupling.abs2() / reach);
        let firsts = [first, x, below, top, below, d, e, rows];
        let [.., d, e, rows] = cx.repeat(n, firsts, |[k, x, bulge, on, off, d, e, rows]| {
            let square = x.abs2() + bulge.abs2();
            let (length, inverse, is_lost) = (square.sqrt(), square.recip(), square.at_most(cx.tiny()));
            let c = is_lost.select(1.0, x * inverse * length);
            let s = is_lost.select(0.0, bulge * inverse * length);
            // After the last row, `further` is not used.
            let (next, further) = (d.at(k + 1), e.at(k + 2));
            let mixed = (next - on) * s + (off + off) * c;
            let (moved, x) = (s * mixed, c * mixed - off);
            let d = d.put(k, on + moved).put(k + 1, next - moved);
            let e = e.put(k, length).put(k + 1, x);
            let (upper, lower) = (rows.at(k), rows.at(k + 1));
            let (upper, lower) = (upper * c + lower * s, lower * c - upper * s);
            let rows = rows.put(k, upper).put(k + 1, lower);
            ([k + 1, x, s * further, next - moved, c * further, d, e, rows], (k + 1).at_least(last))
        });
        let e = e.put(first, 0.0);
        let [first, last] = coupled_block(d, e);
        ([d, e, rows, first, last], last.equals(0))
    });
    cx.fail_if(last.differs(0) | !d.total_size().below(f64::INFINITY), NO_CONVERGENCE);
    [d, rows]
}

fn coupled_block<'c>(d: Array<'c>, e: Array<'c>) -> [Array<'c>; 2] {
    let couplings = couplings(d.abs(), e.skip(0, 1).abs());
    lowest_block(couplings, couplings)
}

fn forward<'c>(at: &Point<'c>, changes: &[Array<'c>]) -> Vec<Array<'c>> {
    let (values, vectors) = (at.results[0], at.results[1]);
    let moved = changes[0].dot(vectors);
    vec![(vectors.conj() * moved).sum_along(0), vectors.dot(vectors.h().dot(moved).over_gaps(values))]
}
