"""A compile, stage by stage."""

from __future__ import annotations

from typing import NamedTuple

from . import _native
from ._convert import Array
from ._tracing import Function, Settings, compile_function, is_fast


class Pass(NamedTuple):
    """One run of one of the compiler's passes, with the text of its kernel if it gave a new one."""

    name: str
    seconds: float
    kernel: str | None


class Stages(NamedTuple):
    """All that one compile went through, as text. It prints as the table of `times`."""

    graph: str
    kernel: str
    asm: str
    times: str
    passes: tuple[Pass, ...]

    def __str__(self) -> str:
        return self.times


def stages(
    fn: Function,
    /,
    *examples: Array,
    target: str = "native",
    math: str = "exact",
    precision: str | None = None,
    max_iterations: int | None = None,
    optimize: str = "speed",
    **named: Array,
) -> Stages:
    """Compiles as `compile` does, and gives the graph, the kernels, the machine code and each pass's time."""
    fast = is_fast(math)
    # Exact math leaves the graph as it was traced, so either math can start from it.
    program = compile_function(
        fn, examples, named, Settings(target, "exact", precision, max_iterations, optimize)
    ).program
    graph, kernel, asm, times, passes = _native.stages(program._code, (fast, optimize == "size"))
    return Stages(graph, kernel, asm, times, tuple(map(Pass._make, passes)))
