"""Python's built-in functions, and a few of its library's, as they take traced values."""

from __future__ import annotations

import copy
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .. import _reductions, _shapes
from .._native import Traced
from .._ops import op, round as round_to
from . import access, sequences, subscripts
from .classes import callee, plain_type, special
from .flow import Flow, Raised, Scope, current
from .join import picked, rebuild
from .memory import frozen
from .operators import NAMES, connect, operate, truth, unary
from .plain import bound, with_plain
from .values import (
    ABSENT,
    BOOL,
    COMPLEX,
    FLOAT,
    MISSING,
    Choice,
    Leaf,
    Truth,
    is_optional,
    known_text,
    marked,
    parts,
    python_int,
)

Function = Callable[..., Any]

_ADD, _LESS, _GREATER, _DIVIDE = (NAMES.index(name) for name in ("add", "lt", "gt", "truediv"))


def _each_option(function: Function) -> Function:
    """For a function of a first argument that is no choice."""

    @functools.wraps(function)
    def over(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(x) is Choice:
            return current().split(x, lambda one: function(bound(one), *args, **kwargs))
        return function(x, *args, **kwargs)

    return over


@_each_option
def is_instance(x: Any, classes: Any) -> bool:
    if not isinstance(x, Traced):
        return isinstance(x, classes)
    if isinstance(classes, tuple) or hasattr(classes, "__args__") and not isinstance(classes, type):
        return any(is_instance(x, one) for one in getattr(classes, "__args__", classes))
    is_ours = isinstance(classes, type) and issubclass(classes, Traced)
    return isinstance(x, classes) if is_ours else issubclass(plain_type(x), classes)


def _type(x: Any, *others: Any, **options: Any) -> Any:
    return type(x, *others, **options) if others else _each_option(plain_type)(x)


def scalar(x: Traced) -> Any:
    """The one number in an array."""
    if x.shape and x.size != 1:  # type: ignore[attr-defined]
        raise marked(TypeError("only an array of one element can become a Python number"), refuses=False)
    return _shapes.reshape(frozen(x), ()) if x.shape else x


def _conversion(plain: Function, traced: Callable[[Flow, Any], Any], *methods: str) -> Function:
    """A function that makes one of Python's numbers."""

    @_each_option
    def convert(x: Any, *others: Any) -> Any:
        flow = current()
        for method in filter(None, (special(x, name) for name in methods)):
            return method()
        x = known_text(flow.see(x))
        if not isinstance(x, Traced) or x._is_constant:
            return plain(x, *others)
        return traced(flow, scalar(x))

    return lambda *args, **kwargs: convert(*args) if args and not kwargs else plain(*args, **kwargs)


def to_float(flow: Flow, x: Any) -> Any:
    if x._dtype[0] == "c" and plain_type(x) is complex:
        raise TypeError("a complex number cannot become a float")
    return flow.lift(x, FLOAT)


def to_int(flow: Flow, x: Any) -> Any:
    """Python's integer for a number, towards zero. One that does not fit fails the step."""
    leaf = python_int(flow.is_wide or x._dtype in ("int64", "uint64", "uint32"))
    if x._dtype[0] == "f":
        flow.raise_if(x != x, ValueError("cannot convert float NaN to integer"))  # noqa: PLR0124
        limit = 2.0 ** (63 if flow.is_wide else 31)
        flow.raise_if((x >= limit) | (x < -limit), OverflowError(f"the float does not fit {leaf.dtype}"))
    return flow.lift(x, leaf)


def _to_bool(x: Any = False) -> Truth:
    return test if type(test := truth(x)) is bool else current().lift(test, BOOL)


def _complex(real: Any = 0, imag: Any = MISSING) -> Any:
    def make(given: Any, has_ours: bool) -> Any:
        if not has_ours:
            return complex(*given)
        first, *second = (current().lift(scalar(x) if isinstance(x, Traced) else x, COMPLEX) for x in given)
        return first + second[0] * 1j if second else first

    return with_plain(current(), (real,) if imag is MISSING else (real, imag), make)


def as_pythons(flow: Flow, result: Any, model: Any) -> Any:
    """An op's result, as one of Python's numbers if the model is."""
    leaf = flow.leaf(model)
    return result if leaf is None or leaf.shape else flow.lift(result, Leaf(result._dtype, (), leaf.origin))


@_each_option
def _round(x: Any, ndigits: Any = None) -> Any:
    if method := special(x, "__round__"):
        return method() if ndigits is None else method(ndigits)
    if not isinstance(x, Traced) or x._is_constant:
        return round(x, ndigits)
    if ndigits is None and not x.shape:
        return to_int(current(), op("rint")(x) if x._dtype[0] == "f" else x)
    return as_pythons(current(), round_to(x, ndigits or 0), x)


def _divmod(a: Any, b: Any) -> Any:
    return operate(NAMES.index("floordiv"), a, b), operate(NAMES.index("mod"), a, b)


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return operate(NAMES.index("pow"), base, exp) if mod is None else pow(base, exp, mod)


def _extreme(beats: int, name: str) -> Function:
    """`min` or `max`: the first item that no later one beats."""

    def extreme(*args: Any, key: Any = None, default: Any = MISSING) -> Any:
        flow = current()

        def better(best: Any, item: Any) -> Any:
            scored = item, item if key is None else callee(key)(item)
            return flow.split(
                best,
                lambda old: (
                    scored
                    if old is None
                    else picked(flow, truth(operate(beats, scored[1], old[1])), scored, old)
                ),
            )

        def result(best: Any) -> Any:
            if best is None and default is MISSING:
                raise ValueError(f"{name}() iterable argument is empty")
            return default if best is None else best[0]

        return flow.split(sequences.fold(args[0] if len(args) == 1 else args, better, None), result)

    return extreme


def _sum(iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, Traced) and iterable.shape and iterable.shape[0] > 64:
        return operate(_ADD, start, _reductions.sum(iterable, 0))
    if type(iterable).__name__ == "Masked":
        return operate(_ADD, start, iterable.sum())
    return sequences.fold(iterable, functools.partial(operate, _ADD), start)


def mean(iterable: Any) -> Any:
    held = list(sequences.iterate(current(), iterable))
    return operate(_DIVIDE, _sum(held), sequences.length(held))


def _quantifier(stops_at: bool) -> Function:
    """`any` if it stops at True, and otherwise `all`."""

    def quantify(iterable: Any) -> Any:
        flow = current()
        if isinstance(iterable, Traced) and len(iterable.shape) == 1:
            return _to_bool((_reductions.any if stops_at else _reductions.all)(iterable))
        remaining: Iterator[Any] = sequences.iterate(flow, iterable)
        found: Truth = not stops_at
        ended = []

        def next_truth() -> Truth:
            item = next(remaining, MISSING)
            ended.extend([True] * (item is MISSING))
            return flow.split(
                item, lambda one: not stops_at if one is ABSENT or one is MISSING else truth(one)
            )

        while not ended and found is not stops_at:
            found = flow.decided(connect(stops_at, found, next_truth))
        return _to_bool(found)

    return quantify


def in_order(iterable: Any, *, key: Any = None, reverse: bool = False) -> list[Any]:
    """`sorted`. Traced keys go through a stable network of exchanges."""
    flow, items = current(), list(sequences.iterate(current(), iterable))
    if flow.may_lack_items(items):
        held = flow.by_length(iterable if isinstance(iterable, deque) else items)
        return flow.split(held, lambda one: in_order(one, key=key, reverse=reverse))  # type: ignore[no-any-return]
    pairs = [(item if key is None else callee(key)(item), item) for item in items]
    if not with_plain(flow, [score for score, _ in pairs], lambda _, has_ours: has_ours):
        return flow.new([item for _, item in sorted(pairs, key=lambda pair: pair[0], reverse=reverse)])  # type: ignore[no-any-return]
    for turn in range(len(pairs)):
        for at in range(turn % 2, len(pairs) - 1, 2):
            a, b = pairs[at : at + 2]
            swaps = truth(operate(_GREATER if reverse else _LESS, b[0], a[0]))
            pairs[at : at + 2] = picked(flow, swaps, (b, a), (a, b))
    return flow.new([item for _, item in pairs])  # type: ignore[no-any-return]


def _range(*bounds: Any) -> Any:
    def make(given: Any, _: bool) -> Any:
        if not any(isinstance(x, Traced) and not x._is_constant for x in given):
            return range(*given)
        start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
        return sequences.TracedRange(current(), start, stop, step)

    return with_plain(current(), bounds, make)


def _collection(make: Function) -> Function:
    def collect(iterable: Any = ()) -> Any:
        flow = current()
        if type(iterable) is Choice:
            return flow.split(iterable, lambda one: collect(bound(one)))
        if make is not list and flow.may_lack_items(iterable):
            return flow.split(flow.by_length(iterable), collect)
        made = make(sequences.iterate(flow, iterable) if make is list else sequences.items(iterable))
        return subscripts.keyed(made) if isinstance(made, set | frozenset) else flow.new(made)

    return collect


def _next(iterator: Any, default: Any = MISSING) -> Any:
    flow = current()
    remaining = sequences.iterate(flow, iterator)
    passed = []
    for item in remaining:
        passed.append(item)
        if not is_optional(item):
            break
    if len(passed) > 1 or any(map(is_optional, passed)):
        # How far a filtered generator has come now depends on the data.
        getattr(iterator, "close", lambda: None)()

    def from_on(position: int) -> Any:
        if position == len(passed):
            return next(iter(()), *[] if default is MISSING else [default])
        return flow.split(passed[position], lambda one: from_on(position + 1) if one is ABSENT else one)

    return from_on(0)


def _map(function: Any, *iterables: Any) -> Any:
    return current().new(map(callee(function), *map(sequences.items, iterables)))


def _filter(function: Any, iterable: Any) -> Any:
    test = (lambda x: x) if function is None else callee(function)
    optionals = (sequences.optional(test(x), lambda x=x: x) for x in sequences.items(iterable))  # type: ignore[misc]
    return current().new(sequences.present(optionals))


def _reduce(function: Any, iterable: Any, *initial: Any) -> Any:
    return functools.reduce(callee(function), sequences.items(iterable), *initial)


@_each_option
def _getattr(x: Any, name: str, default: Any = MISSING) -> Any:
    flow = current()
    if default is MISSING:
        return access.attribute(x, name)
    if isinstance(x, Traced) and not hasattr(plain_type(x), name):
        return default

    def catches(jump: Any) -> bool:
        return type(jump) is tuple or (type(jump) is Raised and isinstance(jump.error, AttributeError))

    jump = flow.gather(Scope(catches, is_handler=True), lambda: (access.attribute(x, name),))
    return flow.split(jump, lambda one: default if type(one) is Raised else one[0])


def _hasattr(x: Any, name: str) -> Any:
    if isinstance(x, Traced):
        return hasattr(plain_type(x), name)
    found = _getattr(x, name, ABSENT)
    return (
        current().split(found, lambda one: one is not ABSENT) if is_optional(found) else found is not ABSENT
    )


@_each_option
def _copy(x: Any, memo: dict[int, Any] | None = None) -> Any:
    """`copy.copy`, or with a memo `copy.deepcopy`."""
    flow = current()
    if method := special(x, "__copy__" if memo is None else "__deepcopy__"):
        return method() if memo is None else method(memo)
    if memo is not None and id(x) in memo:
        return memo[id(x)]
    found = None if isinstance(x, Traced) else parts(flow.use(x))
    if found is None:
        seen = flow.see(x)
        made = flow.new(copy.copy(seen) if memo is None else copy.deepcopy(seen))
    else:
        kind, items = found
        if hasattr(x, "__dict__") and not isinstance(x, dict | tuple):
            items = [
                access.plain_attribute(x, name) if name else _copy(item)
                for name, item in zip(kind.keys, items, strict=True)
            ]
        made = rebuild(
            kind, [item if memo is None or item is ABSENT else _copy(item, memo) for item in items], flow
        )
    return made if memo is None else memo.setdefault(id(x), made)


def _text(*args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and type(args[0]) is Choice and args[0].options:
        return current().split(args[0], str)
    return str(*map(current().see, args), **kwargs)


def _position(side: str) -> Function:
    def position(items: Any, x: Any) -> Any:
        flow = current()
        return with_plain(
            flow, (items, x), lambda given, has_ours: _search(flow, side, given[0], given[1], has_ours)
        )

    return position


def _search(flow: Flow, side: str, items: Any, x: Any, has_ours: bool) -> Any:
    from .._numerics import searchsorted

    if has_ours:
        return to_int(flow, searchsorted(items, x, side))
    return getattr(sys.modules["bisect"], f"bisect_{side}")(items, x)


_FUNCTIONS: dict[Any, Function] = {
    abs: functools.partial(unary, "abs"),
    all: _quantifier(False),
    any: _quantifier(True),
    bool: _to_bool,
    complex: _complex,
    copy.copy: _copy,
    copy.deepcopy: lambda x, memo=None: _copy(x, {} if memo is None else memo),
    delattr: functools.partial(access.set_attribute, MISSING),
    divmod: _divmod,
    enumerate: sequences.numbered,
    filter: _filter,
    float: _conversion(float, to_float, "__float__", "__index__"),
    frozenset: _collection(frozenset),
    functools.reduce: _reduce,
    getattr: _getattr,
    hasattr: _hasattr,
    int: _conversion(int, to_int, "__int__", "__index__"),
    isinstance: is_instance,
    iter: lambda x, *end: iter(callee(x), *end) if end else current().new(sequences.iterate(current(), x)),
    len: sequences.length,
    list: _collection(list),
    map: _map,
    max: _extreme(_GREATER, "max"),
    min: _extreme(_LESS, "min"),
    next: _next,
    pow: _pow,
    range: _range,
    reversed: sequences.backwards,
    round: _round,
    set: _collection(set),
    setattr: lambda x, name, value: access.set_attribute(value, x, name),
    sorted: in_order,
    str: _text,
    sum: _sum,
    tuple: _collection(tuple),
    type: _type,
    zip: sequences.zipped,
}
# These use nothing that their arguments hold, or only show it.
_FUNCTIONS |= {
    x: x for x in (callable, id, issubclass, repr, format, super, globals, functools.partial, slice)
}

# By their modules' names, since those need not be imported.
_NAMED: dict[tuple[str, str], Function] = {
    ("_bisect", "bisect_left"): _position("left"),
    ("_bisect", "bisect_right"): _position("right"),
}


def find(function: Any) -> Function | None:
    if not isinstance(function, type(abs) | type(find) | type):
        return None
    return _FUNCTIONS.get(function) or _NAMED.get((function.__module__, function.__name__))
