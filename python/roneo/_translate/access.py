"""Reads and stores attributes, items and shared variables."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from .._convert import as_array, is_traced
from .._native import Traced, located
from .._ops import op
from . import sequences
from .classes import class_attribute, is_users, plain_type, special
from .flow import Flow, current
from .join import picked
from .masked import Masked
from .memory import frozen, root_of
from .operators import fresh, operate, truth, without_subclass
from .outside import ATTRIBUTE, ENTRY, is_foreign
from .places import Cell, Entry, Items, Local, Place, Slot
from .plain import bound, with_plain
from .values import ABSENT, MISSING, Choice, is_array, is_ndarray, is_optional, marked, refusal

# The attributes of NumPy's arrays that are views of their numbers.
_VIEWS = {"T", "mT", "real", "imag", "flat"}
_EQUAL = 7


def _callee(function: Any) -> Any:
    from .calls import callee

    return callee(function)


def _of_ours(x: Traced, name: str) -> Any:
    try:
        return getattr(x, name)
    except AttributeError:
        numpy = sys.modules.get("numpy")
        if hasattr(float, name) and not x.shape or (numpy is not None and hasattr(numpy.ndarray, name)):
            raise refusal(f"`.{name}` is not supported on traced values") from None
        raise


def _of_module(flow: Flow, module: ModuleType, name: str) -> Any:
    names, value = vars(module), getattr(module, name)
    if name in names:
        flow.outside.paths.setdefault(id(names), (names, ""))
        flow.outside.found(ENTRY, names, name, value, Entry(names, names, name))
    return value


def _note(flow: Flow, x: Any, name: str, value: Any, declared: Any) -> None:
    """Notes the lookup of an attribute, in the object or in its class."""
    outside, entries = flow.outside, getattr(x, "__dict__", {})
    is_own = not isinstance(x, type) and (
        name in entries or declared is MISSING or type(declared) is MemberDescriptorType
    )
    if id(x) in outside.paths and not isinstance(x, type):
        if is_own:
            outside.found(ATTRIBUTE, x, name, value, place_of(x, name))
        elif type(entries) is dict and type(declared) is not FunctionType:
            outside.found(ENTRY, entries, name, MISSING, None, x)
    cls = x if isinstance(x, type) else type(x)
    if not is_own and cls.__flags__ & 0x200 and not is_foreign(cls):
        outside.mark(cls, cls.__name__)
        outside.found(ATTRIBUTE, cls, name, getattr(cls, name, MISSING), Slot(cls, name))


def _lookup(flow: Flow, x: Any, name: str) -> Any:
    """`object.__getattribute__`, with the user's descriptors rewritten."""
    owner, after = (x.__self__, x.__thisclass__) if type(x).__name__ == "super" else (x, None)
    declared = class_attribute(type(owner), name, after if not isinstance(owner, type) else None)
    if isinstance(declared, property) and is_users(declared.fget):
        return _callee(declared.fget)(owner)
    if type(declared) is functools.cached_property and name not in vars(owner):
        # It is computed at each step, since it is kept only to save time.
        value = _callee(declared.func)(owner)
        if id(owner) not in flow.outside.paths:
            flow.store(place_of(owner, name), value)
        return value
    is_shadowed = name in getattr(owner, "__dict__", ()) and not hasattr(declared, "__set__")
    if not is_shadowed and (getter := special(declared, "__get__")):
        return getter(owner, type(owner))
    is_wrapped = special(x, "__getattribute__") or special(x, "__getattr__")
    try:
        value = (object.__getattribute__ if is_wrapped else getattr)(x, name)
    except AttributeError:
        _note(flow, owner, name, MISSING, declared)
        raise
    if not isinstance(owner, list | dict | deque | set | tuple) or name in getattr(owner, "__dict__", ()):
        _note(flow, owner, name, value, declared)
    return value


def _present(x: Any, name: str, value: Any) -> Any:
    if value is MISSING:
        raise AttributeError(f"{type(x).__name__!r} object has no attribute {name!r}")
    return value


def attribute(x: Any, name: str) -> Any:
    if isinstance(x, Traced):
        return _of_ours(x, name)
    if isinstance(x, ModuleType):
        return getattr(x, name) if is_foreign(x) else _of_module(current(), x, name)
    flow = current()
    if type(x) is Choice:
        return flow.split(x, lambda one: attribute(bound(one), name))
    if is_ndarray(x) and class_attribute(type(x), name) is vars(sys.modules["numpy"].ndarray).get(name):
        if name == "flat":
            return x.reshape(-1) if x.flags.c_contiguous else flow.memory.own(x).flat
        return getattr(flow.see(x) if name in _VIEWS else x, name)
    if method := special(x, "__getattribute__"):
        return method(name)
    return plain_attribute(x, name, special(x, "__getattr__"))


def plain_attribute(x: Any, name: str, fallback: Any = None) -> Any:
    flow = current()
    try:
        value = _lookup(flow, x, name)
    except AttributeError:
        if fallback is None:
            raise
        return fallback(name)
    if type(value) is Choice and value.may_be(MISSING):
        return flow.split(value, functools.partial(_present, x, name))
    return value


def place_of(x: Any, name: str) -> Place:
    if isinstance(x, ModuleType):
        return Entry(vars(x), vars(x), name)
    declared = class_attribute(type(x), name)
    if isinstance(x, type) or hasattr(declared, "__set__") or not hasattr(x, "__dict__"):
        return Slot(x, name)
    return Entry(x, vars(x), name, MISSING if hasattr(declared, "__get__") else declared)


def _store(flow: Flow, place: Place, value: Any) -> None:
    flow.store(place, value)
    if id(place.owner) in flow.outside.paths:
        flow.outside.stored[place.key] = value


def set_attribute(value: Any, x: Any, name: str) -> None:
    """Stores an attribute, or deletes it if the value is missing."""
    flow, given = current(), () if value is MISSING else (value,)
    if type(x) is Choice:
        flow.split(x, lambda one: set_attribute(value, bound(one), name))
    elif (isinstance(x, Traced) or is_ndarray(x)) and name in _VIEWS:
        set_item(value, attribute(x, name), ...)
    elif isinstance(x, Traced):
        if name != "next":
            raise refusal(f"`.{name}` of a traced value cannot be set; use `reshape` or `astype`")
        with_plain(flow, value, lambda plain, _: setattr(x, name, plain))
    elif method := special(x, "__setattr__" if given else "__delattr__"):
        method(name, *given)
    else:
        set_plain_attribute(x, name, value)


def set_plain_attribute(x: Any, name: str, value: Any = MISSING) -> None:
    """`object.__setattr__`, with the user's descriptors rewritten."""
    flow, declared, given = current(), class_attribute(type(x), name), () if value is MISSING else (value,)
    if isinstance(declared, property) and is_users(setter := declared.fset if given else declared.fdel):
        _callee(setter)(x, *given)
    elif method := special(declared, "__set__" if given else "__delete__"):
        method(x, *given)
    else:
        if isinstance(x, type | ModuleType):
            flow.outside.paths.setdefault(id(place_of(x, name).owner), (x, x.__name__ * isinstance(x, type)))
        _store(flow, place_of(x, name), value)


def set_global(function: FunctionType, name: str, value: Any) -> Any:
    flow, names = current(), function.__globals__
    flow.outside.paths.setdefault(id(names), (names, ""))
    _store(flow, Entry(names, names, name), value)
    return value


def set_cell(function: Callable[[], Any], value: Any, is_local: bool) -> Any:
    """Stores the one variable that the function reads."""
    cell = (function.__closure__ or ())[0]
    _store(current(), Local(cell) if is_local else Cell(cell), value)
    return value


def new_cells(function: Callable[[], Any]) -> None:
    for cell in function.__closure__ or ():
        current().new(cell)


def wrapped(position: Any, length: int) -> Any:
    """A traced position, counted from the start."""
    return op("where")(position < 0, position + length, position)


def _check_position(flow: Flow, position: Any, length: int) -> None:
    if position.shape or position._dtype[0] not in "biu":
        raise refusal("a list's index must be an integer")
    flow.raise_if(truth((position < -length) | (position >= length)), IndexError("list index out of range"))


def _is_mask(key: Any) -> bool:
    return isinstance(key, Traced) and key._dtype == "bool" and not key._is_constant


def _of_array(flow: Flow, x: Any, key: Any, has_ours: bool) -> Any:
    if isinstance(x, Traced) and not x.shape and type(key) in (int, slice):
        is_pythons = plain_type(x).__module__ == "builtins"
        _raise((TypeError if is_pythons else IndexError)(located("a scalar has no items")))
    if _is_mask(key):
        return Masked(frozen(flow.memory.own(x)), frozen(key))
    if isinstance(x, Traced):
        return x[key]
    if has_ours or flow.see(x) is not x:
        return tensor_of(flow, x)[key]
    found = x.__getitem__(key) if special(x, "__getitem__") is None else without_subclass(x)[key]
    return (
        fresh(flow, found)
        if is_ndarray(found) and not sys.modules["numpy"].may_share_memory(found, x)
        else found
    )


def tensor_of(flow: Flow, x: Any) -> Any:
    return as_array(x) if x.dtype == object else flow.memory.own(x)


def _by_key(flow: Flow, x: Any, key: Any, use: Callable[[Any], Any], missing: Callable[[], Any]) -> Any:
    """`use(known)` for the key of a dict that equals a traced one."""
    known = list(x)

    def from_on(position: int) -> Any:
        if position == len(known):
            return missing()
        test = truth(operate(_EQUAL, key, known[position]))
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
        set_item(made := _callee(x.default_factory)(), x, key)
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
    x = flow.see(x)
    if not is_traced(key) or key._is_constant:
        return flow.new(x[key]) if type(key) is slice else x[key]
    _check_position(flow, key, len(x))
    return sequences.pick(flow, x, key + 0) if len(x) else _raise(IndexError("list index out of range"))


def item(x: Any, key: Any) -> Any:
    flow = current()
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
    if type(x).__module__ == "numpy" and _is_mask(key) and not is_ndarray(x):
        x = as_array(x)
    if isinstance(x, Traced) or is_ndarray(x):
        return with_plain(flow, key, functools.partial(_of_array, flow, x))
    if type(x).__name__ in ("RClass", "CClass"):
        from .numpys import joined

        return with_plain(
            flow, key, lambda plain, has_ours: joined(x, plain) if has_ours else fresh(flow, x[plain])
        )
    return _callee(flow.use(x).__getitem__)(key) if hasattr(type(x), "__getitem__") else x[key]


def _set_in_array(flow: Flow, x: Any, key: Any, value: Any, has_ours: bool) -> None:
    if is_ndarray(x) and (x.dtype == object or flow.memory.takes(x, has_ours)):
        flow.consume(root_of(x), "a store to an array of objects")
        sys.modules["numpy"].ndarray.__setitem__(x, key, value)
        return
    if isinstance(x, Traced) and not is_array(x):
        _raise(TypeError("a scalar does not support item assignment"))
    x = flow.memory.own(x)
    if _is_mask(key):
        picks = Masked(x, key)
        x_typed, value = flow.memory.fitted(x, picks.spread(value))
        flow.memory.assign(x, op("where")(picks.each, value, x_typed))
    else:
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
