//! A basis that is fitted to some independent normals of length one, which come and go.
//!
//! Each row is a *slot*. A held slot has the dual vector of its normal: it lies in the normals' span, its product with its
//! own is one, and with each other, zero. The free slots are an orthonormal basis of the rest of the space. So one product
//! splits a vector into its coefficients and what is left, and each change is a pass over the matrix, with no
//! substitution or rotation that waits on another.

use crate::algebra::{Array, Context};

#[derive(Clone, Copy)]
pub(super) struct Basis<'c> {
    pub rows: Array<'c>,
    /// One for each held slot, and else zero.
    pub held: Array<'c>,
}

/// A vector as a basis sees it.
#[derive(Clone, Copy)]
pub(super) struct Split<'c> {
    /// Its product with each row.
    products: Array<'c>,
    /// Those of the held slots: its coefficients in the normals.
    pub coefficients: Array<'c>,
    /// Those of the free slots.
    rest: Array<'c>,
    /// The square of its distance from the normals' span.
    pub distance2: Array<'c>,
}

impl<'c> Split<'c> {
    /// Whether the vector is far enough from the span to join it.
    pub fn is_independent(self) -> Array<'c> {
        self.distance2.above(self.distance2.cx.epsilon())
    }
}

impl<'c> Basis<'c> {
    pub fn empty(cx: &'c Context<'c>, size: usize) -> Basis<'c> {
        Basis { rows: cx.eye(size, size), held: cx.zeros(&[size]) }
    }

    pub fn split(self, vector: Array<'c>) -> Split<'c> {
        let products = self.rows.dot(vector);
        let coefficients = products * self.held;
        let rest = products - coefficients;
        Split { products, coefficients, rest, distance2: rest.abs2().sum() }
    }

    /// The shortest point whose products with the normals are these, slot by slot.
    pub fn point(self, levels: Array<'c>) -> Array<'c> {
        (levels * self.held).dot(self.rows)
    }

    /// Takes on the normal that was split, unless it is dependent, in the slot after the held ones, which must come first.
    /// Also gives a one at that slot, or zeros.
    pub fn extended(self, split: Split<'c>) -> (Basis<'c>, Array<'c>) {
        let never = self.held.cx.truth(false);
        let basis = self.changed(split, self.held.sum().to_index(), [split.is_independent(), never, never]);
        (basis, basis.held - self.held)
    }

    /// One of three changes at a slot, or none. It `adds` the normal that was split, in a free slot. It `exchanges` a held
    /// normal for the dependent one that was split. It `drops` a held normal, whose own row was split.
    pub fn changed(
        self,
        split: Split<'c>,
        slot: Array<'c>,
        [adds, exchanges, drops]: [Array<'c>; 3],
    ) -> Basis<'c> {
        let (cx, Split { products, coefficients, rest, distance2 }) = (self.rows.cx, split);
        let (unit, old, pivot) = (cx.unit(self.held.size(), slot), self.rows.at(slot), products.at(slot));
        // To add, a reflection of the free rows turns this one towards what is left of the normal.
        let (left, length) = (rest.dot(self.rows), -distance2.sqrt().times_sign_of(pivot));
        let [gain, inverse] = [length * (length - pivot), distance2].map(|x| adds.select(x.recip(), 0.0));
        let over_pivot = (exchanges | drops).select(pivot.recip(), 0.0);
        let of_left = rest * gain + coefficients * inverse;
        let (of_old, old_part) = (adds.select(rest, coefficients), old * (over_pivot - gain * length));
        let kept = drops.select(over_pivot.sqrt(), exchanges.select(over_pivot, adds.select(0.0, 1.0)));
        let (new, others) = (left * inverse + old * kept, cx.number(1.0) - unit);
        Basis {
            rows: self.rows.put(slot, new)
                - ((of_left * others).outer(left) + (of_old * others).outer(old_part)),
            held: self.held + unit * adds.select(1.0, drops.select(-1.0, 0.0)),
        }
    }
}
