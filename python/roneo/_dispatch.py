"""What NumPy's functions do with our arrays: each is the function of ours that has its name."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import cache
from inspect import Parameter, signature
from typing import Any

import numpy as np

import roneo

from . import _reductions, _shapes, linalg
from ._aliases import changing, in_place_of
from ._convert import FLOW, Array, as_array, has_own_arithmetic, ndim, shape, to_numpy
from ._dtypes import is_complex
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
    return (
        _shapes.diagonal(a, offset, axis1, axis2)
        if ndim(a) > 1
        else build("diagonal", [a], offset, axis1, axis2)
    )


# The functions that are not ours of the same name.
_SPECIAL: dict[str, Function] = {
    "angle": lambda z, deg=False: op("degrees")(op("angle")(z)) if deg else op("angle")(z),
    "around": roneo.round,
    "copy": lambda a: roneo.array(a),
    "diagonal": _diagonal,
    "empty_like": roneo.zeros_like,
    "fix": lambda x: op("trunc")(x),
    "iscomplexobj": is_complex,
    "isrealobj": lambda x: not is_complex(x),
    "max": roneo.amax,
    "min": roneo.amin,
    "real": lambda val: as_array(val).real,  # type: ignore[attr-defined]
    "result_type": _result_type,
    "where": _where,
}

_REDUCTIONS: dict[str, Function] = {
    "add": np.sum,
    "multiply": np.prod,
    "minimum": np.min,
    "maximum": np.max,
    "logical_and": np.all,
    "logical_or": np.any,
}

# SciPy's ufuncs that are ops of ours.
_SCIPYS = {"expit": "sigmoid"} | {name: name for name in ("cbrt", "erf", "exp2", "expm1", "log1p")}

# Arguments that change no number.
_ABOUT_MEMORY = {"copy", "device", "overwrite_input", "subok"}


def _find(module: str, name: str) -> Function | None:
    if module == "numpy.linalg":
        return getattr(linalg, name) if name in linalg.__all__ else None
    if module == "numpy.fft":
        return getattr(roneo.fft, name, None)
    if module not in ("numpy", "numpy.lib.stride_tricks"):
        return None
    return _SPECIAL.get(name) or getattr(roneo, name, None)


def has_traced(given: Any) -> bool:
    return any(isinstance(x, Traced) and x._bytes() is None for x in split(given)[0])


def _unsupported(function: Function, what: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    """NumPy itself serves for constants."""
    if has_traced((args, kwargs)):
        raise TypeError(located(f"{what} is not supported on traced values"))
    args, kwargs = map_leaves(lambda x: to_numpy(x) if isinstance(x, Traced) else x, (args, kwargs))
    return function(*args, **kwargs)


@cache
def _parameters(function: Function) -> Mapping[str, Parameter]:
    try:
        return signature(function).parameters
    except ValueError:
        # Before NumPy 2.4, those that are written in C have no signature.
        return {}


@cache
def _most_positional(function: Function) -> int:
    kinds = [parameter.kind for parameter in _parameters(function).values()]
    return (
        sys.maxsize
        if Parameter.VAR_POSITIONAL in kinds
        else sum(kind < Parameter.VAR_POSITIONAL for kind in kinds)
    )


def _is_idle(key: str, given: Any, theirs: Parameter | None) -> bool:
    """Whether an argument asks for nothing: it is NumPy's default, or concerns only memory."""
    default = None if theirs is None else theirs.default
    is_default = given is default or (type(given) is type(default) and given == default)
    return is_default or key in _ABOUT_MEMORY or (key == "order" and given in ("C", "F", "A", "K"))


def is_supported(function: Any) -> bool:
    return _find(getattr(function, "__module__", ""), getattr(function, "__name__", "")) is not None


def call_function(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], has_source: bool = True
) -> Array:
    name = f"{function.__module__}.{function.__name__}"
    ours = _find(function.__module__, function.__name__)
    if ours is None:
        return _unsupported(function, f"`{name}`", args, kwargs)
    count = _most_positional(ours)
    if not kwargs and len(args) <= count:
        return ours(*args)
    theirs, known = _parameters(function), _parameters(ours)
    names = list(theirs) or ["out"] * len(args)
    named = dict(zip(names[count:], args[count:], strict=False)) | kwargs
    if (out := named.pop("out", None)) is not None:
        return _stored(out, call_function(function, args[:count], named), has_source)
    if unknown := [
        key for key in named if key not in known and not _is_idle(key, named[key], theirs.get(key))
    ]:
        return _unsupported(function, f"`{name}` with `{unknown[0]}`", args, kwargs)
    return ours(*args[:count], **{key: item for key, item in named.items() if key in known})


def _stored(out: Array, result: Array, has_source: bool, where: Array = True) -> Array:
    """Gives `out` a result. Only rewritten code can see that in one of NumPy's arrays."""
    result = result if where is True else op("where")(where, result, out)
    if isinstance(out, Traced) or (has_source and (flow := FLOW.get()) is not None):
        memory = changing(out) if isinstance(out, Traced) else flow.memory  # type: ignore[union-attr]
        memory.put(out, result, checks_kind=True)
        return out
    if shape(result) != out.shape:
        raise ValueError(located(f"a result of shape {shape(result)} does not fit shape {out.shape}"))
    return in_place_of(out, as_array(_shapes.astype(result, out.dtype)))


def call_ufunc(
    ufunc: Any, method: str, inputs: tuple[Array, ...], kwargs: dict[str, Any], has_source: bool = True
) -> Array:
    if any(map(_takes_ufuncs_itself, (*inputs, *split(kwargs.get("out"))[0]))):
        return NotImplemented
    own = ufunc.__name__
    name = own if method == "__call__" else f"{own}.{method}"
    if getattr(np, own, None) is ufunc:
        name = f"numpy.{name}"
    elif own in _SCIPYS and getattr(sys.modules.get("scipy.special"), own, None) is ufunc:
        own = _SCIPYS[own]
    else:
        return _unsupported(getattr(ufunc, method), f"another library's ufunc `{name}`", inputs, kwargs)
    if (out := kwargs.pop("out", None)) is not None:
        outs, where = (
            out if isinstance(out, tuple) else (out,),
            kwargs.pop("where", True) if method == "__call__" else True,
        )
        result = call_ufunc(ufunc, method, inputs, kwargs)
        results = [
            _stored(*pair, has_source, where)
            for pair in zip(outs, result if len(outs) > 1 else [result], strict=True)
        ]
        return tuple(results) if len(outs) > 1 else results[0]
    if method == "__call__" and own in ("matmul", "vecdot") and kwargs.keys() <= {"axis"}:
        return getattr(roneo, own)(*inputs, **kwargs)
    if method == "reduce" and own in _REDUCTIONS:
        return call_function(_REDUCTIONS[own], inputs, {"axis": 0} | kwargs)
    if own not in op_names() or method not in ("__call__", "reduce", "accumulate", "outer"):
        return _unsupported(getattr(ufunc, method), f"`{name}`", inputs, kwargs)
    if unknown := sorted(kwargs.keys() - {"axis", "dtype", "order", *_ABOUT_MEMORY}):
        return _unsupported(getattr(ufunc, method), f"`{name}` with `{unknown[0]}`", inputs, kwargs)
    if method in ("reduce", "accumulate"):
        return _combine(ufunc, method, inputs[0], kwargs.get("axis", 0), kwargs.get("dtype"))
    if (dtype := kwargs.get("dtype")) is not None:
        inputs = _for_result(ufunc, inputs, np.dtype(dtype))
    if method == "outer":
        inputs = _shapes.reshape(inputs[0], shape(inputs[0]) + (1,) * ndim(inputs[1])), inputs[1]
    if own == "add" and all(as_array(x)._dtype == "bool" for x in inputs):
        # Only Python's own `+` counts scalar bools.
        own = "logical_or"
    return op(own)(*inputs)


def _takes_ufuncs_itself(x: object) -> bool:
    """Whether an operand is of a type that we do not know, and has NumPy's protocol to answer in our place."""
    handler = getattr(type(x), "__array_ufunc__", None)
    return has_own_arithmetic(x) and handler not in (None, np.ndarray.__array_ufunc__)


def _for_result(ufunc: Any, inputs: tuple[Array, ...], dtype: Any) -> tuple[Array, ...]:
    """The operands in the types that NumPy would compute a result of this type from."""
    given = [type(x) if type(x) in (int, float, complex) else np.dtype(as_array(x)._dtype) for x in inputs]
    wanted = ufunc.resolve_dtypes(
        (*given, *[None] * ufunc.nout), signature=(*[None] * ufunc.nin, *[dtype] * ufunc.nout)
    )
    return tuple(map(_shapes.astype, inputs, wanted))


def _combine(ufunc: Any, method: str, x: Array, axis: Any, dtype: Any) -> Array:
    """A ufunc's `accumulate`, or its `reduce`, which is the last of those."""
    own = ufunc.__name__
    if own in ("add", "multiply"):
        return (_reductions.cumsum if own == "add" else _reductions.cumprod)(x, axis, dtype)
    x, axis = _shapes.along(x if dtype is None else _shapes.astype(x, dtype), axis)
    totals = build("accumulate", [x], own, axis)
    if method == "accumulate":
        return totals
    # NumPy knows each op's identity, or that it has none.
    return (
        _shapes.take(totals, -1, axis)
        if _shapes.size(x, axis)
        else ufunc.reduce(np.empty(shape(x), totals.dtype), axis)
    )
