//! Determinants and cofactors, from the triangle that elimination leaves.

use roneo_types::DType;

use super::{Builder, Formula, Reduction, call, select};
use crate::Result;
use crate::graph::NodeId;

impl Builder {
    /// Whether a number has neither overflowed nor lost digits to underflow.
    fn is_normal(&self, x: NodeId) -> Formula {
        let least =
            if self.dtype(x).real() == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        call("absolute", [x]).at_least(least) & call("isfinite", [x])
    }

    /// `usual`, unless `test` fails; only then is `otherwise` computed.
    fn unless_spoilt(
        &mut self,
        test: Formula,
        usual: NodeId,
        otherwise: impl Fn(&mut Builder) -> Result<NodeId>,
    ) -> Result<NodeId> {
        let test = self.eval(test)?;
        let results = self
            .cond(test, |builder, holds| Ok(vec![if holds { usual } else { otherwise(builder)? }.into()]))?;
        Ok(results[0])
    }

    /// `sign` times the product of a matrix's diagonal.
    pub(super) fn triangle_determinant(&mut self, rows: NodeId, sign: NodeId) -> Result<NodeId> {
        let pivots = self.diagonal(rows, 0, [0, 1])?;
        // A part of the product may leave the type's range though the whole does not. Of three, one pair does not.
        if self.size(pivots) == 3 {
            let [p, q, r] = self.components(pivots, "a diagonal")?;
            let pair = self.eval(p * q)?;
            return self.eval(select(self.is_normal(pair), pair * r, p * r * q) * sign);
        }
        let product = self.reduce_last(Reduction::Prod, pivots, 1)? * sign;
        let product = self.eval(product)?;
        if self.size(pivots) < 3 {
            return Ok(product);
        }
        self.unless_spoilt(self.is_normal(product), product, |builder| {
            let (logarithms, signs) = (
                builder.eval(call("log", [call("absolute", [pivots])]))?,
                builder.eval(call("sign", [pivots]))?,
            );
            let size = call("exp", [builder.reduce_last(Reduction::Sum, logarithms, 1)?]);
            let signs = builder.reduce_last(Reduction::Prod, signs, 1)?;
            builder.eval(size * signs * sign)
        })
    }

    /// The derivative of the determinant by each element.
    pub(super) fn cofactors(&mut self, matrix: NodeId) -> Result<NodeId> {
        let (shape, dtype) = (self.dims(matrix), self.dtype(matrix));
        if shape[0] > 3 {
            return self.cofactors_by_elimination(matrix);
        }
        let flat = match self.elements(matrix)?[..] {
            [_] => self.filled(&[1], true, dtype)?,
            [a, b, c, d] => self.vector([d.into(), -c, -b, a.into()])?,
            ref all => {
                let at = |row: usize, column: usize| all[row % 3 * 3 + column % 3];
                let minor = |i: usize, j: usize| {
                    at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1)
                };
                // Unlike a sum of triple products, these cancel no more than elimination does. They can overflow.
                let minors = self.vector((0..9).map(|position| minor(position / 3, position % 3)))?;
                let (minors, finite) =
                    (self.with_shape(minors, &shape)?, self.eval(call("isfinite", [minors]))?);
                let fit = self.reduce_last(Reduction::All, finite, 1)?;
                self.unless_spoilt(fit.into(), minors, |builder| builder.cofactors_by_elimination(matrix))?
            }
        };
        self.with_shape(flat, &shape)
    }

    /// If row operations `M` turn `A` into the triangle `U`, its adjugate is `det(A) U⁻¹ M`, or `det(M) adj(U) M`.
    fn cofactors_by_elimination(&mut self, a: NodeId) -> Result<NodeId> {
        let n = self.shape(a)[0];
        let parts = [a, self.eye(n, n, 0, self.dtype(a))?];
        let augmented = self.concatenate(&parts, 1)?;
        let [rows, sign] = self.eliminate(augmented)?;
        let (upper, operations) = (self.narrow(rows, 1, 0, n)?, self.narrow(rows, 1, n, n)?);
        let (determinant, inverse) =
            (self.triangle_determinant(upper, sign)?, self.substitute(upper, operations, true)?);
        let (usual, finite) = (self.eval(inverse * determinant)?, self.eval(call("isfinite", [inverse]))?);
        let is_regular = self.is_normal(determinant) & self.reduce_last(Reduction::All, finite, 2)?;
        let adjugate = self.unless_spoilt(is_regular, usual, |builder| {
            let cofactors = builder.triangle_cofactors(upper, sign)?;
            let adjugate = builder.matrix_transpose(cofactors)?;
            builder.matmul(adjugate, operations)
        })?;
        self.matrix_transpose(adjugate)
    }

    /// `sign` times the cofactors of an upper triangle. They grow by a row at a time with no division, so a zero
    /// pivot is no trouble.
    fn triangle_cofactors(&mut self, upper: NodeId, sign: NodeId) -> Result<NodeId> {
        let (n, empty) = (self.shape(upper)[0], self.zeros_like(upper)?);
        let numbers = self.iota(n)?;
        let [cofactors, _] = self.fold_loop(n, false, [empty, sign], |builder, k, [cofactors, minor]| {
            let column = builder.take(upper, k.into(), 1)?;
            let (pivot, above) =
                (builder.take_row(column, k)?, builder.eval(select(numbers.below(k), column, 0))?);
            let row = select(numbers.equals(k), minor, -builder.matmul(above, cofactors)?);
            let (row, scaled) = (builder.eval(row)?, builder.eval(cofactors * pivot)?);
            Ok([builder.put_row(scaled, k, row)?, builder.eval(minor * pivot)?])
        })?;
        Ok(cofactors)
    }
}
