"""NumPy's reductions, running totals and sorts."""

from __future__ import annotations

from typing import Any

from ._convert import Array, Axes, build_with
from ._native import build, located
from ._ops import isclose
from ._shapes import along, typed


def _reduce(
    name: str,
    a: Array,
    axis: Axes,
    keepdims: bool,
    where: Array = True,
    initial: Array = None,
    dtype: Any = None,
    ddof: int = 0,
) -> Array:
    terms = None if where is True else where, None if initial is None else typed(initial, dtype)
    return typed(build_with("reduce", [typed(a, dtype)], terms, name, axis, bool(keepdims), ddof), dtype)


def _check_alone(name: str, others: tuple[Array, ...]) -> None:
    if others:
        advice = "write `axis=` for an axis, or use `minimum` or `maximum` to compare two values"
        raise TypeError(located(f"`{name}` reduces one array: {advice}"))


def sum(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    """The sum, in one fixed order on every target."""
    return _reduce("sum", a, axis, keepdims, where, initial, dtype)


def prod(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    """The product."""
    return _reduce("prod", a, axis, keepdims, where, initial, dtype)


def mean(
    a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    """The arithmetic mean."""
    return _reduce("mean", a, axis, keepdims, where, dtype=dtype)


def var(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
    correction: int = 0,
) -> Array:
    """The variance. `correction` is another name for `ddof`."""
    return _reduce("var", a, axis, keepdims, dtype=dtype, ddof=ddof or correction)


def std(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
    correction: int = 0,
) -> Array:
    """The standard deviation. `correction` is another name for `ddof`."""
    return _reduce("std", a, axis, keepdims, dtype=dtype, ddof=ddof or correction)


def min(a: Array, *others: Array, **options: Any) -> Array:
    """`amin`, with only keywords after the array. To compare two arrays, use `minimum`."""
    _check_alone("min", others)
    return amin(a, **options)


def max(a: Array, *others: Array, **options: Any) -> Array:
    """`amax`, with only keywords after the array. To compare two arrays, use `maximum`."""
    _check_alone("max", others)
    return amax(a, **options)


def amin(
    a: Array, axis: Axes = None, *, keepdims: bool = False, initial: Array = None, where: Array = True
) -> Array:
    """The least element, or NaN if there is one."""
    return _reduce("min", a, axis, keepdims, where, initial)


def amax(
    a: Array, axis: Axes = None, *, keepdims: bool = False, initial: Array = None, where: Array = True
) -> Array:
    """The greatest element, or NaN if there is one."""
    return _reduce("max", a, axis, keepdims, where, initial)


def ptp(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element less the least."""
    return build("ptp", [a], axis, bool(keepdims))


def argmin(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first least element."""
    return _reduce("argmin", a, axis, keepdims)


def argmax(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first greatest element."""
    return _reduce("argmax", a, axis, keepdims)


def any(a: Array, axis: Axes = None, *, keepdims: bool = False, where: Array = True) -> Array:
    """Whether some element is true."""
    return _reduce("any", a, axis, keepdims, where)


def all(a: Array, axis: Axes = None, *, keepdims: bool = False, where: Array = True) -> Array:
    """Whether every element is true."""
    return _reduce("all", a, axis, keepdims, where)


def median(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two."""
    return _reduce("median", a, axis, keepdims)


def count_nonzero(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return build("count_nonzero", [a], axis, bool(keepdims))


def average(a: Array, axis: Axes = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    """The mean, with a weight for each element or for each item along one axis."""
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    return build("average", [a, weights], axis, bool(keepdims))


def allclose(a: Array, b: Array, rtol: Array = 1e-05, atol: Array = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds for every element."""
    return all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Array:
    """Whether two arrays have the same shape and equal elements."""
    return build("array_equal", [a1, a2], bool(equal_nan))


def cumsum(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """The running sum."""
    a, axis = along(a, axis)
    return typed(build("cumsum", [typed(a, dtype)], axis), dtype)


def cumprod(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """The running product."""
    a, axis = along(a, axis)
    return typed(build("cumprod", [typed(a, dtype)], axis), dtype)


def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """The items in rising order, with NaN last. The work does not depend on the data."""
    a, axis = along(a, axis)
    return build("sort", [a], axis)


def argsort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """The indices that sort an axis. Equal items always keep their order."""
    a, axis = along(a, axis)
    return build("argsort", [a], axis)
