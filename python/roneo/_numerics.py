"""Products, convolutions, lookup tables and the geometry of vectors."""

from __future__ import annotations

from typing import Any

from ._convert import Array, build_with, ndim, shape
from ._native import build, located
from ._shapes import moveaxis
from ._sparse import is_sparse, product


def matmul(x1: Array, x2: Array) -> Array:
    """`x1 @ x2`: a vector serves as a row or a column, and leading axes broadcast."""
    return product(x1, x2) if is_sparse(x1) or is_sparse(x2) else build("matmul", [x1, x2])


def dot(a: Array, b: Array) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`."""
    return product(a, b) if is_sparse(a) or is_sparse(b) else build("dot", [a, b])


def vdot(a: Array, b: Array) -> Array:
    """The dot product of the flattened arrays, the first conjugated."""
    return build("vdot", [a, b])


def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    """The dot products of vectors along an axis, the first conjugated."""
    return build("vecdot", [x1, x2], axis)


def inner(a: Array, b: Array) -> Array:
    """The sum of products over the last axes."""
    return build("inner", [a, b])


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
    return build("kron", [a, b])


def einsum(subscripts: str, *operands: Array, optimize: Any = False) -> Array:
    """Einstein summation. Operands are contracted from left to right."""
    if not isinstance(subscripts, str):
        raise TypeError(located("`einsum` takes its subscripts as a string, such as 'ij,j->i'"))
    return build("einsum", list(operands), subscripts)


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
    return build("trapezoid", [y, dx if x is None else x], x is None, axis)


def polyval(p: Array, x: Array) -> Array:
    """The polynomial with coefficients `p`, highest power first, by Horner's rule."""
    return build("polyval", [p, x])


def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    """The position at which each `v` would be inserted in the sorted vector `a`."""
    return build("searchsorted", [a, v], side)


def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    """Interpolates linearly in a table: the values `fp` at the rising points `xp`. Either may be a `param`."""
    return build_with("interp", [x, xp, fp], (left, right))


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
