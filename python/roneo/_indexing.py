"""`x[key]` and `x.at[key]`."""

from __future__ import annotations

from typing import Any

from ._convert import Array, flatten
from ._native import Traced, build, located


def _parse(key: Any) -> tuple[list[Any], list[Array]]:
    """A key as the builder takes it: its fixed part, and its integers and arrays."""
    items: list[Any] = []
    arrays = []
    for item in key if isinstance(key, tuple) else (key,):
        if item is None or item is ...:
            items.append(None if item is None else "...")
        elif isinstance(item, slice):
            items.append((item.start, item.stop, item.step))
        else:
            items.append("at")
            is_empty = isinstance(item, list) and not flatten(item)[0]
            arrays.append(build("astype", [item], "int32") if is_empty else item)
    return items, arrays


def index(x: Traced, key: Any) -> Array:
    items, arrays = _parse(key)
    return build("index", [x, *arrays], items)


class At:
    """`x.at[key]` names some elements, and each method gives a copy of `x` in which they have changed."""

    def __init__(self, array: Traced, key: tuple[Any, ...] | None = None) -> None:
        self._array, self._key = array, key

    def __getitem__(self, key: Any) -> At:
        if self._key is not None:
            raise TypeError(located("write all indices in one pair of brackets: `x.at[i, j]`"))
        return At(self._array, key if isinstance(key, tuple) else (key,))

    def _update(self, values: Array, op: str | None) -> Array:
        if self._key is None:
            raise TypeError(located("name the elements first: `x.at[i].set(v)`"))
        items, arrays = _parse(self._key)
        return build("update", [self._array, values, *arrays], items, op)

    def set(self, values: Array) -> Array:
        """Replaces the elements."""
        return self._update(values, None)

    def add(self, values: Array) -> Array:
        """Adds to each element, once for each time that it is named."""
        return self._update(values, "add")

    def subtract(self, values: Array) -> Array:
        """Subtracts from each element, once for each time that it is named."""
        return self._update(values, "subtract")

    def multiply(self, values: Array) -> Array:
        """Multiplies each element, once for each time that it is named."""
        return self._update(values, "multiply")

    def min(self, values: Array) -> Array:
        """Keeps the lesser of each element and its new value."""
        return self._update(values, "minimum")

    def max(self, values: Array) -> Array:
        """Keeps the greater of each element and its new value."""
        return self._update(values, "maximum")
