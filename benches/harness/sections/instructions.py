"""Instructions executed on other CPUs, counted under emulation."""

from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from subprocess import check_output
from tempfile import TemporaryDirectory

import numpy as np

from .. import server
from ..peers import c
from ..race import Row, check
from ..system import run
from ..table import Ratio, Table
from .scalar import group


@dataclass(frozen=True)
class Cpu:
    target: str
    compiler: c.Compiler
    emulator: str


AARCH64 = Cpu("aarch64", ("aarch64-linux-gnu-gcc", "-fno-math-errno"), "qemu-aarch64")
CORTEX_M4F = Cpu("cortex-m4f", c.CORTEX_M4F, "qemu-arm")


def _count(cpu: Cpu, name: str) -> Row:
    kernel, compiler = server.kernel(name), (*cpu.compiler, "-O2", *c.EXACT)
    with TemporaryDirectory() as path:
        folder = Path(path)
        server.export(kernel.subject, cpu.target, folder)
        inputs = ", ".join(f"{value!r}f" for value in kernel.x.tolist())
        caller = f"{(folder / 'program.h').read_text()}#define INPUTS {inputs}\n{c.source('counted.c')}"
        objects = [c.compile_object(compiler, text) for text in (caller, kernel.tape.c())]
        run(*compiler, "-static", "-nostartfiles", *objects, "program.o", "-lm", "-o", "counted", cwd=folder)
        # One instruction a block, and a line for each block that ends in its function's name.
        printed = check_output(
            [cpu.emulator, "-singlestep", "-d", "nochain,exec", "-D", "log", "counted"], cwd=folder
        )
        with (folder / "log").open() as log:
            stretches = [
                sum(1 for _ in lines) for _, lines in groupby(log, lambda line: line.endswith(" mark\n"))
            ]
    results = np.frombuffer(printed, np.float32)
    for label, found in zip(("Roneo", "gcc"), np.split(results, 2), strict=True):
        check(label, found, kernel.y)
    _before, _, ours, _, theirs, _, _after = stretches
    return {"Roneo": ours, "gcc -O2": theirs}


def _table(cpu: Cpu, method: str) -> Table:
    ratio = Ratio(
        "over gcc", f"Instructions on {cpu.target}, over gcc -O2's", [("Roneo", "gcc -O2")], at_most=1.15
    )
    return Table(
        f"Instructions on {cpu.target}",
        method,
        "instructions",
        group("scalar"),
        partial(_count, cpu),
        [ratio],
    )


TABLES = [
    _table(
        AARCH64,
        """The instructions of one exported step, math library included, counted in QEMU's log. They are not cycles, and no real
        board was timed. gcc has `-ffp-contract=off -fno-math-errno`, and glibc's math library.""",
    ),
    _table(
        CORTEX_M4F,
        "The same, with newlib's math library for gcc. The Thumb code runs on QEMU's user-mode Arm CPU.",
    ),
]
