"""What NumPy's functions do with our arrays: each is the function of ours that has its name."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

import roneo

from . import _reductions, _shapes, linalg
from ._convert import Array, as_array, dtype_name, ndim, shape, to_numpy
from ._native import Traced, build, located
from ._ops import op, op_names
from ._structure import map_leaves, split

Function = Callable[..., Array]


def _where(condition: Array, *choices: Array) -> Array:
    if not choices:
        raise TypeError(
            located("`numpy.where` needs two choices here: a result's shape cannot depend on data")
        )
    return op("where")(condition, *choices)


def _result_type(*args: Any) -> Any:
    return np.result_type(*(x._dtype if isinstance(x, Traced) else x for x in args))


def _diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return build("diagonal", [a], offset, axis1, axis2)


# The functions that are not ours of the same name.
_SPECIAL: dict[str, Function] = {
    "angle": lambda z, deg=False: op("degrees")(op("angle")(z)) if deg else op("angle")(z),
    "around": roneo.round,
    "copy": roneo.array,
    "diagonal": _diagonal,
    "empty_like": roneo.zeros_like,
    "fix": lambda x: op("trunc")(x),
    "iscomplexobj": lambda x: as_array(x)._dtype.startswith("complex"),
    "isrealobj": lambda x: not as_array(x)._dtype.startswith("complex"),
    "max": roneo.amax,
    "min": roneo.amin,
    "result_type": _result_type,
    "where": _where,
}

_REDUCTIONS: dict[str, Function] = {
    "add": _reductions.sum,
    "multiply": _reductions.prod,
    "minimum": _reductions.amin,
    "maximum": _reductions.amax,
    "logical_and": _reductions.all,
    "logical_or": _reductions.any,
}


def _find(module: str, name: str) -> Function | None:
    if module == "numpy.linalg":
        return getattr(linalg, name) if name in linalg.__all__ else None
    if module not in ("numpy", "numpy.lib.stride_tricks"):
        return None
    return _SPECIAL.get(name) or getattr(roneo, name, None)


def _unsupported(function: Function, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    """NumPy itself serves for constants."""
    if any(isinstance(x, Traced) and x._bytes() is None for x in split((args, kwargs))[0]):
        raise TypeError(located(f"`{name}` is not supported on traced values"))
    args, kwargs = map_leaves(lambda x: to_numpy(x) if isinstance(x, Traced) else x, (args, kwargs))
    return function(*args, **kwargs)


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    name = f"{function.__module__}.{function.__name__}"
    ours = _find(function.__module__, function.__name__)
    if ours is None:
        return _unsupported(function, name, args, kwargs)
    if kwargs.get("out") is not None:
        raise _no_out(name)
    return ours(*args, **{key: item for key, item in kwargs.items() if key != "out"})


def _no_out(name: str) -> TypeError:
    return TypeError(located(f"`{name}` cannot write a traced value into `out`; use its result"))


def _is_augmented_assignment() -> bool:
    """Whether the ufunc was called for `array += traced`, which binds the name to whatever is returned."""
    frame = sys._getframe(3)
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] == "BINARY_OP"


@cache
def _references_of_one_name() -> int:
    """How many references `__array_ufunc__` counts in `array += x`, for an array that has no other name."""

    class Counter:
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Array, **kwargs: Any) -> int:
            return sys.getrefcount(inputs[0])

    array: Any = np.zeros(1)
    array += Counter()
    return int(array)


def call_ufunc(
    ufunc: Any, method: str, inputs: tuple[Array, ...], kwargs: dict[str, Any], references: int
) -> Array:
    own = ufunc.__name__
    name = f"numpy.{own}" if method == "__call__" else f"numpy.{own}.{method}"
    if "out" in kwargs:
        (out, *_) = kwargs.pop("out")
        if out is not inputs[0] or not _is_augmented_assignment():
            raise _no_out(name)
        if out.base is not None or references > _references_of_one_name():
            advice = "write `x = x + y`, or start from `roneo.zeros`"
            raise TypeError(
                located(f"NumPy's array has other names or views, which would not change; {advice}")
            )
        result = call_ufunc(ufunc, method, inputs, kwargs, references)
        if shape(result) != out.shape:
            raise ValueError(located(f"a result of shape {shape(result)} does not fit shape {out.shape}"))
        return result
    if method == "__call__" and own in ("matmul", "vecdot"):
        return getattr(roneo, own)(*inputs, **kwargs)
    if own not in op_names() or method not in ("__call__", "reduce", "accumulate", "outer"):
        return _unsupported(getattr(ufunc, method), name, inputs, kwargs)
    if method == "reduce" and own in _REDUCTIONS:
        options = {key: item for key, item in kwargs.items() if item is not None}
        return _REDUCTIONS[own](*inputs, **{**options, "axis": kwargs.get("axis", 0)})
    if (dtype := kwargs.pop("dtype", None)) is not None:
        inputs = tuple(_shapes.astype(x, dtype_name(dtype)) for x in inputs)
    axis = kwargs.pop("axis", 0)
    if kwargs:
        raise TypeError(located(f"`{name}` does not take {', '.join(kwargs)} with traced values"))
    if method == "outer":
        inputs = _shapes.reshape(inputs[0], shape(inputs[0]) + (1,) * ndim(inputs[1])), inputs[1]
    if method in ("__call__", "outer"):
        return op(own)(*inputs)
    x, axis = _shapes.along(inputs[0], axis)
    if method == "reduce":
        return reduce(op(own), _shapes.moveaxis(x, axis, 0))
    running = {"add": _reductions.cumsum, "multiply": _reductions.cumprod}
    return running[own](x, axis) if own in running else build("accumulate", [x], own, axis)
