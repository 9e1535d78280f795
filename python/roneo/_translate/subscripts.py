"""Reads and stores items: of arrays, sequences and dicts."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable
from types import GenericAlias
from typing import Any

from .._convert import as_array, is_traced
from .._native import Traced, located
from .._ops import op
from .._tensor import tensor
from . import sequences
from .classes import callee, plain_type, special
from .flow import Flow, current
from .join import picked
from .masked import Masked
from .memory import frozen, root_of
from .operators import are_equal, fresh, truth, without_subclass
from .outside import is_foreign
from .places import Items
from .plain import bound, with_plain
from .values import ABSENT, MISSING, Choice, is_array, is_ndarray, is_optional, known_text, marked, refusal


def wrapped(position: Any, length: int) -> Any:
    """A traced position, counted from the start."""
    return op("where")(position < 0, position + length, position)


def _check_position(flow: Flow, position: Any, length: int) -> None:
    if position.shape or position._dtype[0] not in "biu":
        raise refusal("a list's index must be an integer")
    flow.raise_if(truth((position < -length) | (position >= length)), IndexError("list index out of range"))


def _check_bounds(flow: Flow, x: Any, key: Any) -> None:
    """A traced index is clamped, unless a handler waits for it."""
    error = IndexError("an index is out of bounds")
    if flow.scopes and flow.is_caught(error):
        parts = [part for part in (key if type(key) is tuple else (key,)) if part is not None]
        if any(part is ... for part in parts):
            at = next(position for position, part in enumerate(parts) if part is ...)
            parts[at : at + 1] = [slice(None)] * (len(x.shape) - len(parts) + 1)
        for part, length in zip(parts, x.shape, strict=False):
            if is_traced(part) and part._dtype != "bool":
                flow.raise_if(truth(((part < -length) | (part >= length)).any()), error)


def _of_array(flow: Flow, x: Any, key: Any, has_ours: bool) -> Any:
    if isinstance(x, Traced) and not x.shape and type(key) in (int, slice):
        is_pythons = plain_type(x).__module__ == "builtins"
        _raise((TypeError if is_pythons else IndexError)(located("a scalar has no items")))
    if not has_ours and is_ndarray(x) and flow.see(x) is x:
        found = x.__getitem__(key) if special(x, "__getitem__") is None else without_subclass(x)[key]
        is_copy = is_ndarray(found) and not sys.modules["numpy"].may_share_memory(found, x)
        return fresh(flow, found) if is_copy else found
    x = x if isinstance(x, Traced) else tensor_of(flow, x)
    if (picks := Masked.of(flow, x, key)) is not None:
        return Masked(frozen(picks.whole), picks.mask)
    _check_bounds(flow, x, key)
    found = x[key]
    if (
        isinstance(found, Traced)
        and not found.shape
        and any(part is ... for part in (key if type(key) is tuple else (key,)))
    ):
        # With an ellipsis, NumPy gives a view that has no axes.
        flow.memory.indexed(found := found._as(tensor), x, key if type(key) is tuple else (key,))
    return found


def tensor_of(flow: Flow, x: Any) -> Any:
    return as_array(x) if x.dtype == object else flow.memory.own(x)


def _by_key(flow: Flow, x: Any, key: Any, use: Callable[[Any], Any], missing: Callable[[], Any]) -> Any:
    """`use(known)` for the key of a dict that equals a traced one."""
    known = list(x)

    def from_on(position: int) -> Any:
        if position == len(known):
            return missing()
        test = are_equal(key, known[position])
        return flow.select(test, lambda: use(known[position]), lambda: from_on(position + 1))

    return from_on(0)


def entry(x: Any, key: Any, default: Any = MISSING) -> Any:
    """`x[key]` for a dict, or `x.get(key, default)`."""
    flow = current()

    def missing() -> Any:
        if default is not MISSING:
            return default
        if getattr(x, "default_factory", None) is None or is_traced(key):
            return (
                x.__missing__(key)
                if hasattr(x, "__missing__") and not is_traced(key)
                else _raise(KeyError(key))
            )
        set_item(made := callee(x.default_factory)(), x, key)
        return made

    def found(known: Any) -> Any:
        value = dict.get(x, known, ABSENT)
        return (
            flow.split(value, lambda one: missing() if one is ABSENT else one)
            if value is ABSENT or is_optional(value)
            else value
        )

    flow.use(x)
    return with_plain(
        flow,
        key,
        lambda plain, has_ours: _by_key(flow, x, plain, found, missing) if has_ours else found(plain),
    )


def _raise(error: Exception) -> None:
    raise marked(error, refuses=False)


def _of_sequence(flow: Flow, x: Any, key: Any) -> Any:
    if isinstance(x, deque) and type(key) is int and key < 0:
        # A bounded deque that is filling up lacks its first items.
        value = flow.use(x)[key]
        return flow.split(
            value, lambda one: _raise(IndexError("deque index out of range")) if one is ABSENT else one
        )
    if type(x := known_text(flow.by_length(x))) is Choice:
        return flow.split(x, lambda one: _of_sequence(flow, one, key))
    if not is_traced(key) or key._is_constant:
        return flow.new(x[key]) if type(key) is slice else x[key]
    _check_position(flow, key, len(x))
    return sequences.pick(flow, x, key + 0) if len(x) else _raise(IndexError("list index out of range"))


def item(x: Any, key: Any) -> Any:
    flow = current()
    if type(key) is int and type(x) in (list, tuple) and not flow.has_optional_items:
        return flow.use(x)[key]
    if type(x) is Choice:
        return flow.split(x, lambda one: item(bound(one), key))
    method = special(x, "__getitem__")
    return method(key) if method else plain_item(x, key)


def plain_item(x: Any, key: Any) -> Any:
    flow = current()
    if isinstance(x, dict):
        return entry(x, key)
    if isinstance(x, list | tuple | deque | str | range):
        return with_plain(flow, key, lambda plain, _: _of_sequence(flow, x, plain))
    if type(x).__module__ == "numpy" and is_traced(key) and not is_ndarray(x):
        x = as_array(x)
    if isinstance(x, Traced) or is_ndarray(x):
        return with_plain(flow, key, functools.partial(_of_array, flow, x))
    if type(x).__name__ in ("RClass", "CClass"):
        from .numpys import joined

        return with_plain(
            flow, key, lambda plain, has_ours: joined(x, plain) if has_ours else fresh(flow, x[plain])
        )
    method = getattr(type(x), "__getitem__", None)
    return (
        x[key]
        if method is None or isinstance(x, type | GenericAlias)
        else callee(method.__get__(flow.use(x)))(key)
    )


def _set_in_array(flow: Flow, x: Any, key: Any, value: Any, has_ours: bool) -> None:
    if is_ndarray(x) and (x.dtype == object or flow.memory.takes(x, has_ours)):
        flow.consume(root_of(x), "a store to an array of objects")
        sys.modules["numpy"].ndarray.__setitem__(x, key, value)
        return
    if isinstance(x, Traced) and not is_array(x):
        _raise(TypeError(located("a scalar does not support item assignment")))
    x = flow.memory.own(x)
    if (picks := Masked.of(flow, x, key)) is not None:
        old, value = flow.memory.fitted(picks.whole, picks.spread(value))
        flow.memory.assign(picks.whole, op("where")(picks.each, value, old))
    else:
        _check_bounds(flow, x, key)
        x[key] = value.refuse() if type(value) is Masked else without_subclass(value)


def _set_in_container(flow: Flow, x: Any, key: Any, has_ours: bool, value: Any) -> None:
    base: Any = next(kind for kind in type(x).__mro__ if is_foreign(kind))
    flow.touch(Items(x))
    if isinstance(x, dict) and has_ours:
        _by_key(flow, flow.see(x), key, lambda known: set_item(value, x, known), _no_new_key)
    elif is_traced(key) and not key._is_constant and value is not MISSING:
        _check_position(flow, key, len(flow.see(x)))
        position = wrapped(key, len(x))
        for at, old in enumerate(list(x)):
            base.__setitem__(x, at, picked(flow, position == at, value, old))
    elif value is MISSING:
        base.__delitem__(flow.see(x), key)
    else:
        held = flow.use(x) if isinstance(x, dict) else flow.see(x)
        base.__setitem__(held, key, list(sequences.items(value)) if type(key) is slice else value)


def _no_new_key() -> None:
    raise refusal("the keys of a dict or a set cannot depend on the data; index a list or an array instead")


def set_item(value: Any, x: Any, key: Any) -> None:
    """Stores an item, or deletes it if the value is missing."""
    flow, given = current(), () if value is MISSING else (value,)
    if type(x) is Choice:
        flow.split(x, lambda one: set_item(value, bound(one), key))
    elif method := special(x, "__setitem__" if given else "__delitem__"):
        method(key, *given)
    else:
        set_plain_item(x, key, value)


def set_plain_item(x: Any, key: Any, value: Any = MISSING) -> None:
    flow = current()
    if isinstance(x, list | deque | dict):
        with_plain(flow, key, lambda plain, has_ours: _set_in_container(flow, x, plain, has_ours, value))
    elif isinstance(x, Traced) or is_ndarray(x):
        with_plain(
            flow, (key, value), lambda both, has_ours: _set_in_array(flow, x, both[0], both[1], has_ours)
        )
    else:
        flow.consume(x, f"a store to a {type(x).__name__}")
        x.__delitem__(key) if value is MISSING else x.__setitem__(key, value)


def keyed(made: Any) -> Any:
    """A dict or a set that has just been written out."""
    if any(map(is_traced, made)):
        _no_new_key()
    return current().new(made)
