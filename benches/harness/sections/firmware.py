"""Whole programs on microcontrollers, in modelled cycles and in instructions."""

import importlib
from functools import partial
from typing import Any

from ..firmware.model import Model
from ..race import Row
from ..table import Ratio, Table, speedup
from .python import _roneo

LEVELS = {"gcc -O2": ["-O2"], "gcc -O3": ["-O3"], "unrolled": ["-O3", "-funroll-loops"]}
M4F = "cortex-m4f"


def _module(name: str) -> Any:
    """These import Roneo, which must be built first."""
    _roneo()
    return importlib.import_module(f"..firmware.{name}", __package__)


def _programs(*groups: str) -> dict[str, Any]:
    return {name: program for group in groups for name, program in _module(group).PROGRAMS.items()}


def _all() -> dict[str, Any]:
    return _programs("tuned", "held_out")


def _cycles(run: Any) -> int:
    return int(run.board.cycles(Model.of(M4F)))


def _runs(name: str, target: str) -> dict[str, Any]:
    build, program = _module("build"), _all()[name]
    peers = {label: build.of_c(program, target, flags) for label, flags in LEVELS.items()}
    return {"Roneo": build.of_roneo(program, target), **peers}


def _against_gcc(name: str) -> Row:
    return {label: _cycles(run) for label, run in _runs(name, M4F).items()}


def _instructions(target: str, name: str) -> Row:
    return {label: run.board.instructions() for label, run in _runs(name, target).items()}


def _against_library(library: str, name: str) -> Row:
    build, program = _module("build"), _all()[name]
    texts, flags = _module(library).sources(program)
    theirs = min(_cycles(build.of_c(program, M4F, [*level, *flags], texts)) for level in LEVELS.values())
    return {"Roneo": _cycles(build.of_roneo(program, M4F)), _module(library).NAME: theirs}


def _flash(name: str) -> Row:
    build, program = _module("build"), _all()[name]
    return {
        "Roneo": build.of_roneo(program, M4F).flash,
        "gcc -O3": build.of_c(program, M4F, ["-O3"]).flash,
        "Roneo for size": build.of_roneo(program, M4F, optimize="size").flash,
        "gcc -Os": build.of_c(program, M4F, ["-Os"]).flash,
    }


def _gcc_table(title: str, group: str, method: str) -> Table:
    mean = speedup("× gcc", f"{title}, in modelled Cortex-M4F cycles, against gcc", list(LEVELS), 1.5)
    return Table(title, method, "cycles", lambda: list(_programs(group)), _against_gcc, [mean])


def _library_table(library: str, name: str, method: str) -> Table:
    ratio = speedup(f"× {name}", f"Modelled Cortex-M4F cycles, against {name}", [name], 1)
    names = lambda: list(_module(library).PROGRAMS)
    return Table(
        f"Firmware against {name}", method, "cycles", names, partial(_against_library, library), [ratio]
    )


def _instruction_table(target: str, method: str) -> Table:
    ratio = speedup("× gcc", f"Firmware's instructions on {target}, against gcc", list(LEVELS), 1)
    return Table(
        f"Firmware on {target}",
        method,
        "instructions",
        lambda: list(_all()),
        partial(_instructions, target),
        [ratio],
    )


TABLES = [
    _gcc_table(
        "Tuned firmware",
        "tuned",
        """One step of whole programs, written in Python and beside them in plain C loops of fixed sizes, with newlib's math
        library. The cycles are modelled from the table in the target's file, with no wait states: no board was timed. The C may
        fuse products with sums, and multiplies its zeros. Roneo's figure has the call, its entry and its exit. The compiler was
        tuned on these programs.""",
    ),
    _gcc_table(
        "Held-out firmware",
        "held_out",
        "The same, for programs that had no part in the tuning.",
    ),
    _library_table(
        "casadi",
        "CasADi",
        "The same Python function, traced into CasADi's scalar expressions with their sparsity. Its C has the best of gcc's three settings.",
    ),
    _library_table(
        "cmsis",
        "CMSIS-DSP",
        "Arm's library, from its source, with its loops unrolled and the best of gcc's three settings. Setting it up is not counted.",
    ),
    _instruction_table(
        "cortex-m0", "Instructions, not cycles. Floats are in software, which for gcc is libgcc's."
    ),
    _instruction_table("rv32imc", "The same, with picolibc's math library for gcc."),
    Table(
        "Firmware sizes",
        'Code and constants on `cortex-m4f`, with the libraries that they call: by default, and with `optimize="size"`.',
        "bytes",
        lambda: list(_all()),
        _flash,
        [
            Ratio("over -O3", "Firmware's flash, over gcc -O3's", [("Roneo", "gcc -O3")], at_most=1),
            Ratio(
                "over -Os",
                "Firmware's flash for size, over gcc -Os's",
                [("Roneo for size", "gcc -Os")],
                at_most=1,
            ),
        ],
    ),
]
