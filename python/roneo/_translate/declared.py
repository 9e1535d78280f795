"""The states that a function declares with `roneo.state`, and the next values that branches and `+=` give them."""

from __future__ import annotations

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
        if flow.is_conditional and not any(scope.is_barrier for scope in flow.scopes):
            flow.store(Entry(self._nexts, self._nexts, node, source), flow.operand(value))
        else:
            flow.trace.set_next(source, value)
            self._settled.add(node)
        return True

    def finish(self) -> None:
        """Hands the trace the next values. One that is set by `next` counts before `+=`."""
        for node, (source, given) in self._states.items():
            value = given if id(given) in self._flow.memory.written else self._updates.get(node)
            if node in self._nexts or (value is not None and node not in self._settled):
                self._flow.trace.set_next(source, self._nexts.get(node, value))
