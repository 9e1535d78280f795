"""The math library and soft float on microcontrollers, against newlib's and libgcc's."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

from ..firmware.model import Model
from ..race import Row
from ..table import Table, speedup
from .firmware import M4F, _module


def _measure(function: Any, target: str, peer: str) -> Row:
    """For one element. The Cortex-M0 has no cycle model."""
    build, program = _module("build"), function.program()
    runs = {
        "Roneo": build.of_roneo(program, target),
        peer: build.of_c(program, target, ["-O2"], [function.c_text()]),
    }
    model = None if target == "cortex-m0" else Model.of(target)
    totals = {
        label: run.board.cycles(model) if model else run.board.instructions() for label, run in runs.items()
    }
    return {label: total / _module("functions").COUNT for label, total in totals.items()}


def _elementary(name: str) -> Row:
    return _measure(_module("functions").ELEMENTARY[name], M4F, "newlib")


def _arithmetic(target: str, dtype: str, name: str) -> Row:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* computes float64 in software")
        return _measure(_module("functions").arithmetic(dtype)[name], target, "libgcc")


def _soft_float(target: str, dtype: str, unit: str, method: str) -> Table:
    ratio = speedup("× libgcc", f"Soft {dtype} on {target}, in {unit}, against libgcc", ["libgcc"], 1.5)
    return Table(
        f"Soft {dtype} on {target}",
        method,
        unit,
        lambda: list(_module("functions").arithmetic(dtype)),
        partial(_arithmetic, target, dtype),
        [ratio],
    )


TABLES = [
    Table(
        "Float32 functions",
        """Modelled Cortex-M4F cycles an element, of a loop over 200 operands from the function's usual range. Each figure has the
        loop's load, store and branch. newlib's functions fuse products with sums, and some check their domain to set `errno`.""",
        "cycles",
        lambda: list(_module("functions").ELEMENTARY),
        _elementary,
        [
            replace(
                speedup(
                    "× newlib", "Each float32 function, in modelled cycles, against newlib", ["newlib"], 1.5
                ),
                each=True,
            )
        ],
    ),
    _soft_float(
        "cortex-m3",
        "float32",
        "cycles",
        "The same for arithmetic, on operands of both signs from 0.01 to 100. libgcc's is assembly here, and the square root is newlib's.",
    ),
    _soft_float(M4F, "float64", "cycles", "The same. libgcc's sums are not always correctly rounded here."),
    _soft_float("cortex-m0", "float32", "instructions", "The same, in instructions. libgcc's is C here."),
]
