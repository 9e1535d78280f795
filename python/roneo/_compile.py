"""From a Python function to a program: `compile` and `jit`."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Mapping, Sequence
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, Self

from . import _native
from ._arguments import fields_of, inputs_in, is_fixed
from ._context import current
from ._convert import NUMBERS, Array, as_array, is_numpy, is_traced
from ._methods import Methods
from ._native import located
from ._ports import describe
from ._program import Program
from ._quaternion import quaternion
from ._tracing import Function, Settings, compile_function
from ._translate.calls import callee
from ._translate.forms import Same
from ._translate.writeback import Effects

# The programs that are kept for one set of types and shapes, each for other values of what the function reads.
MOST_VARIANTS = 8
# The sets that are kept.
MOST_SIGNATURES = 1024


def compile(
    fn: Function,
    /,
    *examples: Array,
    target: str = "native",
    math: str = "exact",
    precision: str | None = None,
    max_iterations: int | None = None,
    optimize: str = "speed",
    **named: Array,
) -> Program:
    """Traces `fn` and compiles it for a target. What it changes outside itself becomes the program's state.

    The examples give each input's type and shape: a bare number is `int32` or `float32`, and NumPy's arrays
    and scalars keep their types. Dicts, tuples and dataclasses may hold them.

    With `math="fast"`, products may be fused with sums, sums reordered, and `x * 0` taken for zero. With
    `precision="float32"`, every `float64` becomes one. A step fails if a loop that the data ends runs more than
    `max_iterations` times. `optimize="size"` makes the least code, with the same results.
    """
    settings = Settings(target, math, precision, max_iterations, optimize)
    return compile_function(fn, examples, named, settings).program


def _signature(x: Any) -> Any:
    """What a program is compiled for, of one argument."""
    if type(x) in NUMBERS:
        return type(x)
    if is_numpy(x) and x.dtype != object:
        return type(x), x.dtype.name, x.shape
    if (fields := fields_of(x)) is not None:
        return type(x), tuple((key, _signature(item)) for key, item in fields)
    return Same(x) if is_fixed(x) else (type(x), describe(x), as_array(x)._is_bare)


class Jitted(_native.Dispatcher):
    """A function that is compiled on its first call with each set of types and shapes."""

    __wrapped__: Function
    _settings: Settings
    _programs: dict[Any, list[tuple[Program, Effects]]]
    _turn: RLock
    _methods: Methods
    # The classes whose method it is.
    _owners: tuple[type, ...] = ()

    def __new__(
        cls,
        function: Function,
        math: str = "exact",
        precision: str | None = None,
        max_iterations: int | None = None,
    ) -> Self:
        if not callable(function):
            raise TypeError(located(f"`jit` takes a function, not {type(function).__name__}"))
        settings = Settings("native", math, precision, max_iterations).checked()
        jitted = super().__new__(_QUICK if cls is Jitted else cls)
        update_wrapper(jitted, function, updated=["__dict__"] if isinstance(function, FunctionType) else [])
        jitted._settings, jitted._programs, jitted._turn = settings, {}, RLock()
        jitted._methods = Methods(function, lambda method: Jitted(method, math, precision, max_iterations))
        return jitted

    def _declined(self, arguments: Sequence[Array], keywords: Mapping[str, Array]) -> Any:
        if current() is not None:
            return callee(self.__wrapped__)(*arguments, **keywords)
        if arguments and isinstance(arguments[0], self._owners):
            return self._methods.of(arguments[0])(*arguments[1:], **keywords)
        arguments = [_listed(x) for x in arguments]
        keywords = {name: _listed(keywords[name]) for name in keywords}
        given = [*arguments, *keywords.values()]
        inputs = [x for argument in given for _, x in inputs_in(argument)]
        if any(map(_has_free_values, inputs)):
            return self.__wrapped__(*arguments, **keywords)
        # While it is compiled, what the function changes holds traced values.
        with self._turn:
            program, effects, held = self._find((*map(_signature, given), *keywords), arguments, keywords)
            if effects.direct is not None and not keywords and len(inputs) == len(arguments):
                self._serve(program, effects.guards, (*arguments, *held), *effects.direct)
            if effects.has_stores:
                effects.check_apart(given, inputs + held)
                result, changed = program(*inputs, *held)
                effects.write_back(given, changed)
                return result
        return program(*inputs, *held)

    def _find(
        self, key: Any, arguments: Sequence[Array], keywords: Mapping[str, Array]
    ) -> tuple[Program, Effects, list[Array]]:
        variants = self._programs.get(key, [])
        for program, effects in variants:
            if (held := effects.held()) is not None:
                return program, effects, held
        program, effects = self._specialise(arguments, keywords, variants[0][1] if variants else None)
        if effects.has_large_arrays:
            program, effects = self._specialise(arguments, keywords, effects)
        self._programs[key] = [(program, effects), *variants[: MOST_VARIANTS - 1]]
        if len(self._programs) > MOST_SIGNATURES:
            del self._programs[next(iter(self._programs))]
        return program, effects, effects.held(checks=False) or []

    def _specialise(
        self, arguments: Sequence[Array], keywords: Mapping[str, Array], earlier: Effects | None
    ) -> tuple[Program, Effects]:
        inputs = earlier.varying() if earlier else []
        program, effects = compile_function(
            self.__wrapped__, arguments, keywords, self._settings, is_jit=True, inputs=inputs
        )
        if program.states:
            advice = "use `roneo.compile(...).instance()`, which keeps it"
            raise RuntimeError(located(f"a `jit` function would forget its state after each call; {advice}"))
        assert effects is not None
        return program, effects

    @property
    def programs(self) -> tuple[Program, ...]:
        """What has been compiled so far."""
        return tuple(program for variants in self._programs.values() for program, _ in reversed(variants))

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
        settings = self._settings
        return Jitted, (self.__wrapped__, settings.math, settings.precision, settings.max_iterations)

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


def jit(
    func: Function | None = None,
    *,
    math: str = "exact",
    precision: str | None = None,
    max_iterations: int | None = None,
) -> Any:
    """Compiles a function for this machine on its first call with each set of types and shapes.

    A call does what the function does: it sees the globals, attributes and arrays as they are now, and leaves in them
    what the function would. Python's numbers have 64 bits, until they meet an array's type.

    Within another traced function it becomes part of that one. Arguments that hold no numbers of their own, such as
    None, strings, functions and objects, are passed as they are, and each has its own compilation.
    """
    make = partial(Jitted, math=math, precision=precision, max_iterations=max_iterations)
    return make if func is None else make(func)
