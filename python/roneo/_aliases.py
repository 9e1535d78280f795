"""Views and changes in place. They are followed while a function is traced; elsewhere our arrays never change."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._convert import FLOW, Array
from ._native import Traced, located

if TYPE_CHECKING:
    from ._translate.memory import Memory


def numpy() -> Any:
    """NumPy, whose functions take the same view of its arrays and of ours."""
    import numpy

    return numpy


def memory_of(x: object) -> Memory | None:
    """What follows the changes of an array that the function being traced has made."""
    flow = FLOW.get()
    is_followed = flow is not None and isinstance(x, Traced) and x._born >= flow.segments[0].start
    return flow.memory if flow is not None and is_followed else None


def viewed(view: Any, base: Any, viewer: Callable[[Any], Any], *, may_copy: bool = False) -> Any:
    """Notes that NumPy would have made `view` from `base` by `viewer`, and gives `view`."""
    if (memory := memory_of(base)) is not None and isinstance(view, Traced) and view.shape:
        memory.viewed(view, base, viewer, may_copy)
    return view


def changing(x: Array) -> Memory:
    """`memory_of`, for an array that must change."""
    if (memory := memory_of(x)) is None:
        message = "only an array that the traced function has made can be changed in place; write `x = x.at[i].set(v)`"
        raise TypeError(located(message))
    return memory


def in_place(operator: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """The augmented assignment for an operator."""

    def method(self: Any, other: Any) -> Any:
        is_scalar = not self.shape and (type(self).__name__ != "tensor" or self._node is None)
        if is_scalar or (memory := memory_of(self)) is None:
            return operator(self, other)
        memory.combine(self, operator, other)
        return self

    return method


def in_place_of(array: Any, result: Any) -> Any:
    """What `array += traced` binds its name to in code that has no source, where NumPy's array cannot change.

    That is right only if the array is then gone, so it is checked when the result is first used.
    """
    advice = "put the function in a file, write `x = x + y`, or start from `roneo.zeros`"
    message = located(f"NumPy's array has other names or views, which would not change; {advice}")
    remains, latest, is_view = weakref.ref(array), result._as(type(result)), array.base is not None
    unchecked = flow.unchecked if (flow := FLOW.get()) is not None else {}
    unchecked[id(latest)] = message

    def checked() -> Any:
        if is_view or remains() is not None:
            raise TypeError(message)
        unchecked.pop(id(latest), None)
        return latest

    result._become(checked)
    return result
