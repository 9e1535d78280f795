"""NumPy's reductions, running totals and sorts."""

from __future__ import annotations

from typing import Any

from ._convert import Array, Axes, ndim, shape
from ._native import build, located
from ._ops import isclose, op
from ._shapes import along, astype, expand_dims, normal_axis


def _reduce(name: str, a: Array, axis: Axes, keepdims: bool, dtype: Any = None, ddof: int = 0) -> Array:
    result = build("reduce", [a if dtype is None else astype(a, dtype)], name, axis, bool(keepdims), ddof)
    return result if dtype is None else astype(result, dtype)


def _extreme(name: str, a: Array, others: tuple[Array, ...], axis: Axes, keepdims: bool) -> Array:
    if others:
        advice = "write `axis=` for an axis, or use `minimum` or `maximum` to compare two values"
        raise TypeError(located(f"`{name}` reduces one array: {advice}"))
    return _reduce(name, a, axis, keepdims)


def sum(a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The sum, in one fixed order on every target."""
    return _reduce("sum", a, axis, keepdims, dtype)


def prod(a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The product."""
    return _reduce("prod", a, axis, keepdims, dtype)


def mean(a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The arithmetic mean."""
    return _reduce("mean", a, axis, keepdims, dtype)


def var(a: Array, axis: Axes = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    """The variance."""
    return _reduce("var", a, axis, keepdims, dtype, ddof)


def std(a: Array, axis: Axes = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    """The standard deviation."""
    return _reduce("std", a, axis, keepdims, dtype, ddof)


def min(a: Array, *others: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The least element, or NaN if there is one. To compare two arrays, use `minimum`."""
    return _extreme("min", a, others, axis, keepdims)


def max(a: Array, *others: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The greatest element, or NaN if there is one. To compare two arrays, use `maximum`."""
    return _extreme("max", a, others, axis, keepdims)


def amin(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`min`, with the axis as its second argument."""
    return min(a, axis=axis, keepdims=keepdims)


def amax(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`max`, with the axis as its second argument."""
    return max(a, axis=axis, keepdims=keepdims)


def ptp(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element less the least."""
    return amax(a, axis, keepdims=keepdims) - amin(a, axis, keepdims=keepdims)


def argmin(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first least element."""
    return _reduce("argmin", a, axis, keepdims)


def argmax(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first greatest element."""
    return _reduce("argmax", a, axis, keepdims)


def any(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element is true."""
    return _reduce("any", a, axis, keepdims)


def all(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether every element is true."""
    return _reduce("all", a, axis, keepdims)


def median(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two."""
    return _reduce("median", a, axis, keepdims)


def count_nonzero(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return sum(op("not_equal")(a, 0), axis, keepdims=keepdims)


def average(a: Array, axis: int | None = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    """The mean, with a weight for each element or for each item along the axis."""
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    if shape(weights) == shape(a):
        total = sum(weights, axis, keepdims=keepdims)
    elif axis is not None and shape(weights) == (shape(a)[axis],):
        own, total = normal_axis(axis, ndim(a)), sum(weights)
        weights = expand_dims(weights, [other for other in range(ndim(a)) if other != own])
    else:
        raise ValueError(located(f"weights of shape {shape(weights)} do not fit shape {shape(a)}"))
    return op("divide")(sum(op("multiply")(a, weights), axis, keepdims=keepdims), total)


def allclose(a: Array, b: Array, rtol: Array = 1e-05, atol: Array = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds for every element."""
    return all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Array, a2: Array) -> Array:
    """Whether two arrays have the same shape and equal elements."""
    return shape(a1) == shape(a2) and all(op("equal")(a1, a2))


def cumsum(a: Array, axis: int | None = None) -> Array:
    """The running sum."""
    a, axis = along(a, axis)
    return build("cumsum", [a], axis)


def cumprod(a: Array, axis: int | None = None) -> Array:
    """The running product."""
    a, axis = along(a, axis)
    return build("cumprod", [a], axis)


def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """The items in rising order, with NaN last. The work does not depend on the data."""
    a, axis = along(a, axis)
    return build("sort", [a], axis)


def argsort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """The indices that sort an axis. Equal items always keep their order."""
    a, axis = along(a, axis)
    return build("argsort", [a], axis)
