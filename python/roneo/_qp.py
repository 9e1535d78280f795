"""Convex quadratic programs."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from ._convert import Array
from ._native import build, located


class QpStatus(IntEnum):
    """How `solve_qp` has ended."""

    SOLVED = 0
    INFEASIBLE = 1
    UNBOUNDED = 2
    DEGENERATE = 3
    OUT_OF_ITERATIONS = 4


class QpSolution(NamedTuple):
    """What `solve_qp` finds. At a solution, `P @ x + q + G.T @ z + A.T @ y + z_box` is zero.

    Unless it is `solved`, `x` is the last point of the search, which may break constraints. `status` is a `QpStatus`.
    """

    x: Array
    solved: Array
    status: Array
    iterations: Array
    z: Array
    y: Array
    z_box: Array


def solve_qp(
    P: Array,
    q: Array,
    G: Array = None,
    h: Array = None,
    A: Array = None,
    b: Array = None,
    lb: Array = None,
    ub: Array = None,
    *,
    warm_start: QpSolution | tuple[Array, Array] | Array = None,
    initvals: Array = None,
    tolerance: float = 0.0,
    max_iterations: int | None = None,
) -> QpSolution:
    """Minimises `x @ P @ x / 2 + q @ x` with `G @ x <= h`, `A @ x == b` and `lb <= x <= ub`. `P` is semidefinite.

    `warm_start` guesses which constraints hold the solution: it is an earlier solution, its `(z, z_box)`, or a
    point `x`, for which `initvals` is another name. A constraint may be broken by `tolerance`, beyond rounding.
    """
    if (G is None) != (h is None) or (A is None) != (b is None):
        raise ValueError(located("`solve_qp` takes `G` with `h`, and `A` with `b`"))
    guess = initvals if warm_start is None else warm_start
    if isinstance(guess, QpSolution):
        guess = guess.z, guess.z_box
    x, z, z_box = (None, *guess) if isinstance(guess, tuple) else (guess, None, None)
    P, G, A = (matrix.toarray() if hasattr(matrix, "toarray") else matrix for matrix in (P, G, A))
    options = G, h, A, b, lb, ub, x, z, z_box
    given = [option for option in options if option is not None]
    flags = [option is not None for option in options]
    return QpSolution(*build("qp.solve", [P, q, *given], float(tolerance), max_iterations, *flags))
