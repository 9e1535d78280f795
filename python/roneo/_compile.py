"""From a Python function to a program: `compile` and `jit`."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable, Mapping, Sequence
from functools import partial, update_wrapper
from types import FunctionType, MethodType
from typing import Any, Self

from . import _native, _structure
from ._aliases import tracking
from ._context import CURRENT, current
from ._convert import Array, as_array, is_traced
from ._native import Trace, Traced, located
from ._ports import describe
from ._program import Program
from ._quaternion import quaternion

Function = Callable[..., Any]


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


def _is_fixed(argument: object) -> bool:
    """Whether an argument is no input, and is passed to the function as it is."""
    return argument is None or isinstance(argument, str) or callable(argument)


def _is_fast(math: str) -> bool:
    if math not in ("exact", "fast"):
        raise ValueError(located(f"math is 'exact' or 'fast', not {math!r}"))
    return math == "fast"


def _run(trace: Trace, function: Function, examples: Sequence[Array], named: Mapping[str, Array]) -> Any:
    def declare(name: str, example: Array) -> Any:
        if _is_fixed(example):
            return example
        traced = trace.input(name, *describe(example))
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


def _compile(
    function: Function, examples: Sequence[Array], named: Mapping[str, Array], target: str, math: str
) -> Program:
    fast, trace = _is_fast(math), Trace()
    try:
        returned = _run(trace, function, examples, named)
        while (again := trace.retrace()) is not None:
            trace.close()
            trace = again
            returned = _run(trace, function, examples, named)
        results, template = _structure.split(returned)
        names = list(_structure.names(template))
        return Program(
            trace.compile(names, results, target, fast, _structure.write_note(template, names)), template
        )
    finally:
        trace.close()


def compile(
    fn: Function, /, *examples: Array, target: str = "native", math: str = "exact", **named: Array
) -> Program:
    """Traces `fn` and compiles it for a target.

    The examples give each input's type and shape: a bare number is `int32` or `float32`, and NumPy's arrays
    and scalars keep their types. `fn` returns a scalar, an array, or a tuple, list or dict of them.

    With `math="fast"`, products may be fused with sums, sums reordered, and `x * 0` taken for zero.
    """
    return _compile(fn, examples, named, target, math)


class Jitted(_native.Dispatcher):
    """A function that is compiled on its first call with each set of types and shapes."""

    __wrapped__: Function
    _math: str
    _programs: dict[Any, Program]
    _compiling: RLock

    def __new__(cls, function: Function, math: str = "exact") -> Self:
        if not callable(function):
            raise TypeError(located(f"`jit` takes a function, not {type(function).__name__}"))
        _is_fast(math)
        jitted = super().__new__(_QUICK if cls is Jitted else cls)
        update_wrapper(jitted, function)
        jitted._math, jitted._programs, jitted._compiling = math, {}, RLock()
        return jitted

    def _declined(self, arguments: Sequence[Array], keywords: Mapping[str, Array]) -> Any:
        if current() is not None:
            return self.__wrapped__(*arguments, **keywords)
        arguments = [_listed(x) for x in arguments]
        keywords = {name: _listed(keywords[name]) for name in keywords}
        given = [*arguments, *keywords.values()]
        inputs = [x for x in given if not _is_fixed(x)]
        if any(map(_has_free_values, inputs)):
            return self.__wrapped__(*arguments, **keywords)
        kinds = (x if _is_fixed(x) else (describe(x), isinstance(x, quaternion)) for x in given)
        key = (*kinds, tuple(keywords))
        if key not in self._programs:
            with self._compiling:
                if key not in self._programs:
                    self._programs[key] = self._specialise(arguments, keywords)
        return self._programs[key](*inputs)

    def _specialise(self, arguments: Sequence[Array], keywords: Mapping[str, Array]) -> Program:
        program = _compile(self.__wrapped__, arguments, keywords, "native", self._math)
        if program.states:
            advice = "use `roneo.compile(...).instance()`, which keeps it"
            raise RuntimeError(located(f"a `jit` function would forget its state after each call; {advice}"))
        if not keywords and not any(_is_fixed(x) or isinstance(x, quaternion) for x in arguments):
            self._add(program)
        return program

    @property
    def programs(self) -> tuple[Program, ...]:
        """What has been compiled so far."""
        return tuple(self._programs.values())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        # Each object has its own programs, since its attributes are constants in them.
        name = f"_roneo_jit_{getattr(self, '__name__', '')}"
        if vars(instance).get(name) is None or vars(instance)[name].__wrapped__.__self__ is not instance:
            vars(instance)[name] = Jitted(MethodType(self.__wrapped__, instance), self._math)
        return vars(instance)[name]

    def __reduce__(self) -> str | tuple[Any, ...]:
        import sys

        # A decorated function's name is ours, so the function itself cannot be pickled by it.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jitted, (self.__wrapped__, self._math)

    def __repr__(self) -> str:
        return f"<roneo.jit of {self.__wrapped__!r}, compiled for {len(self._programs)} signatures>"


_QUICK: Any = Jitted._quick_subclass()


def _listed(argument: Any) -> Any:
    """Copapy takes any iterable for a vector."""
    return list(argument) if hasattr(argument, "__next__") else argument


def _has_free_values(x: Array) -> bool:
    if isinstance(x, list | tuple):
        return any(_has_free_values(item) for item in x if type(item) is not float)
    return is_traced(as_array(x) if isinstance(x, quaternion) else x)


def jit(func: Function | None = None, *, math: str = "exact") -> Any:
    """Compiles a function for this machine on its first call with each set of types and shapes.

    Within another traced function it becomes part of that one. Arguments that are None, strings or functions
    are passed as they are, and each has its own compilation.
    """
    return partial(jit, math=math) if func is None else Jitted(func, math)
