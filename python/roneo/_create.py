"""New arrays. With no `dtype` they hold bare numbers: `int32` or `float32`, until they meet a wider type."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from ._convert import Array, Shape, as_array, has_own_arithmetic, is_numpy
from ._dtypes import dtype_name
from ._native import build
from ._shapes import broadcast_to, typed
from ._tensor import tensor, value, vector


def array(items: Array, dtype: Any = None) -> Array:
    """An array from traced scalars, numbers or arrays, in nested lists."""
    if isinstance(items, tensor) and dtype is None:
        return items.copy()
    if is_numpy(items) and has_own_arithmetic(items):
        # As `numpy.array` does, this takes the plain numbers.
        items = sys.modules["numpy"].asarray(items)
    made = tensor(typed(items, dtype))
    if made.ndim == 1:
        return vector(made)
    return made._as(value) if made.ndim == 0 and made._trace is not None else made


def asarray(a: Array, dtype: Any = None) -> Array:
    """`array`, except that one of ours with no other type asked for is itself."""
    return a if isinstance(a, tensor) and dtype is None else array(a, dtype)


def full(shape: Shape, fill_value: Array, dtype: Any = None) -> Array:
    """An array with every element `fill_value`."""
    return tensor(
        broadcast_to(typed(fill_value, dtype), list(shape) if isinstance(shape, Iterable) else shape)
    )


def zeros(shape: Shape, dtype: Any = None) -> Array:
    """An array of zeros."""
    return full(shape, 0.0, dtype)


def ones(shape: Shape, dtype: Any = None) -> Array:
    """An array of ones."""
    return full(shape, 1.0, dtype)


def full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Shape | None = None) -> Array:
    """`full`, with another array's type and shape."""
    model = as_array(a)
    lengths = model.shape if shape is None else shape
    if dtype is None and model._is_bare and model._dtype == "float32" and type(fill_value) in (int, float):
        return full(lengths, float(fill_value))
    return full(lengths, fill_value, model._dtype if dtype is None else dtype)


def zeros_like(a: Array, dtype: Any = None, *, shape: Shape | None = None) -> Array:
    """Zeros of another array's type and shape."""
    return full_like(a, 0, dtype, shape=shape)


def ones_like(a: Array, dtype: Any = None, *, shape: Shape | None = None) -> Array:
    """Ones of another array's type and shape."""
    return full_like(a, 1, dtype, shape=shape)


def arange(start: float, stop: float | None = None, step: float = 1, dtype: Any = None) -> Array:
    """`start, start + step, ...` up to but without `stop`. All three are constants."""
    bounds: list[Any] = [0, start, step] if stop is None else [start, stop, step]
    return tensor(typed(build("arange", [], *(x.item() if is_numpy(x) else x for x in bounds)), dtype))


def linspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True, *, dtype: Any = None) -> Array:
    """`num` evenly spaced values from the scalar `start` to the scalar `stop`."""
    return tensor(
        build("linspace", [start, stop], num, bool(endpoint), None if dtype is None else dtype_name(dtype))
    )


def eye(rows: int, cols: int | None = None, k: int = 0, dtype: Any = None, *, M: int | None = None) -> Array:
    """A matrix with ones on one diagonal. `M` is NumPy's name for `cols`."""
    columns = next(n for n in (cols, M, rows) if n is not None)
    return tensor(typed(build("eye", [], rows, columns, k), dtype))


def identity(size: int, dtype: Any = None) -> Array:
    """The identity matrix."""
    return eye(size, dtype=dtype)
