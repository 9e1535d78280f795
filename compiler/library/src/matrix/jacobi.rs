//! Jacobi's rotations, which diagonalise a Hermitian matrix of two rows.

use crate::algebra::Array;

/// A rotation, or one for each of several pairs.
#[derive(Clone, Copy)]
pub(super) struct Rotation<'c> {
    pub cosine: Array<'c>,
    pub sine: Array<'c>,
    /// How much the first diagonal element falls, and the second rises.
    pub transfer: Array<'c>,
}

impl<'c> Rotation<'c> {
    /// The least rotation that diagonalises `[[first, coupling], [conj(coupling), second]]`; none if `skipped`.
    pub fn of(first: Array<'c>, second: Array<'c>, coupling: Array<'c>, skipped: Array<'c>) -> Rotation<'c> {
        let (half_gap, square) = ((second - first) * 0.5, coupling.abs2());
        let radius = (half_gap.abs2() + square).sqrt();
        let adjacent = half_gap.abs() + radius;
        // The root and the quotient do not wait for one another.
        let hypotenuse2 = (radius + radius) * adjacent;
        let (hypotenuse, inverse) = (hypotenuse2.sqrt(), hypotenuse2.recip());
        Rotation {
            cosine: skipped.select(1.0, adjacent * inverse * hypotenuse),
            sine: skipped.select(0.0, coupling.times_sign_of(half_gap) * inverse * hypotenuse),
            transfer: skipped.select(0.0, square.times_sign_of(half_gap) / adjacent),
        }
    }

    /// Two rows, rotated.
    pub fn apply(self, x: Array<'c>, y: Array<'c>) -> [Array<'c>; 2] {
        [x * self.cosine - y * self.sine, x * self.sine.conj() + y * self.cosine]
    }
}

/// Every pair of so many rows, in rounds whose pairs have no row in common.
pub(super) fn pairs(n: usize) -> impl Iterator<Item = (usize, usize)> {
    let seats = n.next_multiple_of(2) - 1;
    let round = move |turn: usize| {
        let others = (1..=seats / 2).map(move |k| ((turn + k) % seats, (turn + seats - k) % seats));
        others.chain([(turn, seats)])
    };
    (0..seats).flat_map(round).map(|(i, j)| (i.min(j), i.max(j))).filter(move |(_, j)| *j < n)
}

/// A matrix scaled exactly to the greatest size at which fourth powers are safe, and what undoes that in two factors.
pub(super) fn magnified(a: Array<'_>) -> (Array<'_>, [Array<'_>; 2]) {
    let (a, scale) = a.normalised();
    let gain = if a.cx.epsilon() > f64::EPSILON { 2f64.powi(24) } else { 2f64.powi(240) };
    (a * gain, [a.cx.number(gain.recip()), scale])
}
