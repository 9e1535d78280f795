//! The derivatives of a solution: those of the equations that it meets while the same limits hold it.

use super::Problem;
use crate::algebra::{Array, Point, Rule};

/// Its operands are a problem's parts. Its results are `x`, the multipliers of the limits and of the equalities, the
/// selection of the held limits, and which equalities are independent.
pub(super) const RULE: Rule = Rule { name: "qp", forward, back: None };

fn forward<'c>(at: &Point<'c>, changes: &[Array<'c>]) -> Vec<Array<'c>> {
    let (problem, change) = (Problem::of(&at.operands), Problem::of(changes));
    let [x, multipliers, y, selection, independent] = std::array::from_fn(|k| at.results[k]);
    let (cx, n, slots) = (x.cx, x.size(), selection.dim(0));
    let [selection, independent] = [selection, independent].map(Array::fixed);
    let normals = selection.dot(problem.limited(cx.eye(n, n)));
    let rows = cx.concatenate(&[normals, problem.a * independent.column()], 0);
    // A row that is not in use gets an equation of its own, whose solution is zero.
    let idle = cx.number(1.0) - cx.concatenate(&[selection.abs().sum_along(1), independent], 0);
    let halves = [[problem.p, rows.t()], [rows, cx.eye(idle.size(), idle.size()) * idle]];
    let system = cx.concatenate(&halves.map(|half| cx.concatenate(&half, 1)), 0);
    let (of_rows, bounds) =
        (multipliers.slice(0, 0, problem.g.dim(0)), multipliers.size().saturating_sub(problem.g.dim(0)));
    let force = change.p.dot(x) + change.q + of_rows.dot(change.g) + y.dot(change.a);
    let moved = change.g.dot(x).pad(0, 0, bounds);
    let levels = selection.max(0.0).dot(change.high - moved) + selection.min(0.0).dot(change.low - moved);
    let all = system.solve(cx.concatenate(&[-force, levels, (change.b - change.a.dot(x)) * independent], 0));
    let of_limits = all.slice(0, n, n + slots).dot(selection);
    vec![
        all.slice(0, 0, n),
        of_limits,
        all.skip(0, n + slots),
        selection.zeros_like(),
        independent.zeros_like(),
    ]
}
