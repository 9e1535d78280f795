"""Single functions and operators, each over an array, beside the C loop that calls the C library for it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import roneo as ro

from .program import C_TYPES, Array, Program, noise

COUNT = 200


@dataclass(frozen=True)
class Function:
    """`python` takes the arrays, and `c` reads their elements as `a[i]` and `b[i]`."""

    python: Callable[..., Array]
    c: str
    operands: tuple[Array, ...]

    def program(self) -> Program:
        inputs = dict(zip("ab", self.operands, strict=False))
        return Program(lambda values: self.python(*vars(values).values()), inputs)

    def c_text(self) -> str:
        result = C_TYPES[np.asarray(self.python(*self.operands)).dtype.name]
        return self.program().c(
            f"{result} out[{COUNT}];\nvoid step(void) {{ EACH(i, {COUNT}) out[i] = {self.c}; }}\n"
        )


def _between(seed: str, low: float, high: float) -> Array:
    return noise(seed, COUNT, scale=(high - low) / 2) + np.float32((low + high) / 2)


def _elementary(name: str, c_name: str = "", low: float = -4, high: float = 4) -> tuple[str, Function]:
    op = getattr(ro, name)
    operands = (_between("a", low, high), _between("b", -4, 4))[: len(op.operands)]
    return name, Function(op, f"{c_name or name}f({', '.join(['a[i]', 'b[i]'][: len(operands)])})", operands)


ELEMENTARY = dict(
    [
        *map(
            _elementary, ["sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "expm1", "erf", "hypot"]
        ),
        *(_elementary(f"arc{name}", f"a{name}", -1, 1) for name in ["sin", "cos", "tanh"]),
        *(_elementary(f"arc{name}", f"a{name}") for name in ["tan", "tan2", "sinh"]),
        _elementary("arccosh", "acosh", 1, 10),
        *(_elementary(name, low=0, high=10) for name in ["log", "log2", "log10", "log1p"]),
        _elementary("power", "pow", 0, 10),
        *(_elementary(name, low=-20, high=20) for name in ["cbrt", "fmod", "floor", "ceil", "trunc", "rint"]),
    ]
)


def arithmetic(dtype: str) -> dict[str, Function]:
    """On numbers of both signs, from a hundredth to a hundred."""
    a, b = (_between(seed, -1, 1).astype(dtype) * 10 ** _between(seed * 2, -2, 2) for seed in "ab")
    root = "sqrtf" if dtype == "float32" else "sqrt"
    return {
        "add": Function(np.add, "a[i] + b[i]", (a, b)),
        "subtract": Function(np.subtract, "a[i] - b[i]", (a, b)),
        "multiply": Function(np.multiply, "a[i] * b[i]", (a, b)),
        "divide": Function(np.divide, "a[i] / b[i]", (a, b)),
        "sqrt": Function(np.sqrt, f"{root}(a[i])", (abs(a),)),
        "less": Function(lambda a, b: (a < b).astype(np.int32), "a[i] < b[i]", (a, b)),
        "from int32": Function(lambda a: a.astype(dtype), "a[i]", ((100 * a).astype(np.int32),)),
    }
