"""Einstein summation."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ._convert import Array, as_array, ndim, shape
from ._native import located
from ._numerics import tensordot
from ._ops import op
from ._reductions import sum
from ._shapes import diagonal, expand_dims, transpose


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
    if list(map(len, labels)) != list(map(ndim, operands)) or not set(result) <= set().union(*labels):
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
        needed, shared = set(result).union(*labels[position + 1 :]), [label for label in own if label in have]
        axes = [have.index(label) for label in shared], [own.index(label) for label in shared]
        if position == 0:
            total, have = x, own
        elif needed.isdisjoint(shared) and [shape(total)[i] for i in axes[0]] == [
            shape(x)[i] for i in axes[1]
        ]:
            total, have = tensordot(total, x, axes), [label for label in have + own if label not in shared]
        else:
            both = list(dict.fromkeys(have + own))
            total, have = op("multiply")(_arrange(total, have, both), _arrange(x, own, both)), both
        if done := [axis for axis, label in enumerate(have) if label not in needed]:
            total, have = (
                sum(total, done, as_array(total)._dtype),
                [label for label in have if label in needed],
            )
    return _arrange(total, have, result)


def _arrange(x: Array, labels: list[str], order: list[str]) -> Array:
    x = transpose(x, [labels.index(label) for label in order if label in labels])
    return expand_dims(x, [axis for axis, label in enumerate(order) if label not in labels])
