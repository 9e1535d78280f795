"""Runs a Python function on traced values, as often as it takes to settle their types."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from . import _structure
from ._aliases import tracking
from ._context import CURRENT
from ._convert import Array, as_array, is_numpy
from ._dtypes import is_inexact
from ._native import Trace, Traced, located
from ._ports import describe
from ._program import Program
from ._quaternion import quaternion

Function = Callable[..., Any]

_NOT_REPEATED = (
    "a bare float meets a float64, so the function was run again in double precision, but it did something else; "
    "make its iterators, counters and random draws outside it, or give that float a type, as in `np.float64(0.1)`"
)


def _positional_names(function: Function, count: int) -> list[str]:
    """The names of a function's first arguments. Those in `*args` are `args0`, `args1`, ..."""
    code = getattr(function, "__code__", None)
    if (
        type(function) is FunctionType
        and code
        and code.co_argcount >= count
        and not hasattr(function, "__wrapped__")
    ):
        return list(code.co_varnames[:count])
    # It takes longer to import than most programs take to compile.
    import inspect

    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "arg")
    return (names + [f"{rest}{position}" for position in range(count)])[:count]


def is_fixed(argument: object) -> bool:
    """Whether an argument is no input, and is passed to the function as it is."""
    return argument is None or isinstance(argument, str) or callable(argument)


def is_fast(math: str) -> bool:
    if math not in ("exact", "fast"):
        raise ValueError(located(f"math is 'exact' or 'fast', not {math!r}"))
    return math == "fast"


def is_bare_float(x: Array) -> bool:
    """Whether an argument is Python's own float or complex number, or an array of bare ones."""
    if type(x) in (float, complex):
        return True
    if is_numpy(x) or type(x) in (bool, int) or is_fixed(x):
        return False
    array = as_array(x)
    return array._is_bare and is_inexact(array)


def _starts_in_double(examples: Sequence[Array], adapts: bool) -> bool:
    """Whether some input is a float of double precision, and none of single."""
    types = {x.dtype.char for x in examples if is_numpy(x)}
    if not types & {"d", "D"} or types & {"f", "F"}:
        return False
    return adapts or not any(map(is_bare_float, examples))


def _run(
    trace: Trace, function: Function, examples: Sequence[Array], named: Mapping[str, Array], adapts: bool
) -> Any:
    def declare(name: str, example: Array) -> Any:
        if is_fixed(example):
            return example
        traced = trace.input(name, *describe(example), adapts and is_bare_float(example), is_numpy(example))
        return quaternion(traced) if isinstance(example, quaternion) else traced

    arguments = list(map(declare, _positional_names(function, len(examples)), examples))
    keywords = {name: declare(name, example) for name, example in named.items()}
    token = CURRENT.set(trace)
    try:
        with tracking():
            returned = function(*arguments, **keywords)
            # Copying is a use, which a result that was changed in place refuses.
            return _structure.map_leaves(lambda x: x._as(type(x)) if isinstance(x, Traced) else x, returned)
    finally:
        CURRENT.reset(token)


def compile_function(
    function: Function,
    examples: Sequence[Array],
    named: Mapping[str, Array],
    target: str,
    math: str,
    adapts: bool = False,
) -> Program:
    """If it `adapts`, the input for a bare float is as wide as the program's other bare floats."""
    fast, trace = is_fast(math), Trace(_starts_in_double([*examples, *named.values()], adapts))
    try:
        returned = _run(trace, function, examples, named, adapts)
        while (again := trace.retrace()) is not None:
            trace.close()
            earlier, trace = trace, again
            returned = _run(trace, function, examples, named, adapts)
            if trace.is_double != earlier.is_double and not trace.repeats(earlier):
                raise RuntimeError(located(_NOT_REPEATED))
        results, template = _structure.split(returned)
        names = list(_structure.names(template))
        return Program(
            trace.compile(names, results, target, fast, _structure.write_note(template, names)), template
        )
    finally:
        trace.close()
