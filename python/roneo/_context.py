"""The function that is being traced, and what it declares."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

from ._convert import Array, dtype_name
from ._native import Trace, build, located

CURRENT: ContextVar[Trace | None] = ContextVar("roneo.trace", default=None)

_serials = count()


def current() -> Trace | None:
    """The trace of the function that this thread is compiling."""
    trace = CURRENT.get()
    return trace if trace is not None and trace.is_open else None


def _compiling(what: str) -> Trace:
    trace = current()
    if trace is None:
        raise RuntimeError(located(f"`{what}` belongs in a function that `roneo.compile` is given"))
    return trace


def _declare(what: str, name: str, initial: Array, dtype: object) -> Array:
    trace = _compiling(what)
    typed = initial if dtype is None else build("astype", [initial], dtype_name(dtype))
    return trace.declare(what == "state", name, typed)


def param(name: str, default: Array, dtype: object = None) -> Array:
    """A value that can be tuned while the program runs, through `instance.params[name]`."""
    return _declare("param", name, default, dtype)


def state(name: str, initial: Array, dtype: object = None) -> Array:
    """A value that is kept between steps. Set its `next`; all states change together, after the step.

    One that starts from bare numbers takes the type that is stored in it. The function is then traced again.
    """
    return _declare("state", name, initial, dtype)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Prefixes the names of states and parameters with `name` and a dot, so that a block can be used twice."""
    trace = _compiling("scope")
    trace.scope(str(name))
    try:
        yield
    finally:
        trace.scope(None)


def variable(x: Array) -> Array:
    """The same numbers as a value of their own, so that a derivative can be taken by a constant.

    Outside a compiled function it is a free input, which a `Target` can write.
    """
    trace = current()
    return Trace.ambient().declare(False, f"v{next(_serials)}", x) if trace is None else trace.variable(x)
