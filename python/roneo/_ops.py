"""The catalogue's ops as functions, and the elementwise functions that are written with them."""

from __future__ import annotations

import builtins
import os
from functools import cache
from typing import TYPE_CHECKING, Any

from . import _native
from ._convert import Array, as_array
from ._dtypes import is_inexact
from ._native import located

if TYPE_CHECKING:
    from inspect import Signature

# These need a type: they are `astype` and `bitcast`.
_NOT_FUNCTIONS = ("cast", "bitcast")


class Op(_native.Op):
    """An elementwise op of the catalogue. It promotes and broadcasts as NumPy does."""

    __name__: str
    operands: tuple[str, ...]

    def _with_keywords(self, *operands: Array, **keywords: Array) -> Array:
        # Copapy's `atan2` calls its first operand `x`, and everybody else's calls it `y`.
        names = ("x", "y")[len(operands) : len(self.operands)]
        if keywords.keys() != set(names) or self.__name__ == "arctan2":
            raise TypeError(located(f"`{self.__name__}` takes its operands by position, and no keywords"))
        return self(*operands, *(keywords[name] for name in names))

    @property
    def __signature__(self) -> Signature:
        from inspect import Parameter, Signature

        return Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in self.operands])

    def __reduce__(self) -> tuple[Any, ...]:
        return op, (self.__name__,)

    def __repr__(self) -> str:
        return f"<roneo op {self.__name__}({', '.join(self.operands)})>"


@cache
def op_names() -> dict[str, str]:
    """Each op's own name, by that name and by its aliases."""
    return {alias: name for alias, name in _native.op_names() if name not in _NOT_FUNCTIONS}


@cache
def op(name: str) -> Op:
    """The op with this name or alias."""
    if op_names().get(name, name) != name:
        return op(op_names()[name])
    function = Op(name)
    operands, doc, signatures = function._describe()
    function.__name__, function.operands = name, tuple(operands)
    function.__doc__ = f"{doc.strip()}\n\nTypes:\n" + "".join(f"    {line}\n" for line in signatures)
    return function


def select_catalogue(directory: str | os.PathLike[str] | None) -> None:
    shipped = os.path.join(os.path.dirname(__file__), "stencils")
    _native.configure(shipped, None if directory is None else os.path.abspath(directory))
    op_names.cache_clear()
    op.cache_clear()


def clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    """Limits each element to a range. A limit that is None is left out."""
    low, high = a_min if min is None else min, a_max if max is None else max
    if (type(low) is int or type(high) is int) and isinstance(a, _native.Traced) and "int" in a._dtype:
        import numpy as np

        # A limit that the type cannot reach limits nothing.
        reach = np.iinfo(a._dtype)
        low = None if type(low) is int and low < reach.min else low
        high = None if type(high) is int and high > reach.max else high
    if low is None:
        return a if high is None else op("minimum")(a, high)
    return op("maximum")(a, low) if high is None else op("clip")(a, low, high)


def clamp(x: Array, min_value: Array, max_value: Array) -> Array:
    """Limits each element to a range."""
    return clip(x, min_value, max_value)


def iif(expression: Array, true_result: Array, false_result: Array) -> Array:
    """Copapy's name for `where`."""
    return op("where")(expression, true_result, false_result)


def select(condlist: list[Array], choicelist: list[Array], default: Array = 0) -> Array:
    """The choice of the first condition that holds, for each element."""
    if len(condlist) != len(choicelist):
        raise ValueError(located(f"{len(condlist)} conditions do not fit {len(choicelist)} choices"))
    for condition, choice in zip(reversed(condlist), reversed(choicelist), strict=True):
        default = iif(condition, choice, default)
    return default


def as_inexact(x: Array) -> Array:
    """Integers as floats that hold them, as NumPy converts them. A bare number stays bare."""
    if type(x) in (bool, int):
        return float(x)
    return x if is_inexact(x) else _native.build("astype", [x], "float64")


def round(a: Array, decimals: int = 0) -> Array:
    """Rounds to a number of decimal places, halves to even."""
    if decimals >= 0 and not is_inexact(a):
        return a
    scale, rint = 10.0 ** builtins.abs(decimals), op("rint")
    if decimals >= 0:
        return op("divide")(rint(op("multiply")(a, scale)), scale)
    rounded = op("multiply")(rint(op("divide")(as_inexact(a), scale)), scale)
    return rounded if is_inexact(a) else _native.build("astype", [rounded], as_array(a)._dtype)


def isclose(a: Array, b: Array, rtol: Array = 1e-05, atol: Array = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, for each element."""
    a, b, size, isnan = as_inexact(a), as_inexact(b), op("absolute"), op("isnan")
    is_near = (size(op("subtract")(a, b)) <= atol + rtol * size(b)) & op("isfinite")(b)
    is_close = is_near | op("equal")(a, b)
    return is_close | (isnan(a) & isnan(b)) if equal_nan else is_close


def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    """Replaces NaN, and each infinity by default with the largest number of its sign."""
    import numpy as np

    dtype = np.dtype(as_array(x)._dtype)
    if not copy:
        raise TypeError(located("arrays cannot be changed in place; leave out `copy`"))
    if dtype.kind == "c":
        return op("complex")(
            *(nan_to_num(op(part)(x), True, nan, posinf, neginf) for part in ("real", "imag"))
        )
    if dtype.kind != "f":
        return x
    largest, equal = float(np.finfo(dtype).max), op("equal")
    choices = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return select([op("isnan")(x), equal(x, np.inf), equal(x, -np.inf)], choices, x)


def sinc(x: Array) -> Array:
    """`sin(pi x) / (pi x)`, and 1 at 0."""
    angle = op("multiply")(x, 3.141592653589793)
    # Near zero the quotient's derivatives cancel, so its series stands in.
    series = 1.0
    for n in 10, 8, 6, 4, 2:
        series = 1.0 - angle * angle * series * (1 / (n * (n + 1)))
    return iif(abs(angle) < 0.2, series, op("divide")(op("sin")(angle), angle))
