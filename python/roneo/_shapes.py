"""NumPy's functions that rearrange, join and split arrays."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ._aliases import viewed
from ._convert import Array, Axes, Shape, as_array, dtype_name, is_traced, ndim, shape
from ._indexing import index
from ._native import build, located

MOST_PARTS = 1 << 20


def _many(items: Any) -> list[Any]:
    return list(items) if hasattr(items, "__len__") else [items]


def normal_axis(axis: int, axes: int) -> int:
    """An axis as counted from the start."""
    if not -axes <= axis < axes:
        raise ValueError(located(f"axis {axis} is out of range for an array with {axes} axes"))
    return axis % axes


def along(a: Array, axis: int | None) -> tuple[Array, int]:
    """NumPy's convention that no axis means the flattened array's."""
    return (ravel(a), 0) if axis is None else (a, axis)


def _slice(a: Array, axis: int, start: int | None, stop: int | None) -> Array:
    key = (slice(None),) * normal_axis(axis, ndim(a)) + (slice(start, stop),)
    return viewed(index(a, key), a, lambda x: x[key])


def size(a: Array, axis: int | None = None) -> int:
    """How many elements an array has, in all or along an axis."""
    return math.prod(shape(a)) if axis is None else shape(a)[axis]


def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    """Converts to another type. Floats truncate and saturate on their way to integers, and NaN gives 0."""
    return build("astype", [x], dtype_name(dtype))


def bitcast(x: Array, dtype: Any) -> Array:
    """Reads each element's bits as another type of the same size."""
    return build("bitcast", [astype(x, as_array(x)._dtype)], dtype_name(dtype))


def reshape(a: Array, shape: Shape, order: str = "C") -> Array:
    """The same elements in another shape. One length may be -1, for whatever is left."""
    if order == "F":
        return transpose(reshape(transpose(a), _many(shape)[::-1]))
    if order != "C":
        raise ValueError(located(f"the order is 'C' or 'F', not {order!r}: arrays have no layout"))
    return viewed(build("reshape", [a], _many(shape)), a, lambda x: x.reshape(shape))


def ravel(a: Array, order: str = "C") -> Array:
    """The elements along one axis."""
    return reshape(a, -1, order)


def transpose(a: Array, axes: Axes = None) -> Array:
    """Puts the axes in this order; by default, reverses them."""
    return viewed(build("transpose", [a], axes), a, lambda x: x.transpose(axes))


def matrix_transpose(x: Array) -> Array:
    """Exchanges the last two axes."""
    return viewed(build("matrix_transpose", [x]), x, lambda x: x.mT)


def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    """Exchanges two axes."""
    return viewed(build("swapaxes", [a], axis1, axis2), a, lambda x: x.swapaxes(axis1, axis2))


def moveaxis(a: Array, source: Shape, destination: Shape) -> Array:
    """Moves some axes, and keeps the order of the others."""
    sources, places = ([normal_axis(axis, ndim(a)) for axis in _many(axes)] for axes in (source, destination))
    order = [axis for axis in range(ndim(a)) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transpose(a, order)


def expand_dims(a: Array, axis: Shape) -> Array:
    """Inserts axes of length one."""
    axes = _many(axis)
    lengths = list(shape(a))
    for place in sorted(normal_axis(axis, ndim(a) + len(axes)) for axis in axes):
        lengths.insert(place, 1)
    return reshape(a, lengths)


def squeeze(a: Array, axis: Axes = None) -> Array:
    """Removes these axes, or all that have length one."""
    return viewed(build("squeeze", [a], axis), a, lambda x: x.squeeze(axis))


def atleast_1d(a: Array) -> Array:
    """The array, with an axis if it has none."""
    return reshape(a, shape(a) or 1)


def atleast_2d(a: Array) -> Array:
    """The array, with leading axes of length one until it has two."""
    return reshape(a, (1,) * (2 - ndim(a)) + shape(a))


def broadcast_to(array: Array, shape: Shape) -> Array:
    """Repeats an array along new leading axes and along axes of length one."""
    return build("broadcast_to", [array], shape)


def broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    """The arrays, each in the shape that they broadcast to together."""
    import numpy as np

    common = np.broadcast_shapes(*map(shape, args))
    return tuple(broadcast_to(array, common) for array in args)


def meshgrid(*xi: Array, indexing: str = "xy") -> tuple[Array, ...]:
    """The coordinates of every point of a grid."""
    if indexing not in ("xy", "ij"):
        raise ValueError(located("indexing is 'xy' or 'ij'"))
    lines = [reshape(x, [-1 if axis == own else 1 for axis in range(len(xi))]) for own, x in enumerate(xi)]
    swaps = indexing == "xy" and len(xi) > 1
    return broadcast_arrays(*(swapaxes(line, 0, 1) if swaps else line for line in lines))


def flip(m: Array, axis: Axes = None) -> Array:
    """Reverses the order along these axes."""
    return viewed(build("flip", [m], axis), m, lambda x: sys.modules["numpy"].flip(x, axis))


def flipud(m: Array) -> Array:
    """Reverses the order of the rows."""
    return flip(m, 0)


def fliplr(m: Array) -> Array:
    """Reverses the order of the columns."""
    return flip(m, 1)


def roll(a: Array, shift: Shape, axis: Axes = None) -> Array:
    """Moves each item along an axis; those that fall off the end come back at the start."""
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), shape(a))
    shifts, axes = _many(shift), _many(axis)
    count = max(len(shifts), len(axes))
    for one_shift, one_axis in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        a = build("roll", [a], one_shift, one_axis)
    return a


def tile(A: Array, reps: Shape) -> Array:
    """Repeats the whole array along each axis."""
    return build("tile", [A], reps)


def repeat(a: Array, repeats: int | Sequence[int], axis: int | None = None) -> Array:
    """Repeats each item along an axis, all equally often or each as often as is given for it."""
    a, axis = along(a, axis)
    counts = _many(repeats)
    if len(counts) == 1:
        return build("repeat", [a], counts[0], axis)
    import numpy as np

    return take(a, np.repeat(np.arange(size(a, axis)), counts), axis)


def take(a: Array, indices: Array, axis: int | None = None) -> Array:
    """The items at `indices` along an axis. Traced indices are clamped."""
    a, axis = along(a, axis)
    return build("take", [a, indices], axis)


def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    """For each position of `indices`, the item that it names along an axis."""
    arr, axis = along(arr, axis)
    return build("take_along_axis", [arr, indices], axis)


def concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    """Joins arrays along an axis that they have."""
    parts = [ravel(part) for part in arrays] if axis is None else list(arrays)
    return build("concatenate", parts, axis or 0)


def concat(tensors: Sequence[Array], axis: int | None = 0) -> Array:
    """Another name for `concatenate`."""
    return concatenate(tensors, axis)


def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    return build("stack", list(arrays), axis)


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
            return reshape(x, (1,) * (rank - ndim(x)) + shape(x))
        return concatenate([assemble(part) for part in x], -depth(x))

    return assemble(arrays)


def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    """An array with more items at its end."""
    return concatenate(_promoted([arr, values]), axis)


def array_split(ary: Array, indices_or_sections: Shape, axis: int = 0) -> list[Array]:
    """Splits at these indices, or into this many parts of nearly equal length."""
    if isinstance(indices_or_sections, list | tuple) or ndim(indices_or_sections):
        cuts = _many(indices_or_sections)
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


def pad(array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Array = 0) -> Array:
    """Adds items at the ends of each axis. The modes are constant, edge, reflect, symmetric and wrap."""
    import numpy as np

    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(located(f"`pad` has no mode {mode!r}"))
    for axis, (before, after) in enumerate(np.broadcast_to(pad_width, (ndim(array), 2))):
        if mode != "constant":
            pad_indices: Any = np.pad
            array = take(array, pad_indices(np.arange(size(array, axis)), (before, after), mode), axis)
        elif ndim(constant_values):
            first, last = broadcast_to(constant_values, (ndim(array), 2))[axis].tolist()
            array = build("pad", [build("pad", [array, first], axis, before, 0), last], axis, 0, after)
        else:
            array = build("pad", [array, constant_values], axis, before, after)
    return array


def diff(a: Array, n: int = 1, axis: int = -1) -> Array:
    """The difference of each item and the one before it, taken `n` times."""
    if n < 0:
        raise ValueError(located(f"the order of a difference cannot be negative: {n}"))
    for _ in range(min(n, size(a, axis))):
        a = build("diff", [a], axis)
    return a


def diag(v: Array, k: int = 0) -> Array:
    """A matrix's diagonal, or the matrix that has a vector as its diagonal."""
    return build("diag", [v], k)


def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal of two axes, as in NumPy; or, as in Copapy, the matrix that has a vector as its diagonal."""
    return diag(a, offset) if ndim(a) == 1 else build("diagonal", [a], offset, axis1, axis2)


def tril(m: Array, k: int = 0) -> Array:
    """Zeroes the elements above a diagonal."""
    return build("tril", [m], k)


def triu(m: Array, k: int = 0) -> Array:
    """Zeroes the elements below a diagonal."""
    return build("triu", [m], k)


def sliding_window_view(x: Array, window_shape: Shape, axis: Axes = None) -> Array:
    """Every window of this shape, in new last axes."""
    axes = range(ndim(x)) if axis is None else [normal_axis(one, ndim(x)) for one in _many(axis)]
    for length, one in zip(_many(window_shape), axes, strict=True):
        x = build("sliding_windows", [x], length, one)
    return x
