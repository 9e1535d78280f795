"""Between Python's lists, NumPy's arrays and ours.

NumPy takes longer to import than a small program takes to compile, so it is imported only where it is needed.
"""

from __future__ import annotations

import os
import sys
from collections import deque
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._native import MOST_AXES, Traced, build, located

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._translate.flow import Flow

# The run of the function that this thread is compiling.
FLOW: ContextVar[Flow | None] = ContextVar("roneo.flow", default=None)

Array: TypeAlias = Any
"""A number, a nested list, or an array of NumPy's or of ours. Which a function gives follows from its operands."""

Axes: TypeAlias = int | tuple[int, ...] | list[int] | None
Shape: TypeAlias = int | tuple[int, ...] | list[int]

NUMBERS = (bool, int, float, complex)

_ARITHMETIC = ("__array_ufunc__", "__array_function__", "__add__", "__mul__", "__matmul__", "__pow__")


def is_numpy(x: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(x, numpy.ndarray | numpy.generic)


def is_traced(x: object) -> bool:
    """Whether `x` is one of our arrays, and belongs to a trace."""
    return isinstance(x, Traced) and x._node is not None


def flatten(nested: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The items of nested lists, row-major, and the shape of the nesting."""
    items = [nested]
    shape: list[int] = []
    while items and all(isinstance(item, list | tuple | range) for item in items):
        lengths = {len(item) for item in items}
        if len(lengths) > 1:
            raise ValueError(located(f"the rows of an array differ in length: {sorted(lengths)}"))
        if len(shape) == MOST_AXES:
            raise ValueError(located(f"an array has at most {MOST_AXES} axes"))
        shape.append(lengths.pop())
        items = [item for row in items for item in row]
    return items, tuple(shape)


def join(items: list[Any], shape: tuple[int, ...]) -> Traced:
    """The array of these items, each a number or an array."""
    if not items:
        return _native.constant("float64", shape, b"", True)
    joined = as_array(build("stack", items, 0))
    return joined if len(shape) == 1 else as_array(build("reshape", [joined], shape + joined.shape[1:]))


def coerce(x: Any) -> Traced | None:
    """Our array for anything that is an array of numbers; otherwise None."""
    if isinstance(x, Traced):
        return x
    if type(x) in NUMBERS:
        return _native.number(x)
    if (flow := FLOW.get()) is not None and (seen := flow.operand(x)) is not x:
        return coerce(seen)
    if isinstance(x, range):
        return as_array(build("arange", [], x.start, x.stop, x.step))
    if isinstance(x, list | tuple):
        return join(*flatten(x))
    if isinstance(x, deque):
        return coerce(list(x))
    if hasattr(x, "_as_array"):
        return coerce(x._as_array())
    if has_own_arithmetic(x):
        return None
    if not is_numpy(x):
        if isinstance(x, int) or hasattr(x, "__float__") and not hasattr(x, "__array__"):
            return coerce(int(x) if hasattr(x, "__index__") else float(x))
        if not hasattr(x, "__array__") and not hasattr(x, "typecode"):
            return None
    array = plain_array(x)
    if array.dtype == object:
        return join(list(array.flat), array.shape) if array.ndim else as_array(array.item())
    _native.check_shape(array.shape, array.dtype.name)
    data = array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()
    return _native.constant(array.dtype.name, array.shape, data, False)


def has_own_arithmetic(x: object) -> bool:
    """Whether an object means more than its numbers, as a matrix or an array with units does."""
    kind, numpy = type(x), sys.modules.get("numpy")
    if numpy is None or kind is numpy.ndarray or isinstance(x, Traced | numpy.generic):
        return False
    # A mask is checked by itself, and the labels of a table's rows change no number.
    if kind.__module__.startswith("numpy.ma") or hasattr(kind, "to_numpy"):
        return False
    if not isinstance(x, numpy.ndarray):
        return hasattr(kind, "__array_ufunc__") and not hasattr(kind, "_as_array")
    return any(getattr(kind, name) is not getattr(numpy.ndarray, name) for name in _ARITHMETIC)


def refusal(x: object) -> TypeError:
    """Says why an object is no operand."""
    if has_own_arithmetic(x):
        advice = "take its plain numbers with `numpy.asarray` first"
        return TypeError(located(f"{type(x).__name__} has its own arithmetic, which would be lost; {advice}"))
    return TypeError(located(f"expected a number or an array, not {type(x).__name__}"))


def check_plain(x: object) -> None:
    if has_own_arithmetic(x):
        raise refusal(x)


def plain_array(x: Any) -> NDArray[Any]:
    """`numpy.asarray`, except that it drops no mask, unit or other meaning."""
    import numpy as np

    check_plain(x)
    if "numpy.ma" in sys.modules and np.ma.is_masked(x):
        raise TypeError(located("an array has masked elements; give them numbers with `filled`"))
    return np.asarray(x)


def as_array(x: Any) -> Traced:
    array = coerce(x)
    if array is None:
        raise refusal(x)
    return array


def build_with(name: str, operands: list[Any], pair: tuple[Any, Any], *settings: Any) -> Any:
    """`build`, with two more operands, either of which may be None."""
    given = [x for x in pair if x is not None]
    return build(name, operands + given, *settings, pair[0] is not None, pair[1] is not None)


def shape(a: Array) -> tuple[int, ...]:
    """The length of each axis."""
    return as_array(a).shape


def ndim(a: Array) -> int:
    """How many axes an array has."""
    return len(shape(a))


def to_numpy(x: Traced) -> Any:
    """NumPy's array for a constant, or its scalar."""
    import numpy as np

    known = x._bytes()
    if known is None:
        raise unknown(
            "a NumPy array of numbers",
            "use `astype` and `roneo.array`",
        )
    return np.frombuffer(known[1], known[0]).reshape(x.shape).copy()[()]


def unknown(wanted: str, advice: str) -> TypeError:
    message = f"a traced value cannot become {wanted}, since it is only known when the program runs; {advice}"
    if (flow := FLOW.get()) is not None and flow.opaque:
        message += f". `{flow.opaque[-1]}` has no source, or its file has changed since it was imported: define it in a file"
    return TypeError(located(message))


@cache
def is_library(file: str) -> bool:
    """Whether a line in this file is not the user's. One of NumPy's can only run once that is imported."""
    numpy = getattr(sys.modules.get("numpy"), "__file__", None) or __file__
    return file.startswith(("<frozen ", os.path.dirname(__file__) + os.sep, os.path.dirname(numpy) + os.sep))
