"""Joins what two paths have come to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from .._native import Traced
from .memory import frozen
from .places import Place
from .values import (
    ABSENT,
    INT32,
    NUMBERS_KEY,
    Choice,
    Kind,
    Leaf,
    Spoiled,
    Truth,
    is_ndarray,
    joint,
    parts,
    refusal,
)

if TYPE_CHECKING:
    from .flow import Flow

# By key: a place, what it held, and what it holds now.
Changes = dict[Any, tuple[Place, Any, Any]]


class Outcome(NamedTuple):
    value: Any
    # None if no path goes on.
    changes: Changes | None
    # None if it does not matter, since the paths have jumped away with their own.
    status: Any
    # The truth of some tests on these paths, by their nodes.
    facts: Mapping[int, bool] = MappingProxyType({})

    def narrowed(self, x: Any) -> Any:
        """A value without the options that it cannot be on these paths."""
        if type(x) is tuple and any(type(item) is Choice for item in x):
            return tuple(map(self.narrowed, x))
        if type(x) is not Choice or not x.options:
            return x
        truths = [test if type(test) is bool else self.facts.get(test._node) for test, _ in x.options]
        kept = [
            pair
            for pair, truth in zip(x.options, truths, strict=True)
            if truth or (truth is None and True not in truths)
        ]
        return kept[0][1] if len(kept) == 1 else Choice(kept) if 1 < len(kept) < len(truths) else x


def rebuild(kind: Kind, items: list[Any], flow: Flow | None) -> Any:
    """The opposite of `parts`."""
    cls: Any = kind.cls
    if issubclass(cls, tuple):
        return getattr(cls, "_make", tuple)(items)
    if type(kind.keys) is range:
        made = cls([item for item in items if item is not ABSENT], *kind.extra)
    elif issubclass(cls, dict):
        made = cls(*kind.extra, zip(kind.keys, items, strict=True))
    else:
        attributes = dict(zip(kind.keys, items, strict=True))
        if NUMBERS_KEY in attributes:
            made = as_subclass(attributes.pop(NUMBERS_KEY), cls, flow)
        else:
            made = cls() if cls is SimpleNamespace else object.__new__(cls)
        for name, item in attributes.items():
            if name in getattr(cls, "__slots__", ()) or not hasattr(made, "__dict__"):
                object.__setattr__(made, name, item)
            else:
                vars(made)[name] = item
    return made if flow is None else flow.new(made)


def as_subclass(numbers: Any, cls: type, flow: Flow | None) -> Any:
    """An array of a subclass of NumPy's that shares these numbers."""
    import numpy as np

    if flow is None or not isinstance(numbers, Traced):
        return np.asarray(numbers).view(cls)
    root = flow.new(np.zeros(numbers.shape, numbers._dtype))
    flow.memory.adopt(root, numbers)
    return flow.new(root.view(cls))


def _is_one(a: Any, b: Any) -> bool:
    return a is b or (
        type(a) is type(b) and type(a) in (int, float, str, bytes, range) and repr(a) == repr(b)
    )


class _Shared(Exception):
    """A new object would be joined with two others, and so would become two."""


Later = Callable[[], Any]


class _Joiner:
    """Plans each join, so that all numbers are chosen in one call, and then builds it."""

    def __init__(
        self, flow: Flow, test: Truth, since: int, start: int, distinct: set[int], is_branch: bool
    ) -> None:
        self._flow, self._test, self._since, self._start = flow, test, since, start
        self._distinct, self._is_branch = distinct, is_branch
        self.pairs: list[list[Any]] = []
        self.chosen: list[Any] = []
        self.alone: list[tuple[bool, Any]] = []
        self._planned: dict[tuple[int, int], tuple[Later, Any, Any]] = {}
        self._partners: dict[tuple[int, int], int] = {}

    def number(self, a: Any, b: Any, leaf: Leaf) -> Later:
        flow, position = self._flow, len(self.pairs)
        self.pairs.append([flow.lift(a, leaf), flow.lift(b, leaf)])
        if leaf.state is None:
            return lambda: self.chosen[position]
        return lambda: flow.lift(self.chosen[position], leaf)

    def _truth(self, a: Truth, b: Truth) -> Later:
        if type(a) is bool and type(b) is bool:
            settled = a if a == b else self._test if a else self._flow.negated(self._test)
            return lambda: settled
        return self.plan(a, b)

    def _is_fresh(self, x: Any) -> bool:
        return isinstance(x, tuple) or (self._flow.born(x) >= self._start and id(x) not in self._distinct)

    def _sort(self, x: Any) -> Any:
        """What two values have in common if they can become one."""
        if (leaf := self._flow.leaf(x)) is not None:
            return leaf.shape
        found = parts(x) if self._is_fresh(x) else None
        return None if found is None else found[0]

    def _claim(self, side: int, x: Any, partner: Any) -> None:
        if not isinstance(x, tuple) and self._partners.setdefault((side, id(x)), id(partner)) != id(partner):
            raise _Shared(id(x))

    def plan(self, a: Any, b: Any) -> Later:
        if _is_one(a, b):
            return lambda: a
        if (id(a), id(b)) not in self._planned:
            made: list[Any] = []

            def once() -> Any:
                made.extend(() if made else [later()])
                return made[0]

            def cycle() -> Any:
                raise refusal(
                    "objects that hold each other cannot be joined after a branch; make them before it"
                )

            self._planned[id(a), id(b)] = cycle, a, b
            later = self._alike(a, b) or self._choice(a, b)
            self._planned[id(a), id(b)] = once, a, b
        return self._planned[id(a), id(b)][0]

    def _alike(self, a: Any, b: Any) -> Later | None:
        flow = self._flow
        if (first := flow.leaf(a)) is not None and (second := flow.leaf(b)) is not None:
            if first.shape != second.shape:
                return None
            later = self.number(a, b, joint(first, second))
            if not first.shape:
                return later

            def array() -> Any:
                for side in (x for x in (a, b) if self._is_own(x) and flow.leaf(x) == flow.leaf(later())):
                    flow.memory.replace(side, frozen(later()))
                flow.memory.chosen(later(), self._test, a, b)
                return later()

            return array
        if type(a) is not type(b) or (kind := self._sort(a)) is None or kind != self._sort(b):
            return None
        self._claim(0, a, b)
        self._claim(1, b, a)
        return self._whole(kind, *(found[1] for found in (parts(a), parts(b)) if found))

    def _whole(self, kind: Kind, first: list[Any], second: list[Any]) -> Later:
        items = [self.plan(a, b) for a, b in zip(first, second, strict=True)]
        return lambda: rebuild(kind, [item() for item in items], self._flow)

    def _choice(self, a: Any, b: Any) -> Later:
        for unknown in (x for x in (a, b) if type(x) is Choice and not x.options):
            return self.plan(unknown, unknown)
        firsts, seconds = (list(x.options) if type(x) is Choice else [(True, x)] for x in (a, b))
        options = []
        for test, x in firsts:
            sort = self._sort(x)
            alike = (
                at
                for at, (_, y) in enumerate(seconds)
                if _is_one(x, y) or sort is not None and sort == self._sort(y)
            )
            other, y = (False, x) if (at := next(alike, None)) is None else seconds.pop(at)
            options.append(
                (self._truth(test, other), self._alone(True, x) if at is None else self.plan(x, y))
            )
            self._keep(0, x, y)
        for test, y in seconds:
            options.append((self._truth(False, test), self._alone(False, y)))
            self._keep(1, y, y)
        self._flow.has_optional_items |= a is ABSENT or b is ABSENT
        return lambda: Choice([(test(), option()) for test, option in options])

    def _alone(self, side: bool, x: Any) -> Later:
        """For what only one side has. It goes through the join, so that it can be computed in a branch."""
        if type(x) is tuple:
            items = [self._alone(side, item) for item in x]
            return lambda: tuple(item() for item in items)
        is_array = isinstance(x, Traced) and bool(x.shape)
        if type(x).__name__ != "value" and not (is_array and self._is_own(x)) or (x._node or 0) < self._since:
            return lambda: x
        position = len(self.alone)
        self.alone.append((side, x))

        def later() -> Any:
            joined = self.chosen[len(self.pairs) + position]
            if is_array:
                self._flow.memory.replace(x, joined)
            return x if is_array else joined

        return later

    def _is_own(self, x: Any) -> bool:
        """Whether no other path has an array, so that it needs nothing but its joined value."""
        return self._is_branch and self._flow.memory.is_root(x) and self._is_fresh(x)

    def _keep(self, side: int, x: Any, partner: Any) -> None:
        if x is partner and type(self._sort(x)) is Kind:
            self._claim(side, x, x)

    def contents(self, a: Any, b: Any) -> Later:
        """For two copies of what one array or container holds."""
        for spoiled in (x for x in (a, b) if type(x) is Spoiled):
            return self.plan(spoiled, spoiled)
        if isinstance(a, Traced) or is_ndarray(a):
            first, second = (self._flow.leaf(x) for x in (a, b))
            assert first is not None and second is not None
            return self.number(a, b, joint(first, second))
        if isinstance(a, set):
            raise refusal("what a set holds cannot depend on the data; use a list or an array of bools")
        if isinstance(a, dict):
            keys = tuple(a | b)
            return self._whole(Kind(dict, keys), *([x.get(key, ABSENT) for key in keys] for x in (a, b)))
        (kind, ours), (_, theirs) = (found for found in (parts(a), parts(b)) if found)
        length = max(len(ours), len(theirs))
        return self._whole(kind, *(x + [ABSENT] * (length - len(x)) for x in (ours, theirs)))


def join(
    flow: Flow,
    test: Truth,
    yes: Outcome,
    no: Outcome,
    since: int,
    start: int,
    *,
    is_branch: bool = False,
    is_rare: bool = False,
) -> Outcome:
    """The outcome that is `yes` if the test holds, and otherwise `no`.

    The values from `since` on, and the objects from the time `start`, were made for one of them: in a branch, for only one.
    """
    status, live = yes.status if no.status is None else no.status, yes if no.changes is None else no
    distinct = {id(place.owner) for side in (yes, no) for place, _, _ in (side.changes or {}).values()}
    while True:
        joiner, value, changes = _Joiner(flow, test, since, start, distinct, is_branch), None, {}
        try:
            if yes.changes is not None and no.changes is not None:
                value = joiner.plan(yes.narrowed(yes.value), no.narrowed(no.value))
                for key, (place, old, _) in (no.changes | yes.changes).items():
                    a = yes.narrowed(yes.changes[key][2] if key in yes.changes else old)
                    b = no.narrowed(no.changes[key][2] if key in no.changes else old)
                    place = no.changes[key][0] if place.is_local and key in no.changes else place
                    changes[key] = (
                        place,
                        old,
                        joiner.contents(a, b) if place.is_contents else joiner.plan(a, b),
                    )
            break
        except _Shared as shared:
            distinct.add(shared.args[0])
    nodes = {getattr(side.status, "_node", None) for side in (yes, no) if side.status is not None}
    joined = joiner.number(yes.status, no.status, INT32) if len(nodes) > 1 else lambda: status
    joiner.chosen = (
        flow.trace.choose(test, joiner.pairs, joiner.alone, since, is_rare)
        if joiner.pairs or joiner.alone
        else []
    )
    if value is None:
        return Outcome(live.value, live.changes, joined())
    return Outcome(
        value(), {key: (place, old, new()) for key, (place, old, new) in changes.items()}, joined()
    )


def picked(flow: Flow, test: Truth, a: Any, b: Any) -> Any:
    """`a if test else b`, for values that are at hand."""
    if type(test := flow.decided(test)) is bool:
        return a if test else b
    return join(flow, test, Outcome(a, {}, None), Outcome(b, {}, None), flow.trace.position, 1 << 63).value
