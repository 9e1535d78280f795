"""Linear algebra, as in `numpy.linalg`. A running program cannot raise, so a singular matrix gives NaN."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ._convert import Array, Axes, ndim
from ._native import build, located
from ._numerics import cross, matmul, outer, tensordot, vecdot
from ._ops import op
from ._shapes import matrix_transpose

__all__ = [
    "cho_solve",
    "cholesky",
    "cross",
    "det",
    "inv",
    "matmul",
    "matrix_power",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "solve",
    "solve_triangular",
    "tensordot",
    "vecdot",
]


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
    """A vector's norm of any order, or a matrix's of order 'fro', 1, -1, inf or -inf."""
    if isinstance(ord, str):
        if ord != "fro" or (len(axis) if isinstance(axis, tuple | list) else ndim(x) * (axis is None)) != 2:
            raise ValueError(located(f"there is no norm {ord!r} over these axes"))
        ord = None
    return build("norm", [x], None if ord is None else float(ord), axis, bool(keepdims))
