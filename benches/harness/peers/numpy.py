"""NumPy, with no allocation in the timed calls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..race import Floats
from ..tape import Tape


def _select(test: Any, yes: Any, no: Any, out: Floats) -> None:
    out[...] = np.where(test, yes, no)


def planned(tape: Tape, inputs: Sequence[Floats], outputs: Sequence[Floats]) -> Callable[[], None]:
    """A function that fills `outputs`, with one ufunc an op. Temporaries are made now, and reused by lifetime."""
    last_use = {
        operand: index
        for index, (_, detail) in enumerate(tape.steps)
        if isinstance(detail, list)
        for operand in detail
    }
    results = dict(zip(tape.outputs, outputs, strict=True))
    scope: dict[str, Any] = {}
    free: dict[type, list[Any]] = {np.bool_: [], np.float32: []}
    lines = ["def run():"]
    for index, (op, detail) in enumerate(tape.steps):
        if op in ("input", "constant"):
            scope[f"v{index}"] = inputs[detail] if op == "input" else np.array(detail, np.float32)
            continue
        for operand in set(detail) - results.keys():
            if last_use[operand] == index and isinstance(tape.steps[operand][1], list):
                free[scope[f"v{operand}"].dtype.type].append(scope[f"v{operand}"])
        dtype = np.bool_ if op == "less" else np.float32
        if index in results:
            scope[f"v{index}"] = results[index]
        else:
            scope[f"v{index}"] = free[dtype].pop() if free[dtype] else np.empty(len(inputs[0]), dtype)
        scope[op] = _select if op == "where" else getattr(np, op)
        lines.append(f"{op}({''.join(f'v{operand}, ' for operand in detail)}out=v{index})")
    exec("\n    ".join(lines), scope)  # noqa: S102
    run: Callable[[], None] = scope["run"]
    return run
