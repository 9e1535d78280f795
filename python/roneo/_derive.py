"""Derivatives of one traced value by others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._context import current
from ._convert import Array, as_array, is_numpy, is_traced, shape
from ._create import zeros
from ._joining import concatenate, stack
from ._native import build, located
from ._quaternion import quaternion
from ._shapes import ravel, reshape
from ._sparse import SparseMatrix, derivative
from ._structure import map_leaves, split
from ._tensor import tensor, vector


def _joined(x: Array) -> Array:
    """Our array in place of NumPy's array of traced scalars."""
    return tensor(x.tolist()) if is_numpy(x) and x.dtype == object else x


def _parts(x: Array) -> tuple[Array, ...]:
    """What a derivative by `x` is taken by: the scalars that it was made from, or else itself."""
    array = x._as_array() if isinstance(x, quaternion) else x
    if current() is not None and not is_traced(array):
        raise TypeError(
            located("a derivative by a constant cannot be seen; make it a `roneo.variable` first")
        )
    return getattr(array, "_items", (array,))


def _check_value(y: Array) -> None:
    if callable(y):
        raise TypeError(
            located("a derivative is taken of a traced value, not of a function: `grad(f(x), x)`")
        )


def _derive(y: Array, x: Any, by: Callable[[list[Array]], list[Array]], leading: tuple[int, ...]) -> Any:
    """Arranges what `by` gives for the traced parts of `x` as `x` is arranged."""
    _check_value(y)
    x = map_leaves(_joined, x)
    traced = [part for leaf in split(x)[0] for part in _parts(leaf) if is_traced(part)]
    derivatives = iter(by(traced) if traced else ())

    def of_part(part: Array) -> Array:
        if is_traced(part):
            return next(derivatives)
        return zeros(leading + shape(part)) if leading + shape(part) else 0.0

    def of_leaf(leaf: Array) -> Array:
        found = [of_part(part) for part in _parts(leaf)]
        is_whole = _parts(leaf)[0] is (leaf._as_array() if isinstance(leaf, quaternion) else leaf)
        if leading:
            return found[0] if is_whole else reshape(stack(found, -1), leading + shape(leaf))
        if isinstance(leaf, quaternion | vector):
            return type(leaf)(found[0] if is_whole else found)
        return found[0] if is_whole else tensor(found, shape(leaf))

    return map_leaves(of_leaf, x)


def grad(y: Array, x: Any) -> Any:
    """The derivative of `y` by `x`, of shape `y.shape + x.shape`. For a scalar `y` it takes one reverse pass.

    `x` is any traced value, or a tuple, list or dict of them. Where `y` does not depend on it, it gives zero.
    """
    return _derive(y, x, lambda xs: build("grad", [y, *xs]), () if callable(y) else shape(y))


def _sparse(name: str, y: Array, x: Any) -> SparseMatrix:
    """By all of `x`, flattened."""
    _check_value(y)
    parts = [ravel(part) for leaf in split(map_leaves(_joined, x))[0] for part in _parts(leaf)]
    return derivative(name, as_array(y), concatenate(parts))


def jacobian(y: Array, x: Any, *, sparse: bool = False) -> Any:
    """The derivative of each element of `y` by each element of `x`, of shape `y.shape + x.shape`.

    With `sparse`, it is a `SparseMatrix` of the flattened `y` by all of `x`, flattened.
    """
    if sparse:
        return _sparse("jacobian", y, x)
    return _derive(
        y, x, lambda xs: [build("jacobian", [y, one]) for one in xs], () if callable(y) else shape(y)
    )


def hessian(y: Array, x: Array, *, sparse: bool = False) -> Array:
    """The second derivatives, of shape `y.shape + x.shape + x.shape`. A list of scalars serves as a vector.

    With `sparse`, it is a `SparseMatrix` with both triangles, for a scalar `y`.
    """
    if sparse:
        return _sparse("hessian", y, x)
    x = tensor(x) if isinstance(x, list | tuple) else x
    if is_traced(x) and not hasattr(x, "_items") and not callable(y):
        return build("hessian", [y, x])
    return jacobian(jacobian(y, x), x)


def vjp(y: Array, x: Any, weights: Array) -> Any:
    """The derivative of `sum(y * weights)` by `x`, with the weights held fixed."""
    return _derive(y, x, lambda xs: build("vjp", [y, weights, *xs]), ())


def jvp(y: Array, x: Any, v: Any) -> Array:
    """The change in `y` when `x` moves along `v`, in one forward pass. `v` is arranged as `x` is."""

    def pairs(point: Any, direction: Any) -> list[Array]:
        if isinstance(point, dict):
            return pairs(list(point.values()), [direction[key] for key in point])
        if isinstance(point, quaternion):
            return pairs(point._as_array(), direction)
        if isinstance(point, list | tuple):
            return [one for both in zip(point, direction, strict=True) for one in pairs(*both)]
        parts = _parts(point)
        directions = (direction,) if parts[0] is point else tensor(direction, shape(point)).values
        return [one for both in zip(parts, directions, strict=True) if is_traced(both[0]) for one in both]

    return build("jvp", [y, *pairs(x, v)])


def stop_gradient(x: Array) -> Array:
    """The same numbers, with no derivative."""
    return build("stop_gradient", [x])
