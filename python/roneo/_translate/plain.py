"""Makes values fit for code that is not rewritten: NumPy's, C's and our own."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._native import Traced
from .values import ABSENT, MISSING, Choice, is_ndarray, known_text

if TYPE_CHECKING:
    from .flow import Flow

_SIMPLE = {int, float, bool, complex, type(None), type}


class _Undecided(Exception):
    pass


def _is_ours(cls: type) -> bool:
    """Whether a class is one of those of ours that hold arrays, such as a quaternion."""
    return cls.__name__ in ("Masked", "quaternion", "Rotation", "SparseMatrix") and cls.__module__.startswith(
        "roneo."
    )


def bound(value: Any) -> Any:
    """The value of a variable that may have none."""
    if value is MISSING:
        raise UnboundLocalError("a variable is used on a path that gives it no value")
    return value


class Plain:
    """Puts our arrays in the place of NumPy's that they stand for, through lists, tuples and dicts."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        # Whether one of our arrays has been met.
        self.has_ours = False
        self._open: set[int] = set()

    def of(self, x: Any) -> Any:
        kind = type(x)
        if kind in _SIMPLE:
            return x
        if kind is str:
            return known_text(x)
        if isinstance(x, Traced) or (kind is not Choice and _is_ours(kind)):
            self.has_ours = True
            return x
        if kind is Choice:
            (_, only), *others = self._flow.options(x)
            if others:
                raise _Undecided(x)
            return self.of(bound(MISSING if only is ABSENT else only))
        seen = self._flow.by_length(x)
        if seen is not x:
            return self.of(seen)
        if kind is slice:
            return slice(*self._all((x.start, x.stop, x.step)))
        if is_ndarray(x):
            self.has_ours |= x.dtype == object and any(isinstance(item, Traced) for item in x.flat)
        elif isinstance(x, list | tuple | deque | dict) and id(x) not in self._open:
            self._open.add(id(x))
            items = list(x.values() if isinstance(x, dict) else x)
            made = self._all(items)
            self._open.remove(id(x))
            if made is not items:
                if isinstance(x, dict):
                    return dict(zip(x, made, strict=True))
                return getattr(x, "_make", tuple if isinstance(x, tuple) else list)(made)
        return x

    def _all(self, items: Any) -> Any:
        if _SIMPLE.issuperset(map(type, items)):
            return items
        made = list(map(self.of, items))
        return items if all(a is b for a, b in zip(made, items, strict=True)) else made


def with_plain(flow: Flow, values: Any, use: Callable[[Any, bool], Any]) -> Any:
    """`use(values, has_ours)`, for each way in which the choices among the values may fall."""
    plain = Plain(flow)
    try:
        made = plain.of(values)
    except _Undecided as undecided:
        choice = undecided.args[0]
    else:
        return use(made, plain.has_ours)
    return flow.split(choice, lambda _: with_plain(flow, values, use))
