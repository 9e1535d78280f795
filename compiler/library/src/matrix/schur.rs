//! The Schur decomposition, by Francis's double shifts. A real matrix stays real until only blocks of two are left.

use super::eigh::{couplings, lowest_block};
use super::householder::hessenberg;
use super::jacobi::magnified;
use crate::algebra::Array;

const MOST_SWEEPS: usize = 30;
/// After this many sweeps that split nothing off, one takes other shifts.
const PATIENCE: usize = 10;

/// `a == unitary @ triangle @ unitaryᴴ`, all complex.
pub(super) struct Schur<'c> {
    pub unitary: Array<'c>,
    pub triangle: Array<'c>,
    /// The triangle's diagonal. Those of a real matrix are exactly real, or exact pairs with the upper one first.
    pub values: Array<'c>,
}

impl<'c> Schur<'c> {
    pub fn of(a: Array<'c>) -> Schur<'c> {
        let (a, [gain, scale]) = magnified(a);
        let [q, h] = hessenberg(a);
        let [rows, h] = if a.dim(0) > 2 { sweep_to_blocks(q.h(), h) } else { [q, h] };
        a.cx.fail_if(!h.total_size().below(f64::INFINITY), NO_CONVERGENCE);
        let Schur { unitary, triangle, values } = split_blocks(rows, h);
        Schur { unitary, triangle: triangle * gain * scale, values: values * gain * scale }
    }
}

const NO_CONVERGENCE: &str = "LinAlgError: the eigenvalues did not converge";

/// For each row but the first, one if it is coupled to the row above.
fn coupled(h: Array<'_>) -> Array<'_> {
    couplings(h.diagonal(0).abs1(), h.diagonal(-1).abs1())
}

/// The first and last rows of the lowest block of more than two.
fn large_block(h: Array<'_>) -> [Array<'_>; 2] {
    let couplings = coupled(h);
    lowest_block(couplings, couplings * couplings.slice(0, 0, couplings.size() - 1).pad(0, 1, 0))
}

fn element<'c>(h: Array<'c>, row: Array<'c>, column: Array<'c>) -> Array<'c> {
    h.at(row).at(column)
}

/// With a zero where a row is coupled to the one above, if there are both.
fn cut<'c>(h: Array<'c>, row: Array<'c>) -> Array<'c> {
    let n = h.dim(0);
    if h.cx.is_unrolled() {
        return (h.offsets().equals(-1.0) & h.cx.indices(0..n).column().equals(row)).select(0.0, h);
    }
    // Otherwise a corner that is zero anyway takes the store.
    let place = (row.above(0) & row.below(n)).select(row * (n + 1) - 1, n * (n - 1));
    h.ravel().put(place, 0.0).reshape(&[n, n])
}

/// Half the gap between the diagonal elements of `[[a, b], [c, d]]` plus the root that does not cancel it: an
/// eigenvalue minus `d`. Also the square of that root.
fn greater_offset<'c>(half_gap: Array<'c>, product: Array<'c>, complex: bool) -> [Array<'c>; 2] {
    let square = half_gap * half_gap + product;
    let root = square.complex_if(complex).sqrt();
    [half_gap + root.times_sign_of((half_gap.conj() * root).re()), square]
}

/// The first column of `(h - shift)(h - other shift)` within a block, up to its scale.
fn first_bulge<'c>(h: Array<'c>, first: Array<'c>, last: Array<'c>, is_stalled: Array<'c>) -> [Array<'c>; 3] {
    let at = |row, column| element(h, row, column);
    let (upper, lower) = (at(last - 1, last - 1), at(last, last));
    let product = at(last - 1, last) * at(last, last - 1);
    // Of two shifts that are no complex pair, the nearer serves twice.
    let [offset, square] = greater_offset((upper - lower) * 0.5, product, false);
    let is_pair = if h.is_complex() { square.abs1().below(0.0) } else { square.below(0.0) };
    let nearer = lower - product * offset.recip_or_zero();
    let kick = at(last, last - 1).abs1() + at(last - 1, last - 2).abs1();
    let [upper, lower] =
        [upper, lower].map(|x| is_stalled.select(lower + kick * 0.75, is_pair.select(x, nearer)));
    let product = is_stalled.select(kick.abs2() * -0.4375, is_pair.select(product, 0.0));
    let (top, below) = (at(first, first), at(first + 1, first));
    let (r, s) = (upper - top, lower - top);
    let second = at(first + 1, first + 1) - top - r - s;
    let bulge =
        [r * s - product + at(first, first + 1) * below, second * below, at(first + 2, first + 1) * below];
    let scale = (bulge[0].abs1() + bulge[1].abs1() + bulge[2].abs1()).power_of_two().recip();
    bulge.map(|part| part * scale)
}

/// A reflection of three rows that takes a vector to a multiple of its first axis.
struct Reflection<'c> {
    tail: [Array<'c>; 2],
    gain: Array<'c>,
}

impl<'c> Reflection<'c> {
    fn of([x, y, z]: [Array<'c>; 3]) -> Reflection<'c> {
        let rest = y.abs2() + z.abs2();
        let (is_needless, length) =
            (rest.at_most(x.cx.tiny()), (x.abs2() + rest).sqrt().times_sign_of(x.re()));
        let inverse = (x + length).recip();
        Reflection {
            tail: [y, z].map(|part| is_needless.select(0.0, part * inverse)),
            gain: is_needless.select(0.0, (x + length).conj() / length),
        }
    }

    fn conj(&self) -> Reflection<'c> {
        Reflection { tail: self.tail.map(Array::conj), gain: self.gain.conj() }
    }

    /// Reflects three rows, and scales the lower two by `mask`. The third may be past the end, if unchanged.
    fn apply(&self, matrix: Array<'c>, three: [Array<'c>; 3], mask: Array<'c>) -> Array<'c> {
        let ([a, b, c], [v, w]) = (three.map(|i| matrix.at(i)), self.tail);
        let overlap = (a + b * v.conj() + c * w.conj()) * self.gain;
        let [a, b, c] = [a - overlap, (b - overlap * v) * mask, (c - overlap * w) * mask];
        matrix.put(three[2], c).put(three[1], b).put(three[0], a)
    }
}

/// Sweeps until no block has more than two rows. `rows` takes the same reflections as the rows of `h`.
fn sweep_to_blocks<'c>(rows: Array<'c>, h: Array<'c>) -> [Array<'c>; 2] {
    let (cx, n, one) = (h.cx, h.dim(0), h.cx.number(1.0));
    let [first, last] = large_block(h);
    let firsts = [rows, h, first, last, cx.number(1)];
    let [rows, h, _, last, _] =
        cx.repeat(MOST_SWEEPS * n.max(10), firsts, |[rows, h, first, last, tries]| {
            // Three rows can hold only one block.
            let first = if n == 3 { cx.number(0) } else { first };
            let (is_idle, is_stalled) = (last.equals(0), tries.equals(PATIENCE));
            let [x, y, z] = first_bulge(h, first, if n == 3 { cx.number(2) } else { last }, is_stalled)
                .map(|part| is_idle.select(0.0, part));
            let h = cut(cut(h, first), is_idle.select(0, last + 1));
            let chase = |k: Array<'c>, [x, y, z, rows, h]: [Array<'c>; 5]| {
                let (reflection, three) = (Reflection::of([x, y, z]), [k, k + 1, k + 2]);
                let h = reflection.apply(h, three, cx.ones_from(n, k));
                let h = reflection.conj().apply(h.t(), three, one).t();
                let [x, y, z] = [k + 1, k + 2, k + 3].map(|i| i.at_most(last).select(element(h, i, k), 0.0));
                [x, y, z, reflection.apply(rows, three, one), h]
            };
            let [rows, h] = if cx.is_unrolled() {
                // Outside the block there is no bulge, so a step changes nothing.
                let zero = cx.number(0.0);
                let [.., rows, h] =
                    cx.fold(n - 1, false, [zero, zero, zero, rows, h], |k, [a, b, c, rows, h]| {
                        let pick = |(new, old): (Array<'c>, Array<'c>)| k.equals(first).select(new, old);
                        let [a, b, c] = [(x, a), (y, b), (z, c)].map(pick);
                        let [x, y, z, rows, h] = chase(k, [a, b, c, rows, h]);
                        let [x, y, z] = [x, y, z].map(|part| k.at_least(first).select(part, 0.0));
                        [x, y, z, rows, h]
                    });
                [rows, h.upper(-1)]
            } else {
                let [.., rows, h] = cx.repeat(n, [first, x, y, z, rows, h], |[k, carries @ ..]| {
                    let [x, y, z, rows, h] = chase(k, carries);
                    ([k + 1, x, y, z, rows, h], (k + 1).at_least(last))
                });
                [rows, h]
            };
            let [first, new_last] = large_block(h);
            let tries = (is_stalled | new_last.differs(last)).select(1, tries + 1);
            ([rows, h, first, new_last, tries], new_last.equals(0))
        });
    cx.fail_if(last.differs(0), NO_CONVERGENCE);
    [rows, h]
}

/// Makes each block of two triangular, all at once. `rows` is the conjugate transpose of the unitary factor so far.
fn split_blocks<'c>(rows: Array<'c>, h: Array<'c>) -> Schur<'c> {
    let (cx, n) = (h.cx, h.dim(0));
    if n == 1 {
        let [unitary, triangle, values] = [rows, h, h.ravel()].map(|x| x.complex_if(true));
        return Schur { unitary, triangle, values };
    }
    let (diagonal, is_block) = (h.diagonal(0), coupled(h));
    let (a, b, c, d) = (diagonal.slice(0, 0, n - 1), h.diagonal(1), h.diagonal(-1), diagonal.skip(0, 1));
    let [offset, square] = greater_offset((a - d) * 0.5, b * c, true);
    let (upper, mut lower) = (d + offset, d - b * c * offset.recip_or_zero());
    if !h.is_complex() {
        lower = square.below(0.0).select(upper.conj(), lower.re());
    }
    // The first column of a block's rotation is the eigenvector `(offset, c)`.
    let inverse = (offset.abs2() + c.abs2()).sqrt().recip();
    let (cosine, sine) = (offset * inverse, c * inverse);
    let (opens, closes) = (is_block.pad(0, 0, 1).above(0.0), is_block.pad(0, 1, 0).above(0.0));
    let by_role = |first: Array<'c>, second: Array<'c>, alone: Array<'c>| {
        opens.select(first.pad(0, 0, 1), closes.select(second.pad(0, 1, 0), alone))
    };
    let (own, other) =
        (by_role(cosine.conj(), cosine, cx.number(1.0)), by_role(sine.conj(), -sine, cx.number(0.0)));
    let partners = (cx.positions(n) + opens.select(1.0, closes.select(-1.0, 0.0))).to_index();
    let rotated = |matrix: Array<'c>| matrix * own.column() + matrix.at(partners) * other.column();
    let (values, triangle) = (by_role(upper, lower, diagonal), rotated(rotated(h).h()).h());
    let triangle = triangle.offsets().equals(0.0).select(values, triangle.upper(0));
    Schur { unitary: rotated(rows).h(), triangle, values }
}

/// The `x` with `x @ (triangle + shift) == right`, for an upper triangle. `divide` takes what is left and a pivot.
pub(super) fn solve_shifted<'c>(
    triangle: Array<'c>,
    shift: Array<'c>,
    right: Array<'c>,
    divide: impl Fn(Array<'c>, Array<'c>) -> Array<'c>,
) -> Array<'c> {
    let (cx, n, pivots) = (triangle.cx, triangle.dim(0), triangle.diagonal(0) + shift);
    let (_, [x]) = cx.scan(n, false, [right.complex_if(true)], |j, [rest]| {
        let x = divide(rest.at(j), pivots.at(j));
        ([rest - triangle.at(j) * x], [x])
    });
    x
}
