//! What the matrices of a quadratic program alone decide. Each part that is constant is found while tracing.

use super::basis::Basis;
use super::{Problem, limited};
use crate::Triangle;
use crate::algebra::Array;

/// With `x = origin + u @ whitening`, the equalities hold and the cost grows as `|u|² / 2`.
pub(super) struct Reduction<'c> {
    /// `b @ right_inverse` is the shortest point that meets the equalities.
    pub right_inverse: Array<'c>,
    /// One for each equality that does not follow from those before it.
    pub independent: Array<'c>,
    pub whitening: Array<'c>,
    /// How far the least point moves against a force.
    pub compliance: Array<'c>,
    /// The weight of the proximal term, which is zero if the cost is definite.
    pub damping: Array<'c>,
    /// The normal of each limit, in `u` and of length one or zero.
    pub normals: Array<'c>,
    /// What each limit is multiplied by to suit its normal.
    pub scales: Array<'c>,
    /// The greatest coefficient of each limit, in `x`.
    pub sizes: Array<'c>,
}

impl<'c> Reduction<'c> {
    pub fn of(problem: Problem<'c>) -> Reduction<'c> {
        let (Problem { p, a, g, .. }, cx) = (problem, problem.p.cx);
        let (right_inverse, independent, [whitening, damping]) = if a.dim(0) == 0 {
            (a, problem.b, cx.opaque([p], whiten_all))
        } else {
            let [right_inverse, independent, mut directions, mut held] = cx.opaque([a], eliminate);
            // Constant equalities leave fewer variables. Otherwise, those that they take are rows of zeros.
            let slots =
                held.known().map(|held| Vec::from_iter((0..held.len()).filter(|slot| held[*slot] == 0.0)));
            if let Some(free) = slots.filter(|free| !free.is_empty()) {
                [directions, held] = [directions, held].map(|x| x.at(cx.indices(free.iter().copied())));
            }
            (right_inverse, independent, cx.opaque([p, directions, held], whiten_free))
        };
        let [compliance] = cx.opaque([whitening], |[whitening]| [whitening.t().dot(whitening)]);
        let has_bounds = problem.has_bounds();
        let [normals, scales, sizes] =
            cx.opaque([g, whitening], |[g, whitening]| normalise(g, has_bounds, whitening));
        Reduction { right_inverse, independent, whitening, compliance, damping, normals, scales, sizes }
    }
}

/// The right inverse, which equalities are independent, the directions that they leave free, and which of those are none.
fn eliminate([a]: [Array<'_>; 1]) -> [Array<'_>; 4] {
    let (cx, scales) = (a.cx, a.abs2().sum_along(1).sqrt().recip_or_zero());
    let Basis { rows, held } = Basis::empty(cx, a.dim(1));
    let ([rows, held], [slots]) = cx.scan(a.dim(0), false, [rows, held], |k, [rows, held]| {
        let basis = Basis { rows, held };
        let (basis, slot) = basis.extended(basis.split(a.at(k) * scales.at(k)));
        ([basis.rows, basis.held], [slot])
    });
    let duals = rows.at(slots.first_greatest().to_index());
    let independent = slots.sum_along(1);
    [duals * (scales * independent).column(), independent, rows * (cx.number(1.0) - held).column(), held]
}

/// The greatest curvature along an axis, or one if there is none.
fn stiffness(cost: Array<'_>) -> Array<'_> {
    let greatest = cost.diagonal(0).abs().greatest();
    greatest.equals(0.0).select(1.0, greatest)
}

fn whiten_all([p]: [Array<'_>; 1]) -> [Array<'_>; 2] {
    whiten(p, stiffness(p), p.cx.number(0.0))
}

/// Along what the equalities leave free, a cost may be flat but for the rounding of `p` and of the directions.
fn whiten_free([p, directions, held]: [Array<'_>; 3]) -> [Array<'_>; 2] {
    let (cx, size, reduced) = (p.cx, held.size(), directions.dot(p).dot(directions.t()));
    let terms = (directions.abs().dot(p.abs()) * directions.abs()).sum_along(1);
    let noise = terms * (cx.epsilon() * 16.0) + stiffness(p) * cx.epsilon().powf(1.5);
    let is_flat = reduced.diagonal(0).abs().above(noise).count().equals(0.0);
    let scale = is_flat.select(stiffness(p), stiffness(reduced));
    let [whitening, damping] = whiten(reduced + cx.eye(size, size) * (held * scale), scale, noise);
    [whitening.dot(directions), damping]
}

/// What makes a cost the identity, and the damping that this needs. The cost's curvature is about `scale` at most, and is
/// none where it is under `noise`.
fn whiten<'c>(cost: Array<'c>, scale: Array<'c>, noise: Array<'c>) -> [Array<'c>; 2] {
    let (cx, n) = (cost.cx, cost.dim(0));
    let inverse_factor = |matrix| {
        let factor = cx.lift([matrix], |builder, [matrix]| crate::cholesky(builder, matrix));
        factor.solve_triangular(cx.eye(n, n), Triangle::Lower)
    };
    let whitening = inverse_factor(cost);
    // The pivots can hide that a cost is singular. The inverse's diagonal tells what each would be if it came last.
    let least = cost.diagonal(0) * cx.epsilon().powf(0.7) + noise;
    let is_clear = (whitening.abs2().sum_along(0) * least).below(1.0);
    cx.amend_if(is_clear.count().below(n as f64), [whitening, cx.number(0.0)], || {
        // Less damping settles sooner, but puts the origin further away, and single precision has few digits to lose.
        let share = if cx.epsilon() > f64::EPSILON { 0.06 } else { cx.epsilon().cbrt() };
        let damping = scale * share + noise.total_size() * 4.0;
        [inverse_factor(cost + cx.eye(n, n) * damping), damping]
    })
}

fn normalise<'c>(g: Array<'c>, has_bounds: bool, whitening: Array<'c>) -> [Array<'c>; 3] {
    let (cx, normals) = (whitening.cx, limited(g, has_bounds, whitening.t()));
    let (lengths, reaches) = (normals.abs2().sum_along(1).sqrt(), whitening.abs2().sum_along(0).sqrt());
    // A limit on what the equalities have fixed has no normal but rounding.
    let noise = limited(g.abs(), has_bounds, reaches) * (cx.epsilon() * 64.0);
    let (is_fixed, bounds) = (lengths.at_most(noise), if has_bounds { g.dim(1) } else { 0 });
    let sizes = cx.concatenate(&[g.abs().greatest_along(1), cx.number(1.0).broadcast(&[bounds])], 0);
    [normals * is_fixed.select(0.0, lengths.recip()).column(), is_fixed.select(1.0, lengths.recip()), sizes]
}
