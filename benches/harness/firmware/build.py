"""Links a program, from Roneo or from C, into firmware, and runs it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..peers import c
from ..race import check
from ..system import BENCHES, cached, run
from .board import Board
from .program import Program, initialiser

CPUS: dict[str, c.Compiler] = {
    "cortex-m4f": c.CORTEX_M4F,
    "cortex-m0": ("arm-none-eabi-gcc", "-fno-math-errno", "-mcpu=cortex-m0", "-mthumb"),
    "cortex-m3": ("arm-none-eabi-gcc", "-fno-math-errno", "-mcpu=cortex-m3", "-mthumb"),
    "rv32imc": (
        "riscv64-unknown-elf-gcc",
        *("-fno-math-errno", "-march=rv32imc", "-mabi=ilp32", "--specs=picolibc.specs"),
    ),
}
LINKING = (
    "-nostartfiles",
    "-Wl,--gc-sections,--entry=step,--undefined=start",
    "-T",
    str(BENCHES / "peers/firmware/memory.ld"),
)
SECTIONS = ("-ffunction-sections", "-fdata-sections")
# The step that is measured is the second, so that it starts from a state that the first one left.
STEPS = 2
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Run:
    board: Board
    flash: int
    """Code and constants, with the libraries that they call."""


def _link(target: str, objects: Sequence[Path]) -> Path:
    key = (CPUS[target], LINKING, [path.read_bytes() for path in objects])
    return cached(key, ".elf", lambda path: run(*CPUS[target], *LINKING, *objects, "-lm", "-o", path))


def _stepped(board: Board) -> Board:
    for _ in range(STEPS):
        board.call("step")
    return board


def _check(name: str, found: bytes, program: Program) -> None:
    instance = program.compile("native").instance()
    expected = [np.ravel(instance.step(*program.inputs.values())["out"]) for _ in range(STEPS)][-1]
    dtype = np.float32 if expected.dtype.kind == "f" and len(found) == 4 * expected.size else expected.dtype
    check(name, np.frombuffer(found, dtype).astype(float), expected.astype(float), TOLERANCE)


def of_c(program: Program, target: str, flags: Sequence[str], texts: Sequence[str] = ()) -> Run:
    """The program's own C, or other texts that define `step` and `out`."""
    compiler = (*CPUS[target], *SECTIONS, *flags)
    firmware = _link(target, [c.compile_object(compiler, text) for text in texts or [program.c()]])
    board = _stepped(Board(firmware))
    _check(f"gcc {' '.join(flags)}", board.read("out"), program)
    return Run(board, int(run("arm-none-eabi-size", "--target=elf32-little", firmware).split()[6]))


def of_roneo(program: Program, target: str, **options: str) -> Run:
    """An export, behind a `step` that passes it its instance."""
    compiled = program.compile(target, **options)
    inputs = ", ".join(map(initialiser, program.inputs.values()))
    with TemporaryDirectory() as folder:
        compiled.export(folder, "program")
        caller = (
            f"{Path(folder, 'program.h').read_text()}#define INPUTS {inputs}\n{c.source('firmware/export.c')}"
        )
        objects = [c.compile_object((*CPUS[target], "-O2", *SECTIONS), caller), Path(folder, "program.o")]
        board, manifest = Board(_link(target, objects)), json.loads(Path(folder, "program.json").read_text())
    board.call("start")
    frame, (port,) = _stepped(board).read("instance"), manifest["outputs"]
    _check("Roneo", frame[port["offset"] :][: port["bytes"]], program)
    return Run(board, compiled.report.code_bytes + compiled.report.const_bytes)
