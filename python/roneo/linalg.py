"""Linear algebra, as in `numpy.linalg`.

A singular matrix gives NaN. An iteration that does not converge, as on a NaN, makes the step fail.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from ._convert import Array, Axes, build_with, ndim, shape
from ._native import build, located
from ._numerics import cross, matmul, outer, tensordot, vecdot
from ._ops import op
from ._shapes import matrix_transpose

__all__ = [
    "cho_solve",
    "cholesky",
    "cond",
    "cross",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "vecdot",
    "vector_norm",
]


class EigResult(NamedTuple):
    """Eigenvalues, and eigenvectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    """An orthonormal and an upper triangular factor."""

    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    """A determinant's sign, and the logarithm of its magnitude."""

    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    """Left singular vectors as columns, singular values, and right singular vectors as rows."""

    U: Array
    S: Array
    Vh: Array


def solve(a: Array, b: Array) -> Array:
    """The `x` with `a @ x == b`, by elimination with partial pivoting."""
    return build("solve", [a, b])


def solve_triangular(a: Array, b: Array, *, lower: bool = False) -> Array:
    """The `x` with `a @ x == b`, from one triangle of `a`."""
    return build("solve_triangular", [a, b], bool(lower))


def cholesky(a: Array, *, upper: bool = False) -> Array:
    """The lower triangular `L` with `L @ L.T == a`, or its transpose. NaN unless `a` is positive definite."""
    if upper:
        return op("conjugate")(matrix_transpose(cholesky(op("conjugate")(matrix_transpose(a)))))
    return build("cholesky", [a])


def cho_solve(factor: Array, b: Array) -> Array:
    """The `x` with `a @ x == b`, given `cholesky(a)`."""
    return build("cho_solve", [factor, b])


def inv(a: Array) -> Array:
    """The inverse."""
    return build("inv", [a])


def det(a: Array) -> Array:
    """The determinant."""
    return build("det", [a])


def matrix_power(a: Array, n: int) -> Array:
    """A square matrix multiplied by itself; a negative exponent inverts it first."""
    return build("matrix_power", [a], n)


def multi_dot(arrays: Sequence[Array]) -> Array:
    """The product of several matrices, from left to right."""
    return reduce(matmul, arrays)


def norm(x: Array, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """A vector's norm of any order, or a matrix's of order 'fro', 'nuc', 1, -1, 2, -2, inf or -inf."""
    axes = len(axis) if isinstance(axis, tuple | list) else ndim(x) * (axis is None)
    if isinstance(ord, str) and (ord not in ("fro", "nuc") or axes != 2):
        raise ValueError(located(f"there is no norm {ord!r} over these axes"))
    return build("norm", [x], _order(ord), axis, bool(keepdims))


def _order(order: float | str | None) -> float | str | None:
    return order if order is None or isinstance(order, str) else float(order)


def matrix_norm(x: Array, *, keepdims: bool = False, ord: float | str | None = "fro") -> Array:
    """The norm of each matrix of a stack."""
    return norm(x, ord, (-2, -1), keepdims)


def vector_norm(x: Array, *, axis: int | None = None, keepdims: bool = False, ord: float = 2) -> Array:
    """The norm along an axis, or of all elements as one vector."""
    if axis is not None:
        return norm(x, ord, axis, keepdims)
    return build("reshape", [norm(build("reshape", [x], -1), ord)], [1] * ndim(x) * keepdims)


def qr(a: Array, mode: str = "reduced") -> Any:
    """`Q` with orthonormal columns and the upper triangular `R` whose product is `a`. Mode 'r' gives `R` alone."""
    factors = QRResult(*build("linalg.qr", [a], mode))
    return factors.R if mode == "r" else factors


def eigh(a: Array, UPLO: str = "L") -> EigResult:
    """The rising eigenvalues, and the eigenvectors, of the Hermitian matrix that has this triangle."""
    return EigResult(*build("linalg.eigh", [a], UPLO.upper()))


def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    """The rising eigenvalues of the Hermitian matrix that has this triangle."""
    return eigh(a, UPLO).eigenvalues


def eig(a: Array) -> EigResult:
    """The eigenvalues, in no order, and the eigenvectors. They are always complex: a type cannot depend on data."""
    return EigResult(*build("linalg.eig", [a]))


def eigvals(a: Array) -> Array:
    """The eigenvalues, in no order. They are always complex."""
    return eig(a).eigenvalues


def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """`U`, the falling singular values `S`, and `Vh`, such that `a` is `(U * S) @ Vh`."""
    factors = SVDResult(*build("linalg.svd", [_mirrored(a, hermitian)], bool(full_matrices and compute_uv)))
    return factors if compute_uv else factors.S


def _mirrored(a: Array, hermitian: bool) -> Array:
    """NumPy reads only the lower triangle of what it is told is Hermitian."""
    return (
        build("tril", [a], 0) + op("conjugate")(matrix_transpose(build("tril", [a], -1))) if hermitian else a
    )


def svdvals(x: Array) -> Array:
    """The falling singular values."""
    return svd(x, compute_uv=False)


def with_cutoff(name: str, operands: list[Array], absolute: Array, relative: Array) -> Any:
    """A function that takes singular values up to `absolute + relative * greatest` as zero."""
    return build_with(f"linalg.{name}", operands, (absolute, relative))


def pinv(a: Array, rcond: Array = None, hermitian: bool = False, *, rtol: Array = ...) -> Array:
    """The pseudo-inverse. Singular values up to `rcond` times the greatest count as zero."""
    if rcond is None:
        rcond = 1e-15 if rtol is ... else rtol
    elif rtol is not ...:
        raise ValueError(located("`pinv` takes `rcond` or `rtol`, not both"))
    return with_cutoff("pinv", [_mirrored(a, hermitian)], None, rcond)[0]


def lstsq(a: Array, b: Array, rcond: Array = None) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that brings `a @ x` nearest to `b`, the squared residuals, the rank and the singular values.

    The residuals are empty unless `a` has more rows than columns. Their shape does not depend on the rank.
    """
    if isinstance(rcond, int | float) and rcond < 0:
        rcond = 2.0**-53
    x, residuals, rank, values = with_cutoff("lstsq", [a, b], None, rcond)
    rows, columns = shape(a)
    return x, residuals if rows > columns else residuals[:0], rank, values


def matrix_rank(A: Array, tol: Array = None, hermitian: bool = False, *, rtol: Array = None) -> Array:
    """How many singular values are above `tol`, or `rtol` times the greatest."""
    if tol is not None and rtol is not None:
        raise ValueError(located("`matrix_rank` takes `tol` or `rtol`, not both"))
    if ndim(A) < 2:
        A = build("reshape", [A], [1, -1])
    return with_cutoff("matrix_rank", [_mirrored(A, hermitian)], tol, rtol)[0]


def cond(x: Array, p: float | str | None = None) -> Array:
    """The norm of a matrix times that of its inverse; infinite if it is singular."""
    return build("linalg.cond", [x], 2.0 if p is None else _order(p))[0]


def slogdet(a: Array) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude: 0 and -inf for a singular matrix."""
    return SlogdetResult(*build("linalg.slogdet", [a]))
