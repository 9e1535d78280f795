"""`scipy.linalg`. The options `check_finite` and `overwrite_*` are taken, and change nothing."""

from __future__ import annotations

from typing import Any

from .. import linalg
from .._convert import Array, ndim, shape
from .._create import eye
from .._native import build, located
from .._ops import op
from .._options import refuse
from .._shapes import astype, atleast_2d, matrix_transpose, ravel, take, tril, triu

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_solve",
    "norm",
    "pinv",
    "qr",
    "solve",
    "solve_continuous_lyapunov",
    "solve_discrete_are",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "sqrtm",
    "svd",
    "svdvals",
]

_TRANSPOSITIONS: dict[Any, str] = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _adjoint(a: Array) -> Array:
    return op("conjugate")(matrix_transpose(a))


def _transposition(trans: int | str) -> str:
    if trans not in _TRANSPOSITIONS:
        raise ValueError(located(f"`trans` is one of {list(_TRANSPOSITIONS)}, not {trans!r}"))
    return _TRANSPOSITIONS[trans]


def _as_assumed(a: Array, assume_a: str | None, lower: bool) -> Array:
    """The whole matrix, from the part that SciPy reads of one with this structure."""
    a = atleast_2d(a)
    match assume_a:
        case None | "gen" | "general" | "banded":
            return a
        case "diagonal":
            return triu(tril(a))
        case "tridiagonal":
            return triu(tril(a, 1), -1)
        case "upper triangular":
            return triu(a)
        case "lower triangular":
            return tril(a)
        case "sym" | "symmetric" | "her" | "hermitian" | "pos" | "positive definite":
            mirror = matrix_transpose if assume_a.startswith("sym") else _adjoint
            return tril(a) + mirror(tril(a, -1)) if lower else triu(a) + mirror(triu(a, 1))
    raise ValueError(located(f"{assume_a!r} is no structure of a matrix"))


def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    """The `x` with `a @ x == b`. NaN if `a` is singular."""
    a, b = _as_assumed(a, assume_a, lower), b if ndim(b) else ravel(b)
    a = matrix_transpose(a) if transposed else a
    if assume_a in ("pos", "positive definite"):
        return linalg.cho_solve(linalg.cholesky(a), b)
    return linalg.solve(a, b)


def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    """The inverse. NaN if `a` is singular."""
    return linalg.inv(a if assume_a is None else _as_assumed(a, assume_a, lower))


def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant."""
    return linalg.det(a)


def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    """A vector's or a matrix's norm."""
    return linalg.norm(a, ord, axis, keepdims)


def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The `x` with `a @ x == b`, from one triangle of `a`."""
    if unit_diagonal:
        a = op("where")(astype(eye(shape(a)[-1]), "bool"), 1, a)
    if (kind := _transposition(trans)) != "N":
        a, lower = matrix_transpose(a) if kind == "T" else _adjoint(a), not lower
    return linalg.solve_triangular(a, b, lower=lower)


def cholesky(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The upper triangular `U` with `U.T @ U == a`, or the lower factor. NaN unless `a` is positive definite."""
    return linalg.cholesky(atleast_2d(a), upper=not lower)


def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """What `cho_solve` takes. The triangle that is not used holds zeros."""
    return cholesky(a, lower), lower


def cho_solve(
    c_and_lower: tuple[Array, bool], b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """The `x` with `a @ x == b`, given `cho_factor(a)`."""
    factor, lower = c_and_lower
    return linalg.cho_solve(factor if lower else _adjoint(factor), b)


def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    """Both triangles in one matrix, and the row that each was exchanged with."""
    factors, pivots = build("linalg.lu_factor", [a])
    return factors, pivots


def lu_solve(
    lu_and_piv: tuple[Array, Array],
    b: Array,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The `x` with `a @ x == b`, given `lu_factor(a)`."""
    return build("linalg.lu_solve", [*lu_and_piv, b], _transposition(trans))[0]


def lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Array, ...]:
    """`P`, `L` and `U` whose product is `a`."""
    order, lower, upper = build("linalg.lu", [a])
    if permute_l:
        return build("take_along_axis", [lower, order[..., None]], -2), upper
    rows = astype(eye(shape(order)[-1]), op("real")(lower).dtype)
    return order if p_indices else take(rows, order, 0), lower, upper


def qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """`Q` and `R` whose product is `a`. The modes are full, economic and r."""
    refuse("qr", pivoting=pivoting, **{f"mode={mode!r}": mode not in ("full", "economic", "r")})
    q, r = linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    subset_by_value: object = None,
    driver: str | None = None,
) -> Any:
    """The rising `w` and the columns `v` with `a @ v == b @ v * w`, for Hermitian `a` and positive definite `b`."""
    refuse("eigh", type=type != 1, subset_by_value=subset_by_value is not None)
    if b is None:
        values, vectors = linalg.eigh(a, "L" if lower else "U")
    else:
        factor = linalg.cholesky(_as_assumed(b, "her", lower))
        half = linalg.solve_triangular(factor, _as_assumed(a, "her", lower), lower=True)
        values, vectors = linalg.eigh(linalg.solve_triangular(factor, _adjoint(half), lower=True))
        vectors = linalg.solve_triangular(_adjoint(factor), vectors)
    if subset_by_index is not None:
        first, last = subset_by_index
        if not 0 <= first <= last < shape(values)[-1]:
            raise ValueError(located(f"there are no eigenvalues {first} to {last} of {shape(values)[-1]}"))
        values, vectors = values[..., first : last + 1], vectors[..., first : last + 1]
    return values if eigvals_only else (values, vectors)


def eigvalsh(a: Array, b: Array = None, **options: Any) -> Array:
    """The eigenvalues that `eigh` gives."""
    return eigh(a, b, eigvals_only=True, **options)


def eig(
    a: Array,
    b: Array = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    """The eigenvalues, in no order, and the eigenvectors as columns. Both are always complex."""
    refuse("eig", b=b is not None, left=left, homogeneous_eigvals=homogeneous_eigvals)
    values, vectors = linalg.eig(a)
    return (values, vectors) if right else values


def eigvals(
    a: Array,
    b: Array = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array:
    """The eigenvalues, in no order."""
    return eig(a, b, right=False, homogeneous_eigvals=homogeneous_eigvals)


def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """`U`, the falling singular values, and `Vh`."""
    return tuple(linalg.svd(a, full_matrices)) if compute_uv else linalg.svdvals(a)


def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The falling singular values."""
    return linalg.svdvals(a)


def pinv(
    a: Array, *, atol: Array = None, rtol: Array = None, return_rank: bool = False, check_finite: bool = True
) -> Any:
    """The pseudo-inverse. Singular values up to `atol`, plus `rtol` times the greatest, count as zero."""
    if atol is not None and rtol is None:
        rtol = max(shape(a)[-2:]) * (2.0**-23 if op("real")(a).dtype == "float32" else 2.0**-52)
    inverse, rank = linalg.with_cutoff("pinv", [a], atol, rtol)
    return (inverse, rank) if return_rank else inverse


def lstsq(
    a: Array,
    b: Array,
    cond: Array = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that brings `a @ x` nearest to `b`, the squared residuals, the rank and the singular values."""
    x, residuals, rank, values = linalg.lstsq(a, b, cond)
    return x, residuals[0] if ndim(b) == 1 and shape(residuals)[0] else residuals, rank, values


def block_diag(*arrs: Array) -> Array:
    """The matrix with these on its diagonal. A number or a vector is one row."""
    return build("linalg.block_diag", list(map(atleast_2d, arrs or [eye(1, 0)])))[0]


def expm(A: Array) -> Array:
    """The matrix exponential."""
    return build("linalg.expm", [atleast_2d(A)])[0]


def sqrtm(A: Array) -> Array:
    """The principal square root. The step fails if there is none, or if that of a real matrix is not real."""
    return build("linalg.sqrtm", [atleast_2d(A)])[0]


def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    """The `x` with `a @ x + x @ b == q`."""
    return build("linalg.solve_sylvester", [a, b, q])[0]


def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    """The `x` with `a @ x + x @ a.T == q`."""
    return solve_sylvester(atleast_2d(a), _adjoint(atleast_2d(a)), atleast_2d(q))


def solve_discrete_lyapunov(a: Array, q: Array, method: str | None = None) -> Array:
    """The `x` with `a @ x @ a.T - x + q == 0`."""
    return build("linalg.solve_discrete_lyapunov", [atleast_2d(a), atleast_2d(q)])[0]


def solve_discrete_are(
    a: Array, b: Array, q: Array, r: Array, e: Array = None, s: Array = None, balanced: bool = True
) -> Array:
    """The stabilising solution of the discrete algebraic Riccati equation. The step fails if there is none."""
    refuse("solve_discrete_are", e=e is not None)
    return build("linalg.solve_discrete_are", [atleast_2d(x) for x in (a, b, q, r, s) if x is not None])[0]
