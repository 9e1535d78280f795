"""Products, convolutions, lookup tables and the geometry of vectors."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ._convert import Array, as_array, ndim, shape
from ._native import build, located
from ._ops import op
from ._reductions import sum
from ._shapes import diagonal, diff, expand_dims, moveaxis, ravel, reshape, transpose


def matmul(x1: Array, x2: Array) -> Array:
    """`x1 @ x2`: a vector serves as a row or a column, and leading axes broadcast."""
    return build("matmul", [x1, x2])


def dot(a: Array, b: Array) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`."""
    return build("dot", [a, b]) if ndim(a) and ndim(b) else op("multiply")(a, b)


def vdot(a: Array, b: Array) -> Array:
    """The dot product of the flattened arrays, the first conjugated."""
    return dot(_conjugate(ravel(a)), ravel(b))


def _conjugate(a: Array) -> Array:
    return op("conjugate")(a) if as_array(a)._dtype.startswith("complex") else a


def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    """The dot products of vectors along an axis, the first conjugated."""
    rows, columns = (
        expand_dims(moveaxis(_conjugate(x1), axis, -1), -2),
        expand_dims(moveaxis(x2, axis, -1), -1),
    )
    return build("squeeze", [matmul(rows, columns)], (-2, -1))


def inner(a: Array, b: Array) -> Array:
    """The sum of products over the last axes."""
    return tensordot(a, b, (-1, -1)) if ndim(a) and ndim(b) else op("multiply")(a, b)


def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    """The sum of products over pairs of axes: the last `axes` of `a` and the first of `b`, or those listed."""
    if not hasattr(axes, "__len__") and not 0 <= axes <= ndim(a):
        raise ValueError(located(f"an array of shape {shape(a)} has no {axes} axes to sum over"))
    of_a, of_b = axes if hasattr(axes, "__len__") else (list(range(-axes, 0)), list(range(axes)))
    return build("tensordot", [a, b], of_a, of_b)


def outer(a: Array, b: Array) -> Array:
    """The matrix of each element of `a` times each of `b`."""
    return build("outer", [a, b])


def kron(a: Array, b: Array) -> Array:
    """The Kronecker product."""
    rank = max(ndim(a), ndim(b))
    left, right = ((1,) * (rank - ndim(x)) + shape(x) for x in (a, b))
    spread_a = reshape(a, [n for length in left for n in (length, 1)])
    spread_b = reshape(b, [n for length in right for n in (1, length)])
    return reshape(op("multiply")(spread_a, spread_b), [m * n for m, n in zip(left, right, strict=True)])


def cross(a: Array, b: Array) -> Array:
    """The cross product along the last axis, of length 3."""
    return build("cross", [a, b])


def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The sum of a diagonal."""
    return build("trace", [moveaxis(a, (axis1, axis2), (0, 1))], offset)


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
    labels, result = _labels(subscripts, operands)
    total: Array = None
    have: list[str] = []
    for position, (x, own) in enumerate(zip(operands, labels, strict=True)):
        while repeated := [label for label in own if own.count(label) > 1]:
            pair = [axis for axis, label in enumerate(own) if label == repeated[0]][:2]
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


def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    """The convolution of two vectors. The modes are full, same and valid."""
    return build("convolve", [a, v], mode)


def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    """The cross-correlation of two vectors. The modes are full, same and valid."""
    return build("correlate", [a, v], mode)


def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    """The integral by the trapezoidal rule."""
    y = moveaxis(y, axis, -1)
    widths = dx if x is None else diff(moveaxis(x, axis if ndim(x) > 1 else 0, -1))
    return sum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def polyval(p: Array, x: Array) -> Array:
    """The polynomial with coefficients `p`, highest power first, by Horner's rule."""
    return build("polyval", [p, x])


def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    """The position at which each `v` would be inserted in the sorted vector `a`."""
    return build("searchsorted", [a, v], side)


def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    """Interpolates linearly in a table: the values `fp` at the rising points `xp`. Either may be a `param`."""
    ends = [end for end in (left, right) if end is not None]
    return build("interp", [x, xp, fp, *ends], left is not None, right is not None)


def interp2(x: Array, y: Array, xp: Array, yp: Array, table: Array) -> Array:
    """Interpolates bilinearly: `table[i, j]` is the value at `xp[i]`, `yp[j]`. Outside, the edge's value holds."""
    return build("interp2", [x, y, xp, yp, table])


def distance(v1: Array, v2: Array) -> Array:
    """The length of `v1 - v2`."""
    return build("distance", [v1, v2])


def scalar_projection(v1: Array, v2: Array) -> Array:
    """The signed length of `v1` along `v2`; zero if `v2` is."""
    return build("scalar_projection", [v1, v2])


def vector_projection(v1: Array, v2: Array) -> Array:
    """The part of `v1` that lies along `v2`; zero if `v2` is."""
    return build("vector_projection", [v1, v2])


def angle_between(v1: Array, v2: Array) -> Array:
    """The angle from 0 to pi, accurate for nearly parallel vectors too."""
    return build("angle_between", [v1, v2])


def rotate_vector(v: Array, axis: Array, angle: Array) -> Array:
    """Turns `v` about an axis of any length, right-handed, by an angle in radians."""
    return build("rotate_vector", [v, axis, angle])
