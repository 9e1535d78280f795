"""NumPy's reductions, running totals and sorts."""

from __future__ import annotations

from typing import Any

from ._convert import Array, Axes, as_array, ndim, shape
from ._dtypes import is_inexact
from ._native import build, located
from ._ops import as_inexact, iif, isclose, op
from ._shapes import along, astype, broadcast_to, expand_dims, normal_axis, size, typed

# The op that each reduction is made of, and the element that changes nothing, if it has one.
_PARTS = {
    "sum": ("add", False),
    "prod": ("multiply", True),
    "any": ("logical_or", False),
    "all": ("logical_and", True),
    "min": ("minimum", None),
    "max": ("maximum", None),
}


def _reduce(name: str, a: Array, axis: Axes, keepdims: bool, dtype: Any = None, ddof: int = 0) -> Array:
    result = build("reduce", [typed(a, dtype)], name, axis, bool(keepdims), ddof)
    return typed(result, dtype)


def _fold(
    name: str, a: Array, axis: Axes, keepdims: bool, where: Array, initial: Array = None, dtype: Any = None
) -> Array:
    """A reduction of `initial` and the elements that `where` picks."""
    combine, neutral = _PARTS[name]
    if initial is not None:
        initial = astype(
            initial, dtype or as_array(a if neutral is None else _reduce(name, a, axis, False))._dtype
        )
    if where is not True:
        if neutral is None and initial is None:
            raise ValueError(located(f"`{name}` needs `initial`, in case `where` picks nothing"))
        a = iif(broadcast_to(where, shape(a)), a, initial if neutral is None else neutral)
    if initial is None:
        return _reduce(name, a, axis, keepdims, dtype)
    if not size(a):
        return broadcast_to(initial, shape(_reduce("any", a, axis, keepdims)))
    return op(combine)(initial, _reduce(name, a, axis, keepdims, dtype))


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
    return _fold("sum", a, axis, keepdims, where, initial, dtype)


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
    return _fold("prod", a, axis, keepdims, where, initial, dtype)


def mean(
    a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    """The arithmetic mean."""
    if where is True:
        return _reduce("mean", a, axis, keepdims, dtype)
    a = typed(a, dtype)
    floats = op("multiply")(a, 1.0)
    # Narrow integers add up exactly.
    terms = floats if is_inexact(a) or as_array(a)._dtype.endswith("64") else a
    totals = (sum(x, axis, keepdims=keepdims, where=where) for x in (terms, broadcast_to(1, shape(a))))
    return typed(op("divide")(*(astype(total, as_array(floats)._dtype) for total in totals)), dtype)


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
    return _reduce("var", a, axis, keepdims, dtype, ddof or correction)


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
    return _reduce("std", a, axis, keepdims, dtype, ddof or correction)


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
    return _fold("min", a, axis, keepdims, where, initial)


def amax(
    a: Array, axis: Axes = None, *, keepdims: bool = False, initial: Array = None, where: Array = True
) -> Array:
    """The greatest element, or NaN if there is one."""
    return _fold("max", a, axis, keepdims, where, initial)


def ptp(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element less the least."""
    return amax(a, axis, keepdims=keepdims) - amin(a, axis, keepdims=keepdims)


def argmin(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first least element."""
    return _reduce("argmin", a, axis, keepdims)


def argmax(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first greatest element."""
    return _reduce("argmax", a, axis, keepdims)


def any(a: Array, axis: Axes = None, *, keepdims: bool = False, where: Array = True) -> Array:
    """Whether some element is true."""
    return _fold("any", a, axis, keepdims, where)


def all(a: Array, axis: Axes = None, *, keepdims: bool = False, where: Array = True) -> Array:
    """Whether every element is true."""
    return _fold("all", a, axis, keepdims, where)


def median(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two."""
    return _reduce("median", a, axis, keepdims)


def count_nonzero(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return sum(op("not_equal")(a, 0), axis, keepdims=keepdims)


def average(a: Array, axis: Axes = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    """The mean, with a weight for each element or for each item along one axis."""
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    if shape(weights) == shape(a):
        total = sum(weights, axis, keepdims=keepdims)
    elif axis is not None and not isinstance(axis, tuple | list) and shape(weights) == (size(a, axis),):
        own, total = normal_axis(axis, ndim(a)), sum(weights)
        weights = expand_dims(weights, [other for other in range(ndim(a)) if other != own])
    else:
        raise ValueError(located(f"weights of shape {shape(weights)} do not fit shape {shape(a)}"))
    # Products of integers would wrap.
    products = op("multiply")(a if is_inexact(weights) else as_inexact(a), weights)
    return op("divide")(sum(products, axis, keepdims=keepdims), total)


def allclose(a: Array, b: Array, rtol: Array = 1e-05, atol: Array = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds for every element."""
    return all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Array:
    """Whether two arrays have the same shape and equal elements."""
    if shape(a1) != shape(a2):
        return False
    equal = op("equal")(a1, a2)
    return all(equal | (op("isnan")(a1) & op("isnan")(a2)) if equal_nan else equal)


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
