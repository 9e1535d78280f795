"""Where a `jit` method keeps each object's own programs, which follow that object's attributes."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

from ._tracing import Function

# An object with neither a dict nor weak references cannot tell when it goes, so only the latest are remembered.
MOST_HELD = 256


class _Bindings(dict[Any, Any]):
    """An object's `jit` methods, in its own dict. Copies and pickles of the object start with none."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bindings, ()


class _Held:
    """A method of an object that has no dict. It keeps the object alive, which the method itself must not."""

    __slots__ = ("__self__", "_method")

    def __init__(self, instance: object, method: Function) -> None:
        self.__self__, self._method = instance, method

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._method(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._method, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__name__)


class Methods:
    """One function, bound to each object and then wrapped."""

    def __init__(self, function: Function, wrap: Callable[[Function], Function]) -> None:
        self._function, self._wrap = function, wrap
        # For objects that have no dict, by `id`.
        self._apart: dict[int, Function] = {}

    def of(self, instance: object) -> Function:
        attributes = getattr(instance, "__dict__", None)
        if not isinstance(attributes, dict):
            return _Held(instance, self._apart.get(id(instance)) or self._bind_apart(instance))
        bindings = attributes.get("_roneo_jit")
        method: Function | None = None if bindings is None else bindings.get((self, id(instance)))
        if method is None:
            # A shallow copy of the object shares the original's.
            own = {key: kept for key, kept in (bindings or {}).items() if key[1] == id(instance)}
            method = own[self, id(instance)] = self._wrap(MethodType(self._function, instance))
            attributes["_roneo_jit"] = _Bindings(own)
        return method

    def _bind_apart(self, instance: object) -> Function:
        import weakref
        from functools import wraps

        key = id(instance)
        if not type(instance).__weakrefoffset__:
            for oldest in list(self._apart)[:-MOST_HELD]:
                self._apart.pop(oldest, None)
            return self._apart.setdefault(key, self._wrap(MethodType(self._function, instance)))
        owner = weakref.ref(instance, lambda _: self._apart.pop(key, None))

        @wraps(self._function)
        def bound(*arguments: Any, **keywords: Any) -> Any:
            return self._function(owner(), *arguments, **keywords)

        # The signature of the function itself has one argument more.
        del bound.__wrapped__
        return self._apart.setdefault(key, self._wrap(bound))
