//! Decompositions, functions of matrices, quadratic programs and sparse matrices.

use roneo_ir::Result;
use roneo_types::{Complex32, Complex64, Element};

use super::arrays::forward;
use super::{Inexact, Norm, Operand, Real, Trace, Triangle, Var};
use crate::builder::{Builder, Pattern};
use crate::graph::NodeId;
use crate::library::{
    self, Cutoff, Extent, LeastSquares, Qp, QpOptions, QpSolution, Transposition, WarmStart,
};

/// A float or a complex number, with the complex type of its width.
pub trait Field: Inexact {
    /// The type of its eigenvalues and of its Fourier transform.
    type Complex: Inexact;
}

macro_rules! fields {
    ($($field:ty => $complex:ty),*) => {$(impl Field for $field { type Complex = $complex; })*};
}

fields!(f32 => Complex32, f64 => Complex64, Complex32 => Complex32, Complex64 => Complex64);

impl Trace {
    /// Makes several values at once. After a mistake, none names a node.
    #[track_caller]
    pub(super) fn several<const N: usize>(
        &self,
        make: impl FnOnce(&mut Builder) -> Result<[NodeId; N]>,
    ) -> [Option<NodeId>; N] {
        self.attempt(make).map_or([None; N], |nodes| nodes.map(Some))
    }

    /// Solves a convex quadratic program. See [`library::solve_qp`].
    #[track_caller]
    pub fn solve_qp<'t, T: Real>(
        &'t self,
        qp: Qp<Var<'t, T>>,
        options: QpOptions<Var<'t, T>>,
    ) -> QpSolution<Var<'t, T>, Var<'t, bool>, Var<'t, i32>> {
        let [x, solved, status, iterations, z, y, z_box] = self.several(|builder| {
            let node = |x: Var<'t, T>| x.untyped.node_in(self);
            let maybe = |x: Option<Var<'t, T>>| x.map(node).transpose();
            let pair =
                |both: Option<(_, _)>| both.map(|(a, b)| Result::<_>::Ok((node(a)?, node(b)?))).transpose();
            let (inequalities, equalities) = (pair(qp.inequalities)?, pair(qp.equalities)?);
            let (p, q, lower, upper) = (node(qp.p)?, node(qp.q)?, maybe(qp.lower)?, maybe(qp.upper)?);
            let warm_start = match options.warm_start {
                Some(WarmStart::Point(x)) => Some(WarmStart::Point(node(x)?)),
                Some(WarmStart::Multipliers { z, z_box }) => {
                    Some(WarmStart::Multipliers { z: maybe(z)?, z_box: maybe(z_box)? })
                }
                None => None,
            };
            let options = QpOptions {
                warm_start,
                tolerance: options.tolerance,
                max_iterations: options.max_iterations,
            };
            let found =
                library::solve_qp(builder, Qp { p, q, inequalities, equalities, lower, upper }, options)?;
            Ok([found.x, found.solved, found.status, found.iterations, found.z, found.y, found.z_box])
        });
        let [x, z, y, z_box] = [x, z, y, z_box].map(|node| self.wrap(node));
        QpSolution {
            x,
            solved: self.wrap(solved),
            status: self.wrap(status),
            iterations: self.wrap(iterations),
            z,
            y,
            z_box,
        }
    }

    /// The matrix with these matrices on its diagonal.
    #[track_caller]
    pub fn block_diag<'t, T: Element>(&'t self, blocks: &[Var<'t, T>]) -> Var<'t, T> {
        self.build(|builder| library::block_diag(builder, &self.nodes(&blocks.to_vec())?))
    }
}

/// Methods that give the several results of the library's function of the same name.
macro_rules! forward_several {
    ($($(#[$doc:meta])* $method:ident($($name:ident: $type:ty),*) -> ($($result:ident: $output:ty),*);)*) => {
        impl<'t, T: Field> Var<'t, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self $(, $name: $type)*) -> ($(Var<'t, $output>,)*) {
                let [$($result),*] = self.tracer().several(|builder| library::$method(builder, self.node() $(, $name)*));
                ($(self.tracer().wrap($result),)*)
            }
        )*}
    };
}

forward_several! {
    /// `Q` with orthonormal columns and the upper triangular `R` whose product is the matrix.
    qr(extent: Extent) -> (q: T, r: T);
    /// The rising eigenvalues, and the eigenvectors as columns, of the Hermitian matrix that has this triangle.
    eigh(triangle: Triangle) -> (values: T::Magnitude, vectors: T);
    /// The eigenvalues, in no order, and the eigenvectors as columns.
    eig() -> (values: T::Complex, vectors: T::Complex);
    /// `U`, the falling singular values, and `Vᴴ`.
    svd(extent: Extent) -> (u: T, values: T::Magnitude, vh: T);
    /// The determinant's sign, and the logarithm of its magnitude.
    slogdet() -> (sign: T, logarithm: T::Magnitude);
    /// The indices `p`, and the triangles `L` and `U`, such that the matrix is `L[p] @ U`.
    lu() -> (order: i32, lower: T, upper: T);
    /// Both triangles in one matrix, and the exchanges of rows, for [`Var::lu_solve`].
    lu_factor() -> (factors: T, pivots: i32);
}

forward! { Inexact -> T:
    /// The matrix exponential.
    library::expm();
    /// The principal square root of a matrix. The step fails if it has none of this type.
    library::sqrtm();
    /// The unitary factor of the polar decomposition.
    library::nearest_unitary();
}

forward! { Inexact -> T::Magnitude:
    /// The falling singular values.
    library::singular_values();
    /// The matrix's norm times that of its inverse.
    library::condition_number(norm: Norm);
}

impl<'t, T: Inexact> Var<'t, T> {
    /// The cutoff for singular values: this share of the greatest, or by default that of rounding.
    fn cutoff(builder: &mut Builder, relative: Option<f64>) -> Result<Cutoff> {
        let relative = relative.map(|share| builder.scalar(share.into())).transpose()?;
        Ok(Cutoff { absolute: None, relative })
    }

    /// The pseudo-inverse. Singular values up to `cutoff` times the greatest count as zero; by default, those of rounding.
    #[track_caller]
    pub fn pinv(self, cutoff: Option<f64>) -> Var<'t, T> {
        self.map(|builder, a| {
            Self::cutoff(builder, cutoff).and_then(|cutoff| Ok(library::pinv(builder, a, cutoff)?[0]))
        })
    }

    /// How many singular values are above that cutoff.
    #[track_caller]
    pub fn matrix_rank(self, cutoff: Option<f64>) -> Var<'t, i64> {
        self.map(|builder, a| {
            Self::cutoff(builder, cutoff).and_then(|cutoff| library::matrix_rank(builder, a, cutoff))
        })
    }

    /// The shortest `x` of those that bring `self @ x` nearest to `b`, with that cutoff.
    #[track_caller]
    pub fn lstsq(self, b: impl Operand<'t, T>, cutoff: Option<f64>) -> Var<'t, T> {
        self.zip(b, |builder, a, b| {
            let cutoff = Self::cutoff(builder, cutoff)?;
            library::lstsq(builder, a, b, cutoff).map(|LeastSquares { x, .. }| x)
        })
    }

    /// The `x` with `a @ x == b`, where `self` and `pivots` are `a.lu_factor()`.
    #[track_caller]
    pub fn lu_solve(
        self,
        pivots: Var<'t, i32>,
        b: impl Operand<'t, T>,
        transposition: Transposition,
    ) -> Var<'t, T> {
        self.zip(b, |builder, factors, b| {
            library::lu_solve(builder, [factors, pivots.untyped.node_in(self.tracer())?], b, transposition)
        })
    }

    /// The `x` with `self @ x + x @ b == q`.
    #[track_caller]
    pub fn solve_sylvester(self, b: impl Operand<'t, T>, q: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip2(b, q, |builder, [a, b, q]| library::solve_sylvester(builder, a, b, q))
    }

    /// The `x` with `self @ x @ selfᴴ - x + q == 0`.
    #[track_caller]
    pub fn solve_discrete_lyapunov(self, q: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip(q, library::solve_discrete_lyapunov)
    }

    /// The stabilising solution of the discrete Riccati equation of `x = self @ x + b @ u`, with costs `q` and `r`.
    #[track_caller]
    pub fn solve_discrete_are(
        self,
        b: impl Operand<'t, T>,
        q: impl Operand<'t, T>,
        r: impl Operand<'t, T>,
    ) -> Var<'t, T> {
        let r = self.tracer().operand(r);
        self.zip2(b, q, |builder, [a, b, q]| library::solve_discrete_are(builder, [a, b, q, r.node()], None))
    }

    #[track_caller]
    fn sparse(
        self,
        x: Var<'t, T>,
        derive: fn(&mut Builder, NodeId, NodeId) -> Result<(Pattern, NodeId)>,
    ) -> Sparse<'t, T> {
        let trace = self.tracer();
        let (pattern, values) =
            trace.attempt(|builder| derive(builder, self.node(), x.untyped.node_in(trace)?)).unzip();
        Sparse { pattern: pattern.unwrap_or_default(), values: trace.wrap(values) }
    }

    /// The entries that may be other than zero of the Jacobian of the flattened array by the flattened `x`.
    #[track_caller]
    pub fn sparse_jacobian(self, x: Var<'t, T>) -> Sparse<'t, T> {
        self.sparse(x, Builder::sparse_jacobian)
    }

    /// The same for a scalar's second derivatives.
    #[track_caller]
    pub fn sparse_hessian(self, x: Var<'t, T>) -> Sparse<'t, T> {
        self.sparse(x, Builder::sparse_hessian)
    }
}

/// A matrix with a fixed pattern.
#[derive(Clone, Debug)]
pub struct Sparse<'t, T: Element> {
    /// Where its entries are.
    pub pattern: Pattern,
    /// Their values, in the pattern's order.
    pub values: Var<'t, T>,
}

impl<'t, T: Element> Sparse<'t, T> {
    /// The product with a vector or a matrix, in time that follows the entries.
    #[track_caller]
    pub fn matmul(&self, x: impl Operand<'t, T>) -> Var<'t, T> {
        self.values.zip(x, |builder, values, x| library::sparse_matmul(builder, &self.pattern, values, x))
    }

    /// The same matrix with its zeros.
    #[track_caller]
    pub fn to_dense(&self) -> Var<'t, T> {
        self.values.map(|builder, values| library::sparse_to_dense(builder, &self.pattern, values))
    }
}
