//! The exponential, the square root and the unitary factor of a matrix.

use roneo_builder::Builder;
use roneo_ir::Result;
use roneo_ir::graph::NodeId;
use roneo_types::DType;

use super::equations::sylvester;
use super::require_square;
use super::schur::{Schur, solve_shifted};
use super::{Extent, svd};
use crate::algebra::{Array, Point, Rule, on_matrices};

/// The exponential, by a Padé approximant with scaling and squaring.
pub fn expm(builder: &mut Builder, a: NodeId) -> Result<NodeId> {
    require_square(builder, a, "expm")?;
    Ok(on_matrices(builder, "expm", [a], |[a]| [exponential(a)])?[0])
}

fn exponential(a: Array<'_>) -> Array<'_> {
    let rule = Rule {
        name: "expm",
        forward: |at, changes| vec![frechet(at.operands[0], changes[0])],
        back: Some(|at, weights| vec![frechet(at.operands[0].h(), weights[0])]),
    };
    rule.tie(&[a], a.cx.opaque([a], scale_and_square))[0]
}

/// The change in the exponential: a block of that of a matrix twice as large.
fn frechet<'c>(a: Array<'c>, change: Array<'c>) -> Array<'c> {
    let (cx, n, (change, scale)) = (a.cx, a.dim(0), change.normalised());
    let doubled = cx.concatenate(&[cx.concatenate(&[a, change], 1), a.pad(1, n, 0)], 0);
    exponential(doubled).slice(0, 0, n).skip(1, n) * scale
}

fn scale_and_square([a]: [Array<'_>; 1]) -> [Array<'_>; 1] {
    let (cx, n) = (a.cx, a.dim(0));
    // Higham's degree for each type and the norm up to which it serves; then how far powers may be scaled up.
    let (degree, reach, headroom) = if cx.float == DType::F32 { (7, 3.92, 16) } else { (13, 4.25, 100) };
    let (unit, size) = a.normalised();
    let square = unit.dot(unit);
    let fourth = square.dot(square);
    let sixth = fourth.dot(square);
    // The norms of powers tell how far the series reaches, which for a matrix far from normal is less than its norm.
    let [by_fourth, by_sixth] = [fourth, sixth].map(|power| power.abs1().sum_along(0).greatest());
    let radius = by_fourth.sqrt().sqrt().max(by_sixth.sqrt().apply("cbrt")).max(0.5f64.powi(headroom));
    let parts = (radius * size * (2.0 / reach)).power_of_two().max(1.0);
    let step = size / parts;
    let step2 = step * step;
    let powers = [cx.eye(n, n), square * step2, fourth * (step2 * step2), sixth * (step2 * step2 * step2)];
    let mut coefficients = vec![1.0];
    for k in 0..degree {
        coefficients.push(coefficients[k] * (degree - k) as f64 / ((2 * degree - k) * (k + 1)) as f64);
    }
    let [even, odd] = [0, 1].map(|parity| {
        let own: Vec<f64> = coefficients.iter().copied().skip(parity).step_by(2).collect();
        let sum = |powers: &[_], own: &[f64]| {
            powers
                .iter()
                .zip(own)
                .rev()
                .fold(cx.zeros(&[n, n]), |sum, (power, c): (&Array<'_>, _)| sum + *power * *c)
        };
        powers[3].dot(sum(&powers[1..], &own[4..])) + sum(&powers, &own[..4])
    });
    let odd = (unit * step).dot(odd);
    let root = (even - odd).solve(odd * 2.0) + powers[0];
    cx.amend_if(parts.above(1.0), [root], || {
        let most = -cx.least().log2() as usize + 1;
        let [power, _] =
            cx.repeat(most, [root, parts], |[x, left]| ([x.dot(x), left * 0.5], left.at_most(2.0)));
        [power]
    })
}

/// The principal square root. The step fails if there is none, or if that of a real matrix is not real.
pub fn sqrtm(builder: &mut Builder, a: NodeId) -> Result<NodeId> {
    require_square(builder, a, "sqrtm")?;
    let rule = Rule { name: "sqrtm", forward: change_in_root, back: None };
    Ok(on_matrices(builder, "sqrtm", [a], |[a]| rule.tie(&[a], a.cx.opaque([a], root)))?[0])
}

fn change_in_root<'c>(at: &Point<'c>, changes: &[Array<'c>]) -> Vec<Array<'c>> {
    vec![sylvester(at.results[0], at.results[0], changes[0])]
}

/// Björck and Hammarling's method: the root of Schur's triangle, a row at a time from the last.
fn root<'c>([a]: [Array<'c>; 1]) -> [Array<'c>; 1] {
    let (cx, n) = (a.cx, a.dim(0));
    let Schur { unitary, triangle, values } = Schur::of(a);
    // Rounding leaves the eigenvalues of a singular matrix on either side of zero, and couples them.
    let noise = a.total_size() * cx.epsilon();
    let values = (values.abs1().at_most(noise) & values.re().below(0.0)).select(0.0, values);
    let (roots, above) = (values.sqrt(), triangle.upper(1));
    let divide = |rest: Array<'c>, pivot: Array<'c>| {
        let is_noise = rest.abs1().at_most(noise) & rest.abs1().at_least(pivot.abs1() * noise.sqrt());
        is_noise.select(0.0, rest / pivot)
    };
    let [root] = cx.fold(n, true, [cx.eye(n, n) * roots], |i, [root]| {
        [root.put(i, solve_shifted(root, roots.at(i), above.at(i), divide) + root.at(i))]
    });
    let root = unitary.dot(root).dot(unitary.h());
    cx.fail_if(!root.total_size().below(f64::INFINITY), "LinAlgError: the matrix has no square root");
    if a.is_complex() {
        return [root];
    }
    let message =
        "LinAlgError: the matrix has a negative eigenvalue, so its root is not real; make it complex first";
    cx.fail_if((values.im().equals(0.0) & values.re().below(0.0)).count().above(0.0), message);
    [root.re()]
}

/// The unitary factor of the polar decomposition. Unlike singular vectors, it has a derivative at repeated values.
pub fn nearest_unitary(builder: &mut Builder, a: NodeId) -> Result<NodeId> {
    require_square(builder, a, "nearest_unitary")?;
    let [unitary] = on_matrices(builder, "nearest_unitary", [a], |[a]| {
        let [u, _, vh] = svd::decompose(a.fixed(), Extent::Reduced);
        Rule { name: "nearest_unitary", forward: change_in_unitary, back: None }.tie(&[a], [u.dot(vh)])
    })?;
    Ok(unitary)
}

fn change_in_unitary<'c>(at: &Point<'c>, changes: &[Array<'c>]) -> Vec<Array<'c>> {
    let unitary = at.results[0];
    let (stretch, within) = (unitary.h().dot(at.operands[0]), unitary.h().dot(changes[0]));
    vec![unitary.dot(sylvester(stretch, stretch, within - within.h()))]
}
