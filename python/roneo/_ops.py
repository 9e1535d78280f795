"""The catalogue's ops as functions, and the elementwise functions that are written with them."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING, Any

from . import _native
from ._aliases import changing
from ._convert import Array, build_with
from ._dtypes import dtype_name
from ._native import build, located

if TYPE_CHECKING:
    from inspect import Signature

# These need a type: they are `astype`, `bitcast` and `saturating_cast`.
_NOT_FUNCTIONS = ("cast", "bitcast", "saturating_cast")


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
    return build_with("clip", [a], (a_min if min is None else min, a_max if max is None else max))


def clamp(x: Array, min_value: Array, max_value: Array) -> Array:
    """Limits each element to a range."""
    return clip(x, min_value, max_value)


def iif(expression: Array, true_result: Array, false_result: Array) -> Array:
    """Copapy's name for `where`."""
    return op("where")(expression, true_result, false_result)


def select(condlist: list[Array], choicelist: list[Array], default: Array = 0) -> Array:
    """The choice of the first condition that holds, for each element."""
    return build("select", [default, *condlist, *choicelist], len(condlist))


def round(a: Array, decimals: int = 0) -> Array:
    """Rounds to a number of decimal places, halves to even."""
    return build("round", [a], decimals)


def isclose(a: Array, b: Array, rtol: Array = 1e-05, atol: Array = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, for each element."""
    return build("isclose", [a, b, rtol, atol], bool(equal_nan))


def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    """Replaces NaN, and each infinity by default with the largest number of its sign."""
    result = build_with("nan_to_num", [x, nan], (posinf, neginf))
    if copy or not getattr(x, "shape", ()):
        return result
    changing(x).put(x, result)
    return x


def sinc(x: Array) -> Array:
    """`sin(pi x) / (pi x)`, and 1 at 0."""
    return build("sinc", [x])


def saturating_cast(x: Array, dtype: Any) -> Array:
    """Converts each element to an integer type, or to the end of that type's range that it would pass."""
    return build("saturating_cast", [x], dtype_name(dtype))
