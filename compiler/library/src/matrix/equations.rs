//! Sylvester's, Lyapunov's and Riccati's equations.

use std::ops::Div;

use roneo_builder::{Builder, require};
use roneo_ir::graph::NodeId;
use roneo_ir::{Result, ShapeText};

use super::require_square;
use super::schur::{Schur, solve_shifted};
use crate::algebra::{Array, Point, Rule, on_matrices};

/// Each doubling squares what is left of the error.
const MOST_DOUBLINGS: usize = 64;

fn require_matrix(builder: &Builder, function: &str, name: &str, x: NodeId, shape: [usize; 2]) -> Result<()> {
    let [given, wanted] = [builder.shape(x), &shape].map(ShapeText);
    require!(given.0.ends_with(&shape), "`{function}` needs `{name}` of shape {wanted}, not {given}");
    Ok(())
}

/// The `x` with `a @ x + x @ b == q`, by Bartels and Stewart's method.
pub fn solve_sylvester(builder: &mut Builder, a: NodeId, b: NodeId, q: NodeId) -> Result<NodeId> {
    const NAME: &str = "solve_sylvester";
    let shape = [require_square(builder, a, NAME)?, require_square(builder, b, NAME)?];
    require_matrix(builder, NAME, "q", q, shape)?;
    Ok(on_matrices(builder, NAME, [a, b, q], |[a, b, q]| [sylvester(a, b, q)])?[0])
}

pub(super) fn sylvester<'c>(a: Array<'c>, b: Array<'c>, q: Array<'c>) -> Array<'c> {
    let rule = Rule {
        name: "sylvester",
        forward: |at, d| {
            let x = at.results[0];
            vec![sylvester(at.operands[0], at.operands[1], d[2] - d[0].dot(x) - x.dot(d[1]))]
        },
        back: Some(|at, weights| {
            let (x, of_q) = (at.results[0], sylvester(at.operands[0].h(), at.operands[1].h(), weights[0]));
            vec![-of_q.dot(x.h()), -x.h().dot(of_q), of_q]
        }),
    };
    let x =
        by_triangles([a, b, q], |t, pivot, known, right| solve_shifted(t, pivot, right - known, Div::div));
    rule.tie(&[a, b, q], [x])[0]
}

/// The `x` with `x - a @ x @ b == q`.
fn stein<'c>(a: Array<'c>, b: Array<'c>, q: Array<'c>) -> Array<'c> {
    let rule = Rule {
        name: "stein",
        forward: |at, d| {
            let (a, b, x) = (at.operands[0], at.operands[1], at.results[0]);
            vec![stein(a, b, d[2] + d[0].dot(x).dot(b) + a.dot(x).dot(d[1]))]
        },
        back: Some(|at, weights| {
            let (a, b, x) = (at.operands[0], at.operands[1], at.results[0]);
            let of_q = stein(a.h(), b.h(), weights[0]);
            vec![of_q.dot(x.dot(b).h()), a.dot(x).h().dot(of_q), of_q]
        }),
    };
    let x = by_triangles([a, b, q], |t, pivot, known, right| {
        solve_shifted(t * -pivot, t.cx.number(1.0), right + known.dot(t), Div::div)
    });
    rule.tie(&[a, b, q], [x])[0]
}

/// Solves an equation in which `a` stands left of the unknown and `b` right of it, with both in Schur's form, a row at
/// a time from the last. `row` takes `b`'s triangle, `a`'s pivot, what `a` adds from the later rows, and the row of `q`.
fn by_triangles<'c>(
    all @ [a, b, q]: [Array<'c>; 3],
    row: impl Fn(Array<'c>, Array<'c>, Array<'c>, Array<'c>) -> Array<'c>,
) -> Array<'c> {
    let [[left, s], [right, t]] = [a, b].map(|x| {
        a.cx.opaque([x], |[x]| {
            let schur = Schur::of(x);
            [schur.unitary, schur.triangle]
        })
    });
    let turned = left.h().dot(q.fixed()).dot(right);
    let [y] = a.cx.fold(a.dim(0), true, [turned.zeros_like().complex_if(true)], |i, [y]| {
        [y.put(i, row(t, s.at(i).at(i), s.at(i).dot(y), turned.at(i)))]
    });
    let x = left.dot(y).dot(right.h());
    if all.iter().any(|x| x.is_complex()) { x } else { x.re() }
}

/// The `x` with `a @ x @ aᴴ - x + q == 0`.
pub fn solve_discrete_lyapunov(builder: &mut Builder, a: NodeId, q: NodeId) -> Result<NodeId> {
    const NAME: &str = "solve_discrete_lyapunov";
    require_matrix(builder, NAME, "q", q, [require_square(builder, a, NAME)?; 2])?;
    Ok(on_matrices(builder, NAME, [a, q], |[a, q]| [stein(a, a.h(), q)])?[0])
}

/// The stabilising `x` with `aᴴ x a - x - (aᴴ x b + s) (r + bᴴ x b)⁻¹ (bᴴ x a + sᴴ) + q == 0`, for Hermitian `q` and `r`.
/// The step fails if there is none.
pub fn solve_discrete_are(
    builder: &mut Builder,
    [a, b, q, r]: [NodeId; 4],
    s: Option<NodeId>,
) -> Result<NodeId> {
    const NAME: &str = "solve_discrete_are";
    let (n, m) = (require_square(builder, a, NAME)?, require_square(builder, r, NAME)?);
    let s = s.map_or_else(|| builder.zeros(&[n, m], builder.dtype(a)), Ok)?;
    for (name, x, shape) in [("b", b, [n, m]), ("q", q, [n, n]), ("s", s, [n, m])] {
        require_matrix(builder, NAME, name, x, shape)?;
    }
    let [x] = on_matrices(builder, NAME, [a, b, q, r, s], |[a, b, q, r, s]| {
        let operands = [a, b, q.hermitian_part(), r.hermitian_part(), s];
        let rule = Rule { name: "riccati", forward: change_in_cost, back: None };
        rule.tie(&operands, a.cx.opaque(operands, riccati))
    })?;
    Ok(x)
}

/// For a cost `x` of the next state: the weight of an input, and the best gain.
fn feedback<'c>(problem: &[Array<'c>], x: Array<'c>) -> [Array<'c>; 2] {
    let (a, b, r, s) = (problem[0], problem[1], problem[3], problem[4]);
    let weight = r + b.h().dot(x).dot(b);
    [weight, weight.solve(b.h().dot(x).dot(a) + s.h())]
}

/// The doubling algorithm, which finds the correction to a guess. A positive first guess makes a singular `r` or `q`
/// no trouble, and a second correction removes the rounding of the first.
fn riccati(problem: [Array<'_>; 5]) -> [Array<'_>; 1] {
    let [a, b, q, r, s] = problem;
    let (cx, n, is_complex) = (a.cx, a.dim(0), problem.iter().any(|x| x.is_complex()));
    let (identity, by_input) = (cx.eye(n, n), r.total_size() * b.abs2().sum().recip_or_zero());
    let guess = identity * q.total_size().above(0.0).select(q.total_size(), by_input);
    let [x, is_stable] = cx.fold(2, false, [guess.complex_if(is_complex), cx.truth(false)], |_, [x, _]| {
        let [weight, gain] = feedback(&problem, x);
        let (closed, crossed) = (a - b.dot(gain), s.dot(gain));
        let cost = q + gain.h().dot(r).dot(gain) - crossed - crossed.h() + closed.h().dot(x).dot(closed) - x;
        let firsts = [closed, b.dot(weight.solve(b.h())), cost].map(|x| x.complex_if(is_complex));
        let [power, _, correction] = cx.repeat(MOST_DOUBLINGS, firsts, |[a, g, h]| {
            let both = (identity + g.dot(h)).solve(cx.concatenate(&[a, g], 1));
            let (of_a, of_g) = (both.slice(1, 0, n), both.skip(1, n));
            let [g, h] = [g + a.dot(of_g).dot(a.h()), h + a.h().dot(h).dot(of_a)].map(Array::hermitian_part);
            let a = a.dot(of_a);
            ([a, g, h], !a.total_size().above(cx.epsilon()))
        });
        [(x + correction).hermitian_part(), power.total_size().at_most(cx.epsilon())]
    });
    let is_found = is_stable & x.total_size().below(f64::INFINITY);
    cx.fail_if(!is_found, "LinAlgError: the Riccati equation has no stabilising solution");
    [x]
}

/// The gain is the best, so its own change counts for nothing.
fn change_in_cost<'c>(at: &Point<'c>, d: &[Array<'c>]) -> Vec<Array<'c>> {
    let (x, gain) = (at.results[0], feedback(&at.operands, at.results[0])[1]);
    let closed = at.operands[0] - at.operands[1].dot(gain);
    let half = closed.h().dot(x).dot(d[0] - d[1].dot(gain)) - d[4].dot(gain);
    vec![stein(closed.h(), closed, d[2] + gain.h().dot(d[3]).dot(gain) + half + half.h())]
}
