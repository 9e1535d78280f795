"""Products, convolutions, lookup tables and the geometry of vectors."""

from __future__ import annotations

from typing import Any

from ._convert import Array, ndim, shape
from ._dtypes import is_complex
from ._joining import diff
from ._native import build, located
from ._ops import op
from ._reductions import sum
from ._shapes import expand_dims, moveaxis, ravel, reshape


def matmul(x1: Array, x2: Array) -> Array:
    """`x1 @ x2`: a vector serves as a row or a column, and leading axes broadcast."""
    return build("matmul", [x1, x2])


def dot(a: Array, b: Array) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`."""
    return build("dot", [a, b])


def vdot(a: Array, b: Array) -> Array:
    """The dot product of the flattened arrays, the first conjugated."""
    return dot(_conjugate(ravel(a)), ravel(b))


def _conjugate(a: Array) -> Array:
    return op("conjugate")(a) if is_complex(a) else a


def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    """The dot products of vectors along an axis, the first conjugated."""
    rows, columns = (
        expand_dims(moveaxis(_conjugate(x1), axis, -1), -2),
        expand_dims(moveaxis(x2, axis, -1), -1),
    )
    return build("squeeze", [matmul(rows, columns)], (-2, -1))


def inner(a: Array, b: Array) -> Array:
    """The sum of products over the last axes."""
    return tensordot(a, b, (-1, -1)) if ndim(a) and ndim(b) else dot(a, b)


def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    """The sum of products over pairs of axes: the last `axes` of `a` and the first of `b`, or those listed."""
    if not hasattr(axes, "__len__") and not 0 <= axes <= ndim(a):
        raise ValueError(located(f"an array of shape {shape(a)} has no {axes} axes to sum over"))
    of_a, of_b = axes if hasattr(axes, "__len__") else (list(range(-axes, 0)), list(range(axes)))
    return build("tensordot", [a, b], of_a, of_b)


def outer(a: Array, b: Array) -> Array:
    """The matrix of each element of `a` times each of `b`."""
    return build("outer", [a, b])


def kron(a: Array, b: Array) -> Array:
    """The Kronecker product."""
    if not ndim(a) or not ndim(b):
        return dot(a, b)
    rank = max(ndim(a), ndim(b))
    left, right = ((1,) * (rank - ndim(x)) + shape(x) for x in (a, b))
    spread_a = reshape(a, [n for length in left for n in (length, 1)])
    spread_b = reshape(b, [n for length in right for n in (1, length)])
    return reshape(op("multiply")(spread_a, spread_b), [m * n for m, n in zip(left, right, strict=True)])


def cross(a: Array, b: Array, *, axis: int | None = None) -> Array:
    """The cross product along an axis of length 3, by default the last."""
    if axis is None:
        return build("cross", [a, b])
    return moveaxis(cross(moveaxis(a, axis, -1), moveaxis(b, axis, -1)), -1, axis)


def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The sum of a diagonal."""
    return build("trace", [moveaxis(a, (axis1, axis2), (0, 1))], offset)


def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    """The convolution of two vectors. The modes are full, same and valid."""
    return build("convolve", [a, v], mode)


def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    """The cross-correlation of two vectors. The modes are full, same and valid."""
    return build("correlate", [a, v], mode)


def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    """The integral by the trapezoidal rule."""
    y = moveaxis(y, axis, -1)
    widths = dx if x is None else diff(moveaxis(x, axis if ndim(x) > 1 else 0, -1))
    return sum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def polyval(p: Array, x: Array) -> Array:
    """The polynomial with coefficients `p`, highest power first, by Horner's rule."""
    return build("polyval", [p, x])


def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    """The position at which each `v` would be inserted in the sorted vector `a`."""
    return build("searchsorted", [a, v], side)


def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    """Interpolates linearly in a table: the values `fp` at the rising points `xp`. Either may be a `param`."""
    ends = [end for end in (left, right) if end is not None]
    return build("interp", [x, xp, fp, *ends], left is not None, right is not None)


def interp2(x: Array, y: Array, xp: Array, yp: Array, table: Array) -> Array:
    """Interpolates bilinearly: `table[i, j]` is the value at `xp[i]`, `yp[j]`. Outside, the edge's value holds."""
    return build("interp2", [x, y, xp, yp, table])


def distance(v1: Array, v2: Array) -> Array:
    """The length of `v1 - v2`."""
    return build("distance", [v1, v2])


def scalar_projection(v1: Array, v2: Array) -> Array:
    """The signed length of `v1` along `v2`; zero if `v2` is."""
    return build("scalar_projection", [v1, v2])


def vector_projection(v1: Array, v2: Array) -> Array:
    """The part of `v1` that lies along `v2`; zero if `v2` is."""
    return build("vector_projection", [v1, v2])


def angle_between(v1: Array, v2: Array) -> Array:
    """The angle from 0 to pi, accurate for nearly parallel vectors too."""
    return build("angle_between", [v1, v2])


def rotate_vector(v: Array, axis: Array, angle: Array) -> Array:
    """Turns `v` about an axis of any length, right-handed, by an angle in radians."""
    return build("rotate_vector", [v, axis, angle])
