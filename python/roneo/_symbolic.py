"""SymPy's expressions as functions that can be traced."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

from ._convert import Array
from ._create import array
from ._ops import op


def lambdify(args: Any, expr: Any, **options: Any) -> Callable[..., Array]:
    """`sympy.lambdify` for NumPy, in which `And`, `Or` and matrices stay traced too."""
    import sympy

    # SymPy writes these as reductions of tuples, for which NumPy asks each item for its truth.
    logic = {
        name: SimpleNamespace(reduce=partial(reduce, op(name))) for name in ("logical_and", "logical_or")
    }
    names = {**logic, "array": array, "erf": op("erf")}
    function: Callable[..., Array] = sympy.lambdify(args, expr, [names, "numpy"], **options)
    return function
