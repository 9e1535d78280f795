"""Einstein summation."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from ._convert import Array, as_array, ndim, shape
from ._native import located
from ._numerics import matmul
from ._reductions import sum
from ._shapes import diagonal, reshape, transpose


def _labels(subscripts: str, operands: tuple[Array, ...]) -> tuple[list[list[str]], list[str]]:
    """The label of each axis of each operand, and of the result. Those that `...` stands for are numbers."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(operands):
        raise ValueError(located(f"{subscripts!r} does not name {len(operands)} operands"))

    def expand(term: str, hidden: int) -> list[str]:
        before, dots, after = term.partition("...")
        return [*before, *(map(str, range(-hidden, 0)) if dots else ()), *after]

    hidden = [ndim(x) - len(term.replace("...", "")) for term, x in zip(terms, operands, strict=True)]
    labels = [expand(term, count) for term, count in zip(terms, hidden, strict=True)]
    if not arrow:
        wanted = "..." + "".join(sorted(x for x, uses in Counter(given).items() if uses == 1 and x.isalpha()))
    result = expand(wanted, max(hidden))
    if list(map(len, labels)) != list(map(ndim, operands)) or Counter(result) - Counter(set().union(*labels)):
        raise ValueError(located(f"{subscripts!r} does not fit shapes {list(map(shape, operands))}"))
    return labels, result


def einsum(subscripts: str, *operands: Array, optimize: Any = False) -> Array:
    """Einstein summation. Operands are contracted from left to right."""
    if not isinstance(subscripts, str):
        raise TypeError(located("`einsum` takes its subscripts as a string, such as 'ij,j->i'"))
    labels, result = _labels(subscripts, operands)
    total: Array = None
    have: list[str] = []
    for position, (x, own) in enumerate(zip(operands, labels, strict=True)):
        while repeated := [label for label in own if own.count(label) > 1]:
            pair = [axis for axis, label in enumerate(own) if label == repeated[0]][:2]
            if shape(x)[pair[0]] != shape(x)[pair[1]]:
                raise ValueError(
                    located(f"{subscripts!r} takes a diagonal of shape {shape(x)}, which is not square")
                )
            x, own = (
                diagonal(x, 0, *pair),
                [*(y for axis, y in enumerate(own) if axis not in pair), repeated[0]],
            )
        needed = set(result).union(*labels[position + 1 :])
        total, have = _contract(total, have, x, own, needed) if position else (x, own)
        if done := [axis for axis, label in enumerate(have) if label not in needed]:
            total, have = (
                sum(total, done, as_array(total)._dtype),
                [label for label in have if label in needed],
            )
    return _arrange(total, have, result)


def _contract(
    a: Array, of_a: list[str], b: Array, of_b: list[str], needed: set[str]
) -> tuple[Array, list[str]]:
    """The product of two operands and its labels. As a stack of matrix products, it never holds all its terms."""
    lengths = dict(zip(of_a, shape(a), strict=True)) | dict(zip(of_b, shape(b), strict=True))
    summed = [
        x
        for x, length in zip(of_a, shape(a), strict=True)
        if x in of_b and x not in needed and length == lengths[x]
    ]
    stacked = [x for x in of_a if x in of_b and x not in summed]
    rows, columns = [x for x in of_a if x not in of_b], [x for x in of_b if x not in of_a]

    def matrices(x: Array, labels: list[str], down: list[str], across: list[str]) -> Array:
        x = _arrange(x, labels, stacked + down + across)
        sides = (math.prod(lengths[label] for label in side) for side in (down, across))
        return reshape(x, (*shape(x)[: len(stacked)], *sides))

    product = matmul(matrices(a, of_a, rows, summed), matrices(b, of_b, summed, columns))
    return reshape(
        product, [*shape(product)[:-2], *(lengths[x] for x in rows + columns)]
    ), stacked + rows + columns


def _arrange(x: Array, labels: list[str], order: list[str]) -> Array:
    return transpose(x, [labels.index(label) for label in order])
