"""From a Python function to a program: `compile` and `jit`."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Mapping, Sequence
from functools import partial, update_wrapper
from typing import Any, Self

from . import _native
from ._context import current
from ._convert import NUMBERS, Array, as_array, is_traced
from ._methods import Methods
from ._native import located
from ._ports import describe
from ._program import Program
from ._quaternion import quaternion
from ._tracing import Function, compile_function, is_bare_float, is_fast, is_fixed


def compile(
    fn: Function, /, *examples: Array, target: str = "native", math: str = "exact", **named: Array
) -> Program:
    """Traces `fn` and compiles it for a target.

    The examples give each input's type and shape: a bare number is `int32` or `float32`, and NumPy's arrays
    and scalars keep their types. `fn` returns a scalar, an array, or a tuple, list or dict of them.

    With `math="fast"`, products may be fused with sums, sums reordered, and `x * 0` taken for zero.
    """
    return compile_function(fn, examples, named, target, math)


class Jitted(_native.Dispatcher):
    """A function that is compiled on its first call with each set of types and shapes."""

    __wrapped__: Function
    _math: str
    _programs: dict[Any, Program]
    _compiling: RLock
    _methods: Methods
    # The classes whose method it is.
    _owners: tuple[type, ...] = ()

    def __new__(cls, function: Function, math: str = "exact") -> Self:
        if not callable(function):
            raise TypeError(located(f"`jit` takes a function, not {type(function).__name__}"))
        is_fast(math)
        jitted = super().__new__(_QUICK if cls is Jitted else cls)
        update_wrapper(jitted, function)
        jitted._math, jitted._programs, jitted._compiling = math, {}, RLock()
        jitted._methods = Methods(function, partial(Jitted, math=math))
        return jitted

    def _declined(self, arguments: Sequence[Array], keywords: Mapping[str, Array]) -> Any:
        if current() is not None:
            return self.__wrapped__(*arguments, **keywords)
        if arguments and isinstance(arguments[0], self._owners):
            return self._methods.of(arguments[0])(*arguments[1:], **keywords)
        arguments = [_listed(x) for x in arguments]
        keywords = {name: _listed(keywords[name]) for name in keywords}
        given = [*arguments, *keywords.values()]
        inputs = [x for x in given if not is_fixed(x)]
        if any(map(_has_free_values, inputs)):
            return self.__wrapped__(*arguments, **keywords)
        kinds = (
            x if is_fixed(x) else (describe(x), is_bare_float(x), isinstance(x, quaternion)) for x in given
        )
        key = (*kinds, tuple(keywords))
        if key not in self._programs:
            with self._compiling:
                if key not in self._programs:
                    self._programs[key] = self._specialise(arguments, keywords)
        return self._programs[key](*inputs)

    def _specialise(self, arguments: Sequence[Array], keywords: Mapping[str, Array]) -> Program:
        program = compile_function(self.__wrapped__, arguments, keywords, "native", self._math, adapts=True)
        if program.states:
            advice = "use `roneo.compile(...).instance()`, which keeps it"
            raise RuntimeError(located(f"a `jit` function would forget its state after each call; {advice}"))
        if not keywords and not any(is_fixed(x) or isinstance(x, quaternion) for x in arguments):
            bare = [type(x) is float for x in arguments]
            widened = [
                x for x, port in zip(arguments, program.inputs, strict=True) if port.dtype != describe(x)[0]
            ]
            # A list, or any other bare float, would pass for NumPy's array of its input's type.
            if bare == list(map(is_bare_float, arguments)):
                on_numbers = not widened and all(type(x) in NUMBERS for x in arguments)
                self._add(program, bare, bool(widened), on_numbers)
        return program

    @property
    def programs(self) -> tuple[Program, ...]:
        """What has been compiled so far."""
        return tuple(self._programs.values())

    def __set_name__(self, owner: type, name: str) -> None:
        self._owners = (*self._owners, owner)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else self._methods.of(instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        import sys

        # A decorated function's name is ours, so the function itself cannot be pickled by it.
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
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
