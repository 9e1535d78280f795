"""Numba."""

import importlib.util
import sys
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from ..race import Floats
from ..system import source_file
from ..tape import Tape
from . import numba_loops

_SPELLINGS = {
    "absolute": "abs({})",
    "minimum": "{0} if {0} < {1} else {1}",
    "maximum": "{0} if {0} > {1} else {1}",
    "where": "{1} if {0} else {2}",
}


def in_loops(name: str, network: list[list[list[float]]]) -> Callable[[Floats, Floats], None]:
    """As `straight_line`, for a kernel that has an array form."""
    compiler = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}, cache=True)
    kernel: Callable[..., None] = compiler(getattr(numba_loops, name))
    layers = tuple(np.array(layer, np.float32).T.ravel() for layer in network)
    return partial(kernel, layers) if name == "policy_network" else kernel


def straight_line(tape: Tape) -> Callable[[Floats, Floats], None]:
    """A loop from flat rows of inputs to flat rows of outputs. Constant strides let LLVM vectorise it."""
    lines, outputs = tape.python_statements("x[at + {}]", "m.float32({!r})", _SPELLINGS)
    lines += [f"y[row * {len(outputs)} + {position}] = {name}" for position, name in enumerate(outputs)]
    body = "\n        ".join(lines)
    text = f"""import numba
import numpy as m

@numba.njit("void(float32[::1], float32[::1])", nogil=True, error_model="numpy", cache=True)
def kernel(x, y):
    for row in range(len(x) // {tape.inputs}):
        at = row * {tape.inputs}
        {body}
"""
    # Numba only caches what it imports from a file.
    path = source_file(text, ".py")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kernel: Callable[[Floats, Floats], None] = module.kernel
    return kernel
