"""C compilers, and calls of native code with no Python in the loop."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..race import Contestant, Floats
from ..system import BENCHES, cached, run, source_file

Compiler = tuple[str, ...]

# Roneo sets no errno either, and without the flag sqrt is not one instruction.
GCC: Compiler = ("gcc", "-fno-math-errno", "-fPIC")
CLANG: Compiler = ("clang-19", "-fno-math-errno", "-fPIC")
NATIVE = ("-O3", "-march=native")
EXACT = ("-ffp-contract=off",)
CORTEX_M4F: Compiler = (
    "arm-none-eabi-gcc",
    *("-fno-math-errno", "-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-mthumb"),
)


def source(name: str) -> str:
    return (BENCHES / "peers" / name).read_text()


@cache
def _identity(compiler: str) -> str:
    """The compiler's version, and what `-march=native` means here."""
    return run(compiler, "--version") + run("gcc", "-march=native", "-Q", "--help=target")


def compile_object(compiler: Compiler, text: str, suffix: str = ".c") -> Path:
    key = (_identity(compiler[0]), compiler, text)
    return cached(key, ".o", lambda path: run(*compiler, "-c", source_file(text, suffix), "-o", path))


def load(*objects: Path) -> ctypes.CDLL:
    """Links apart from compiling, because linking with -ffast-math would flush subnormals for everyone."""
    key = [path.read_bytes() for path in objects]
    return ctypes.CDLL(str(cached(key, ".so", lambda path: run("g++", "-shared", *objects, "-o", path))))


@cache
def _timer() -> Callable[..., float]:
    timer = load(compile_object((*GCC, "-O2"), source("timer.c"))).time_calls
    timer.argtypes, timer.restype = [ctypes.c_void_p, ctypes.c_long, *[ctypes.c_void_p] * 5], ctypes.c_double
    return timer


def native(
    name: str, function: object, arguments: Sequence[int], result: Callable[[], ArrayLike], items: int = 1
) -> Contestant:
    """A native function of up to five words, after a call of which `result` holds its outputs."""
    words = [*arguments, *[0] * (5 - len(arguments))]

    def seconds(calls: int) -> float:
        return _timer()(function, calls, *words)

    def outputs() -> ArrayLike:
        seconds(1)
        return result()

    return Contestant(name, seconds, outputs, items)


def aligned(*arrays: Floats) -> list[Floats]:
    """Copies that stand end to end, each on a cache line, as the values in a frame of Roneo's do."""
    starts = np.cumsum([0, *(-(-array.nbytes // 64) * 64 for array in arrays)])
    memory = np.empty(starts[-1] + 4096, np.uint8)
    memory = memory[-memory.ctypes.data % 4096 :]
    copies = []
    for start, array in zip(starts, arrays, strict=False):
        copies.append(memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape))
        copies[-1][...] = array
    return copies


def on_arrays(name: str, function: object, inputs: Sequence[Floats], results: int) -> Contestant:
    """A native function of a pointer to each input, then one to its float32 results."""
    arrays = aligned(*inputs, np.full(results, np.nan, np.float32))
    return native(name, function, [array.ctypes.data for array in arrays], lambda: arrays[-1])


def compiled(name: str, compiler: Compiler, text: str, inputs: Sequence[Floats], results: int) -> Contestant:
    """The function `step` of some C."""
    return on_arrays(name, load(compile_object(compiler, text)).step, inputs, results)
