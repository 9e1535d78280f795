//! The QR decomposition.

use roneo_builder::Builder;
use roneo_ir::Result;
use roneo_ir::graph::NodeId;

use super::householder::triangularise;
use crate::Triangle;
use crate::algebra::{Array, Point, Rule, on_matrices};

/// A matrix of at most this many elements is factored by straight code.
const UNROLLED: usize = 36;

/// How many columns an orthogonal factor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// As many as the matrix's shorter side.
    Reduced,
    /// Enough to be square. The further columns change as little as keeps them orthogonal.
    Complete,
}

/// `Q` with orthonormal columns and the upper triangular `R` whose product is `a`, with LAPACK's signs.
pub fn qr(builder: &mut Builder, a: NodeId, extent: Extent) -> Result<[NodeId; 2]> {
    on_matrices(builder, "qr", [a], |[a]| {
        let factors = a.cx.opaque([a], |[a]| factor(a, extent));
        Rule { name: "qr", forward, back: None }.tie(&[a], factors)
    })
}

pub(super) fn factor(a: Array<'_>, extent: Extent) -> [Array<'_>; 2] {
    let (cx, m, side) = (a.cx, a.dim(0), a.dim(0).min(a.dim(1)));
    let columns = if extent == Extent::Complete { m } else { side };
    cx.unrolled_if(a.size().max(m * columns) <= UNROLLED, || {
        let scales = a.abs1().sum_along(0).power_of_two();
        let (q, r) = triangularise(a * scales.recip());
        [q.matrix(cx, m, columns), (r * scales).pad(0, 0, columns - side)]
    })
}

/// The change in a unitary factor, given that in its first columns.
pub(super) fn complete_change<'c>(factor: Array<'c>, change: Array<'c>) -> Array<'c> {
    let (first, rest) = (factor.slice(1, 0, change.dim(1)), factor.skip(1, change.dim(1)));
    factor.cx.concatenate(&[change, -first.dot(change.h().dot(rest))], 1)
}

fn forward<'c>(at: &Point<'c>, changes: &[Array<'c>]) -> Vec<Array<'c>> {
    let (da, side) = (changes[0], changes[0].dim(0).min(changes[0].dim(1)));
    let (q, r) = (at.results[0].slice(1, 0, side), at.results[1].slice(0, 0, side));
    let x = r.slice(1, 0, side).t().solve_triangular(da.slice(1, 0, side).t(), Triangle::Lower).t();
    let within = q.h().dot(x);
    // `Qᴴ dQ` is skew, and the rest of this is triangular with a real diagonal.
    let below =
        within.offsets().below(0.0).select(within, within.offsets().equals(0.0).select(within * 0.5, 0.0));
    let turn = below - below.h();
    let dq = if q.dim(0) > side { x + q.dot(turn - within) } else { q.dot(turn) };
    let dr = (q.h().dot(da) - turn.dot(r)).upper(0);
    vec![complete_change(at.results[0], dq), dr.pad(0, 0, at.results[1].dim(0).saturating_sub(side))]
}
