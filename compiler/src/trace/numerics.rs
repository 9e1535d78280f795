//! Linear algebra, signals, tables, geometry and derivatives.

use roneo_types::Element;

use super::arrays::forward;
use super::{Inexact, IntoAxes, Norm, Number, Operand, Overlap, Real, Triangle, Values, Var};
use crate::builder::Builder;
use crate::library;

/// Like [`forward`], for methods whose first argument is another value.
macro_rules! forward_pair {
    ($family:ident: $($(#[$doc:meta])* $home:ident::$method:ident($other:ident $(, $name:ident: $type:ty)*);)*) => {
        impl<'t, T: $family> Var<'t, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, $other: impl Operand<'t, T> $(, $name: $type)*) -> Var<'t, T> {
                self.zip($other, |builder, x, other| $home::$method(builder, x, other $(, $name)*))
            }
        )*}
    };
}

forward_pair! { Element:
    /// NumPy's `@`: a vector serves as a row or a column, and leading axes broadcast.
    Builder::matmul(other);
    /// NumPy's `dot`: for vectors and matrices, the same as [`Var::matmul`].
    library::dot(other);
    /// The matrix of each element times each of `other`.
    library::outer(other);
    /// The sum of products over the last axes.
    library::inner(other);
    /// The sum of products over pairs of axes, one of this array's and one of the other's.
    library::tensordot(other, own_axes: &[isize], other_axes: &[isize]);
    /// The dot product of the flattened arrays, this one conjugated.
    library::vdot(other);
    /// The dot products of vectors along an axis, this one's conjugated.
    library::vecdot(other, axis: isize);
    /// The Kronecker product.
    library::kron(other);
}

forward_pair! { Number:
    /// The cross product along the last axis, of length 3.
    library::cross(other);
    /// The convolution of two vectors.
    Builder::convolve(kernel, overlap: Overlap);
    /// The cross-correlation of two vectors.
    library::correlate(other, overlap: Overlap);
}

forward_pair! { Inexact:
    /// The `x` with `self @ x == b`, by elimination with partial pivoting. NaN if the matrix is singular.
    library::solve(b);
    /// The `x` with `self @ x == b`, from one triangle. NaN if the diagonal has a zero.
    library::solve_triangular(b, triangle: Triangle);
    /// The `x` with `a @ x == b`, where `self` is `a.cholesky()`.
    library::cho_solve(b);
    /// The derivative of each element by each element of `x`, of shape `self.shape() + x.shape()`.
    Builder::jacobian(x);
    /// The second derivatives, of shape `self.shape() + x.shape() + x.shape()`.
    Builder::hessian(x);
}

forward_pair! { Real:
    /// The length of `self - other`.
    library::distance(other);
    /// The signed length along another vector.
    library::scalar_projection(onto);
    /// The part that lies along another vector.
    library::vector_projection(onto);
    /// The angle to another vector, from 0 to pi.
    library::angle_between(other);
}

forward! { Inexact -> T:
    /// The lower Cholesky factor, from the lower triangle. NaN unless the matrix is positive definite.
    library::cholesky();
    /// The inverse. NaN if the matrix is singular.
    library::inv();
    /// The determinant.
    library::det();
    /// The matrix multiplied by itself; a negative exponent inverts it first.
    library::matrix_power(exponent: i32);
    /// The vector of length one in the same direction. A zero vector stays zero.
    library::normalize();
    /// The same numbers as a value of their own, by which derivatives can be taken even if they are constant.
    Builder::variable();
    /// The same numbers, with no derivative.
    Builder::stop_gradient();
}

impl<'t, T: Number> Var<'t, T> {
    /// The sum of the main diagonal.
    #[track_caller]
    pub fn trace(self) -> Var<'t, T::Total> {
        self.map(|builder, x| library::trace(builder, x, 0))
    }

    /// The polynomial with these coefficients, highest power first, at each element.
    #[track_caller]
    pub fn polyval(self, coefficients: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip(coefficients, |builder, x, coefficients| library::polyval(builder, coefficients, x.into()))
    }
}

impl<'t, T: Inexact> Var<'t, T> {
    /// The root of the sum of the squares of all elements.
    #[track_caller]
    pub fn norm(self) -> Var<'t, T::Magnitude> {
        self.norm_over(Norm::Euclidean, ..)
    }

    /// A norm along these axes.
    #[track_caller]
    pub fn norm_over(self, norm: Norm, axes: impl IntoAxes) -> Var<'t, T::Magnitude> {
        self.map(|builder, x| library::norm(builder, x, norm, axes.into_axes().as_deref(), false))
    }

    /// The derivative by a value, or by each of a tuple or array of values, in one reverse pass.
    #[track_caller]
    pub fn grad<X: Values<'t>>(self, x: X) -> X {
        let trace = self.tracer();
        trace.replace(&x, trace.attempt(|builder| builder.grad(self.node(), &trace.nodes(&x)?)))
    }

    /// The change when `x` moves along `direction`: the Jacobian times a vector, in one forward pass.
    #[track_caller]
    pub fn jvp(self, x: Var<'t, T>, direction: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip2(x, direction, |builder, [y, x, direction]| builder.jvp(y, &[(x, direction)]))
    }

    /// The derivative of `(self * weights).sum()` by `x`, for fixed weights: a vector times the Jacobian.
    #[track_caller]
    pub fn vjp(self, x: Var<'t, T>, weights: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip2(x, weights, |builder, [y, x, weights]| Ok(builder.vjp(y, &[x], weights)?[0]))
    }
}

impl<'t, T: Real> Var<'t, T> {
    /// Interpolates linearly between `values` at the points of a rising `grid`. Outside it, the end values hold.
    #[track_caller]
    pub fn interp(self, grid: impl Operand<'t, T>, values: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip2(grid, values, |builder, [x, grid, values]| {
            library::interp(builder, x.into(), grid, values, [None; 2])
        })
    }

    /// Interpolates bilinearly at `(self, y)` in a table whose element `[i, j]` is at `x_grid[i]`, `y_grid[j]`.
    #[track_caller]
    pub fn interp2(
        self,
        y: impl Operand<'t, T>,
        x_grid: impl Operand<'t, T>,
        y_grid: impl Operand<'t, T>,
        table: impl Operand<'t, T>,
    ) -> Var<'t, T> {
        let (y, table) = (self.tracer().operand(y).node(), self.tracer().operand(table).node());
        self.zip2(x_grid, y_grid, |builder, [x, x_grid, y_grid]| {
            library::interp2(builder, x.into(), y.into(), x_grid, y_grid, table)
        })
    }

    /// Turns a 3-vector about an axis of any length, right-handed, by an angle in radians.
    #[track_caller]
    pub fn rotate_vector(self, axis: impl Operand<'t, T>, angle: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip2(axis, angle, |builder, [v, axis, angle]| {
            library::rotate_vector(builder, v, axis, angle.into())
        })
    }

    /// Turns each point `(self, y)` anticlockwise in its plane, by an angle in radians.
    #[track_caller]
    pub fn rotate_plane(self, y: impl Operand<'t, T>, angle: impl Operand<'t, T>) -> [Var<'t, T>; 2] {
        let trace = self.tracer();
        let (y, angle) = (trace.operand(y).node(), trace.operand(angle).node());
        trace.replace(
            &[self; 2],
            trace.attempt(|builder| {
                library::rotate_plane(builder, self.node(), y, angle.into()).map(Vec::from)
            }),
        )
    }
}
