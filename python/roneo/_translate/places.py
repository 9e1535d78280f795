"""What can be changed: each has a `key`, an `owner`, and a value to `get` and `set`."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from types import CellType
from typing import TYPE_CHECKING, Any

from .values import ABSENT, MISSING

if TYPE_CHECKING:
    from .flow import Flow


class Place:
    __slots__ = ("key", "owner")
    # A variable of a function that is running. Each block looks after those that it has itself.
    is_local = False
    # Whether `get` gives a copy of what the owner holds, whose identity means nothing.
    is_contents = False

    def __init__(self, owner: Any, name: Any = None) -> None:
        self.owner, self.key = owner, (id(owner), name)

    def get(self, flow: Flow | None) -> Any:
        raise NotImplementedError

    def set(self, flow: Flow | None, value: Any) -> None:
        raise NotImplementedError

    def subscript(self) -> tuple[Any, Any] | None:
        """An object and a key under which it is read and stored between calls, if there are such."""
        return None

    def is_same(self, a: Any, b: Any) -> bool:
        return a is b or (type(a) is type(b) and type(a) in (int, float, str) and repr(a) == repr(b))


def contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class Cell(Place):
    """A variable that a function shares with one inside it."""

    __slots__ = ()

    def get(self, flow: Flow | None) -> Any:
        return contents_of(self.owner)

    def set(self, flow: Flow | None, value: Any) -> None:
        self.owner.cell_contents = value
        if value is MISSING:
            del self.owner.cell_contents


class Local(Cell):
    __slots__ = ()
    is_local = True


class Entry(Place):
    """A name in a module's or an object's dict. While it is not there, it has the value `inherited`."""

    __slots__ = ("_entries", "_inherited")

    def __init__(self, owner: Any, entries: dict[Any, Any], name: Any, inherited: Any = MISSING) -> None:
        super().__init__(owner, name)
        self._entries, self._inherited = entries, MISSING if name in entries else inherited

    def get(self, flow: Flow | None) -> Any:
        return self._entries.get(self.key[1], self._inherited)

    def subscript(self) -> tuple[Any, Any]:
        return self._entries, self.key[1]

    def set(self, flow: Flow | None, value: Any) -> None:
        if value is self._inherited or value is MISSING:
            self._entries.pop(self.key[1], None)
        else:
            self._entries[self.key[1]] = value


class Slot(Place):
    """An attribute that is in no dict that can be changed: a slot, or a class's."""

    __slots__ = ()

    def get(self, flow: Flow | None) -> Any:
        return getattr(self.owner, self.key[1], MISSING)

    def set(self, flow: Flow | None, value: Any) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        if value is not MISSING:
            base.__setattr__(self.owner, self.key[1], value)
            return
        with suppress(AttributeError):
            base.__delattr__(self.owner, self.key[1])


class Items(Place):
    """All that a list, a deque, a dict or a set holds."""

    __slots__ = ()
    is_contents = True

    def get(self, flow: Flow | None) -> Any:
        if isinstance(self.owner, deque):
            return deque(self.owner, self.owner.maxlen)
        return next(kind for kind in (list, dict, set) if isinstance(self.owner, kind))(self.owner)

    def set(self, flow: Flow | None, value: Any) -> None:
        self.owner.clear()
        if isinstance(value, dict):
            self.owner.update({key: item for key, item in value.items() if item is not ABSENT})
        elif isinstance(value, set):
            self.owner.update(value)
        else:
            self.owner.extend(item for item in value if item is not ABSENT)

    def is_same(self, a: Any, b: Any) -> bool:
        if len(a) != len(b) or isinstance(a, set | dict) and list(a) != list(b):
            return False
        pairs = zip(a.values(), b.values(), strict=True) if isinstance(a, dict) else zip(a, b, strict=True)
        return all(x is y or Place.is_same(self, x, y) for x, y in pairs)


class Elements(Place):
    """The numbers of an array that is no view: one of ours, or NumPy's."""

    __slots__ = ()
    is_contents = True

    def get(self, flow: Flow | None) -> Any:
        return self.owner if flow is None else flow.memory.elements(self.owner)

    def subscript(self) -> tuple[Any, Any]:
        return self.owner, ...

    def set(self, flow: Flow | None, value: Any) -> None:
        if flow is None:
            self.owner[...] = value
        else:
            flow.memory.replace(self.owner, value)

    def is_same(self, a: Any, b: Any) -> bool:
        return a is b
