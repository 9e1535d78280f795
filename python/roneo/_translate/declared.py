"""The states that a function declares with `roneo.state`, and the next values that branches and `+=` give them."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._native import Traced, located
from .._tensor import state
from .memory import frozen
from .places import Entry

if TYPE_CHECKING:
    from .flow import Flow


class Declared:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        # By its node: each state, and what the function was given for it.
        self._states: dict[Any, tuple[Traced, Traced]] = {}
        self._nodes: dict[int, int | None] = {}
        # Their next values, as `next` gives them and as `+=` does.
        self._nexts: dict[Any, Any] = {}
        self._updates: dict[Any, Any] = {}
        # Those whose next value the trace has been given.
        self._settled: set[int | None] = set()

    def add(self, source: Traced) -> Traced:
        if self._flow.rolled > self._flow.region[1]:
            raise TypeError(
                located("declare a state before a loop that the data ends, or write it with `roneo.loop`")
            )
        given = source if source.shape or source._node is None else state.of(source, source._node)
        self._states[source._node], self._nodes[id(given)] = (frozen(source), given), source._node
        return given

    def update(self, node: int, value: Any) -> None:
        self._flow.store(Entry(self._updates, self._updates, node, self._states[node][0]), value)

    def set_next(self, x: Traced, value: Any) -> bool:
        """Takes a next value, and says whether `x` is a state."""
        flow, node = self._flow, x._state if isinstance(x, state) else self._nodes.get(id(x), x._node)
        if node not in self._states:
            return False
        source, value = self._states[node][0], frozen(value) if isinstance(value, Traced) else value
        if node in self._nexts:
            raise RuntimeError(located(f"the next value of state `{source._source}` is set twice"))
        flow.irreversible()
        if flow.is_conditional_in_region:
            flow.store(Entry(self._nexts, self._nexts, node, source), flow.operand(value))
        else:
            flow.trace.set_next(source, value)
            self._settled.add(node)
        return True

    def finish(self, first: int = 0, earlier: Container[Any] = ()) -> None:
        """Hands the trace what `next` has been set to, but for the `earlier`; and what `+=` has made of the states from
        the `first` on, which then end. One that is set by `next` counts before `+=`.
        """
        for node in [node for node in self._nexts if node not in earlier]:
            self._flow.trace.set_next(self._states[node][0], self._nexts.pop(node))
            self._settled.add(node)
        for node, (source, given) in list(self._states.items())[first:]:
            value = given if id(given) in self._flow.memory.written else self._updates.pop(node, None)
            if value is not None and node not in self._settled:
                self._flow.trace.set_next(source, value)
                self._settled.add(node)

    @contextmanager
    def region(self) -> Iterator[None]:
        """The body of `roneo.loop` or the like, at whose end the trace must know what it has set."""
        first, earlier = len(self._states), set(self._nexts)
        yield
        self.finish(first, earlier)
