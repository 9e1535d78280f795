"""`x += y` while a function is traced.

NumPy changes `x` under all its names, and in every view that shares its elements. Here the name is bound to a
new array, and those others become errors to use, so that a result is NumPy's or there is none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ._native import Traced

# Takes the same view of a NumPy array.
Viewer = Callable[[Any], Any]


class _Aliases:
    def __init__(self) -> None:
        self.bases: dict[int, Traced] = {}
        self.views: dict[int, list[tuple[Traced, Viewer]]] = {}
        self.stale: list[Traced] = []

    def family(self, x: Traced, shadow: Any) -> Iterator[tuple[Traced, Any]]:
        """An array and its views, each with a NumPy array that lies in memory as NumPy's would."""
        pending = [(x, shadow)]
        while pending:
            x, shadow = pending.pop()
            yield x, shadow
            for view, viewer in self.views.get(id(x), ()):
                try:
                    pending.append((view, viewer(shadow)))
                except (TypeError, IndexError, ValueError):
                    # A traced index may pick any part.
                    pending.append((view, shadow))

    def overlapping(self, x: Traced) -> list[Traced]:
        root = x
        while id(root) in self.bases:
            root = self.bases[id(root)]
        if id(root) not in self.views:
            return [x]
        import numpy as np

        family = list(self.family(root, np.empty(root.shape, bool)))
        changed = next(shadow for member, shadow in family if member is x)
        return [member for member, shadow in family if np.shares_memory(shadow, changed)]


_CURRENT: ContextVar[_Aliases | None] = ContextVar("roneo.aliases", default=None)


@contextmanager
def tracking() -> Iterator[None]:
    """Follows aliases for one run of a function. Constants that outlive it are usable again."""
    aliases = _Aliases()
    token = _CURRENT.set(aliases)
    try:
        yield
    finally:
        _CURRENT.reset(token)
        for x in aliases.stale:
            x._set_stale(False)


def viewed(view: Any, base: Any, viewer: Viewer) -> Any:
    """Notes that NumPy would have made `view` from `base` by `viewer`, and gives `view`."""
    aliases = _CURRENT.get()
    if aliases is not None and isinstance(base, Traced) and isinstance(view, Traced) and view.shape:
        aliases.bases[id(view)] = base
        aliases.views.setdefault(id(base), []).append((view, viewer))
    return view


def in_place(operator: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """The augmented assignment for an operator."""

    def method(self: Any, other: Any) -> Any:
        result, aliases = operator(self, other), _CURRENT.get()
        if aliases is not None and self.shape:
            for x in aliases.overlapping(self):
                x._set_stale(True)
                aliases.stale.append(x)
        return result

    return method
