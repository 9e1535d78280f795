//! Eigenvalues and eigenvectors of any square matrix.

use roneo_builder::Builder;
use roneo_ir::Result;
use roneo_ir::graph::NodeId;

use super::require_square;
use super::schur::Schur;
use crate::algebra::{Array, Point, Rule, on_matrices};

/// Up to this side, a real matrix is decomposed by straight code.
const UNROLLED: usize = 4;
const MOST_BALANCINGS: usize = 64;

/// The eigenvalues, in no order, and the eigenvectors as columns of length one whose greatest element is positive.
/// Both are complex. A real matrix's are exactly real or come in exact pairs.
pub fn eig(builder: &mut Builder, a: NodeId) -> Result<[NodeId; 2]> {
    require_square(builder, "eig", a)?;
    on_matrices(builder, "eig", [a], |[a]| {
        let [values, vectors, _] = Rule { name: "eig", forward, back: None }.tie(
            &[a],
            a.cx.opaque([a], |[a]| {
                a.cx.unrolled_if(a.dim(0) <= UNROLLED && !a.is_complex(), || decompose(a))
            }),
        );
        [values, vectors]
    })
}

/// An order of rows and columns that makes the matrix as nearly upper triangular as its zeros allow. The eigenvalues
/// that this isolates come out exactly, even if they are defective.
fn isolating_order(a: Array<'_>) -> Array<'_> {
    let (cx, n) = (a.cx, a.dim(0));
    let links = a.offsets().equals(0.0).select(0.0, a.abs1().above(0.0).select(1.0, 0.0));
    let firsts = [cx.zeros(&[n]), cx.number(n as f64)];
    let [ranks, _] = cx.repeat(n, firsts, |[ranks, rank]| {
        let left = ranks.equals(0.0).select(1.0, 0.0);
        let found =
            left * left.dot(links).equals(0.0).select(-rank, links.dot(left).equals(0.0).select(rank, 0.0));
        ([ranks + found, rank - 1.0], found.total_size().equals(0.0))
    });
    ranks.rising_order()
}

/// `a / scales[:, None] * scales`, whose rows are about as large as its columns, and those powers of two.
pub(super) fn balanced(a: Array<'_>) -> [Array<'_>; 2] {
    let ones = a.cx.number(1.0).broadcast(&[a.dim(0)]);
    a.cx.repeat(MOST_BALANCINGS, [a, ones], |[a, scales]| {
        let (rows, columns) = (a.abs1().sum_along(1), a.abs1().sum_along(0));
        // All move at once, so each goes half of the way.
        let ideal = (rows.sqrt() / columns.sqrt()).sqrt();
        let factors =
            (rows.min(columns).above(0.0)).select((ideal * std::f64::consts::SQRT_2).power_of_two(), 1.0);
        let is_done = !(factors - 1.0).total_size().above(0.0);
        ([a * (factors / factors.column()), scales * factors], is_done)
    })
}

/// The eigenvectors of an upper triangle, as columns that are at most about one in size.
fn triangle_vectors<'c>(triangle: Array<'c>, values: Array<'c>) -> Array<'c> {
    let (cx, n) = (triangle.cx, triangle.dim(0));
    let (above, floor) = (triangle.upper(1), (values.abs1() * cx.epsilon()).max(cx.tiny()));
    cx.fold(n, true, [cx.zeros(&[n, n]).complex_if(true)], |i, [x]| {
        let (sums, gaps) = (above.at(i).dot(x), values - values.at(i));
        let gaps = gaps.abs1().below(floor).select(floor, gaps);
        let shrink = (gaps.abs1() / sums.abs1()).min(1.0);
        [(x * shrink).put(i, sums * shrink / gaps + cx.unit(n, i))]
    })[0]
}

/// The eigenvalues, the eigenvectors, and a one at the greatest element of each.
fn decompose(a: Array<'_>) -> [Array<'_>; 3] {
    let (cx, n, order) = (a.cx, a.dim(0), isolating_order(a));
    let (scaled, scale) = a.at(order).t().at(order).t().normalised();
    let [scaled, scales] = balanced(scaled);
    let Schur { unitary, triangle, values } = Schur::of(scaled);
    let vectors = (unitary.dot(triangle_vectors(triangle, values)) * scales.column())
        .at(order.to_float().rising_order());
    let vectors = vectors * vectors.abs1().sum_along(0).recip();
    let mut anchors = cx.positions(n).column().equals(vectors.abs2().t().first_greatest()).select(1.0, 0.0);
    let mut vectors = vectors * (vectors * anchors).sum_along(0).conj();
    vectors = anchors.above(0.0).select(vectors.re(), vectors);
    if !a.is_complex() {
        let is_second = values.im().below(0.0);
        let [vector, anchor] = [vectors, anchors].map(|x| x.slice(1, 0, n - 1).pad(1, 1, 0));
        vectors = values.im().equals(0.0).select(vectors.re(), is_second.select(vector.conj(), vectors));
        anchors = is_second.select(anchor, anchors);
    }
    [values * scale, vectors / vectors.abs2().sum_along(0).sqrt(), anchors]
}

fn forward<'c>(at: &Point<'c>, changes: &[Array<'c>]) -> Vec<Array<'c>> {
    let (values, vectors, anchors) = (at.results[0], at.results[1], at.results[2]);
    let (inverse, moved) =
        (vectors.solve(vectors.cx.eye(values.size(), values.size())), changes[0].dot(vectors));
    let free = vectors.dot(inverse.dot(moved).over_gaps(values));
    // Each vector keeps its length, and its greatest element stays real.
    let stretch = (vectors.conj() * free).re().sum_along(0);
    let turn = (free.im() * anchors).sum_along(0) / (vectors.re() * anchors).sum_along(0);
    vec![(inverse.t() * moved).sum_along(0), free - vectors * stretch.with_im(turn), anchors.zeros_like()]
}
