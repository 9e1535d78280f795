"""Copapy's filters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from . import _reductions
from ._convert import Array
from ._tensor import vector

__all__ = ["argsort", "homogenize_vector", "mean", "median"]


def mean(input_vector: Array) -> Array:
    """The arithmetic mean."""
    return _reductions.mean(input_vector)


def median(input_vector: Array) -> Array:
    """The middle element, or the mean of the middle two."""
    return _reductions.median(input_vector)


def argsort(input_vector: Array) -> Array:
    """The indices that sort the vector. Equal elements keep their order."""
    return _reductions.argsort(input_vector)


def homogenize_vector(input_values: Iterable[Array]) -> Iterator[Array]:
    """The scalars, all as values if any is one."""
    yield from vector(input_values).homogenize().values
