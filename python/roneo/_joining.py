"""NumPy's functions that join, split and extend arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ._aliases import viewed
from ._convert import Array, Shape, is_traced, ndim, shape
from ._indexing import index
from ._native import build, located
from ._shapes import (
    at_least,
    atleast_1d,
    atleast_2d,
    broadcast_to,
    listed,
    normal_axis,
    ravel,
    reshape,
    size,
    typed,
)

MOST_PARTS = 1 << 20


def _slice(a: Array, axis: int, start: int | None, stop: int | None) -> Array:
    key = (slice(None),) * normal_axis(axis, ndim(a)) + (slice(start, stop),)
    return viewed(index(a, key), a, lambda x: x[key])


def concatenate(arrays: Sequence[Array], axis: int | None = 0, *, dtype: Any = None) -> Array:
    """Joins arrays along an axis that they have."""
    parts = [ravel(part) for part in arrays] if axis is None else list(arrays)
    return build("concatenate", [typed(part, dtype) for part in parts], axis or 0)


def concat(tensors: Sequence[Array], axis: int | None = 0) -> Array:
    """Another name for `concatenate`."""
    return concatenate(tensors, axis)


def stack(arrays: Sequence[Array], axis: int = 0, *, dtype: Any = None) -> Array:
    """Joins arrays of one shape along a new axis."""
    return build("stack", [typed(part, dtype) for part in arrays], axis)


def _promoted(arrays: Sequence[Array]) -> list[Array]:
    """Gives bare numbers the others' type, which they would lose by becoming arrays first."""
    parts = list(arrays)
    return build("promote", parts) if any(map(is_traced, parts)) else parts


def hstack(tup: Sequence[Array]) -> Array:
    """Joins vectors end to end, and other arrays side by side."""
    parts = [atleast_1d(part) for part in _promoted(tup)]
    return concatenate(parts, 1 if parts and ndim(parts[0]) > 1 else 0)


def vstack(tup: Sequence[Array]) -> Array:
    """Joins arrays, or vectors as rows, one above another."""
    return concatenate([atleast_2d(part) for part in tup])


def column_stack(tup: Sequence[Array]) -> Array:
    """Joins matrices, or vectors as columns, side by side."""
    return concatenate([part if ndim(part) > 1 else reshape(part, (-1, 1)) for part in tup], 1)


def block(arrays: Array) -> Array:
    """Assembles an array from nested lists of blocks."""

    def depth(x: Array) -> int:
        return 1 + depth(x[0]) if isinstance(x, list) else 0

    def axes(x: Array) -> int:
        return max(map(axes, x)) if isinstance(x, list) else ndim(x)

    rank = max(depth(arrays), axes(arrays))

    def assemble(x: Array) -> Array:
        if not isinstance(x, list):
            return at_least(rank, (x,))
        return concatenate([assemble(part) for part in x], -depth(x))

    return assemble(arrays)


def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    """An array with more items at its end."""
    return concatenate(_promoted([arr, values]), axis)


def array_split(ary: Array, indices_or_sections: Shape, axis: int = 0) -> list[Array]:
    """Splits at these indices, or into this many parts of nearly equal length."""
    if isinstance(indices_or_sections, list | tuple) or ndim(indices_or_sections):
        cuts = listed(indices_or_sections)
    elif not 1 <= indices_or_sections <= MOST_PARTS:
        raise ValueError(located(f"an array is split into 1 to {MOST_PARTS} parts"))
    else:
        length, extra = divmod(size(ary, axis), indices_or_sections)
        cuts = [part * length + min(part, extra) for part in range(1, indices_or_sections)]
    return [_slice(ary, axis, start, stop) for start, stop in pairwise([None, *cuts, None])]


def split(ary: Array, indices_or_sections: Shape, axis: int = 0) -> list[Array]:
    """Splits at these indices, or into this many equal parts."""
    parts = array_split(ary, indices_or_sections, axis)
    if not ndim(indices_or_sections) and size(ary, axis) % len(parts):
        raise ValueError(located(f"{size(ary, axis)} items do not split into {len(parts)} equal parts"))
    return parts


def pad(array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Array = False) -> Array:
    """Adds items at the ends of each axis. The modes are constant, edge, reflect, symmetric and wrap."""
    import numpy as np

    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(located(f"`pad` has no mode {mode!r}"))
    for axis, (before, after) in enumerate(np.broadcast_to(pad_width, (ndim(array), 2))):
        if mode != "constant":
            array = build("extend", [array], axis, before, after, mode)
        elif ndim(constant_values):
            first, last = broadcast_to(constant_values, (ndim(array), 2))[axis].tolist()
            array = build("pad", [build("pad", [array, first], axis, before, 0), last], axis, 0, after)
        else:
            array = build("pad", [array, constant_values], axis, before, after)
    return array


def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    """The difference of each item and the one before it, taken `n` times, after adding items at the ends."""
    if n < 0:
        raise ValueError(located(f"the order of a difference cannot be negative: {n}"))
    if n and (prepend is not None or append is not None):
        item = list(shape(a))
        item[axis] = 1
        parts = _promoted([part for part in (prepend, a, append) if part is not None])
        a = concatenate([part if ndim(part) else broadcast_to(part, item) for part in parts], axis)
    for _ in range(min(n, size(a, axis))):
        a = build("diff", [a], axis)
    return a
