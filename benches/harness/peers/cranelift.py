"""Cranelift, through the library in peers/cranelift."""

import ctypes
import os
import shutil
from functools import cache
from pathlib import Path

from ..race import Contestant, Floats
from ..system import BENCHES, cache_folder, cached, run
from ..tape import Tape
from . import c

PACKAGE = BENCHES / "peers" / "cranelift"


@cache
def _library() -> ctypes.CDLL:
    def build(path: Path) -> None:
        print("Compiling Cranelift, once", flush=True)
        folder = cache_folder() / "cranelift"
        run(os.environ["CARGO"], "build", "--release", "--locked", "--target-dir", folder, cwd=PACKAGE)
        shutil.copy(folder / "release" / "libcranelift_peer.so", path)

    key = [(PACKAGE / name).read_text() for name in ("Cargo.toml", "Cargo.lock", "src/lib.rs")]
    # Its code finds the math library among the process's global symbols.
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(str(cached(key, ".so", build)))
    library.prepare.restype = library.compile.restype = ctypes.c_void_p
    library.compile.argtypes = [ctypes.c_void_p]
    return library


def _prepare(tape: Tape, level: str, allocator: str) -> int:
    return int(_library().prepare("\n".join(tape.lines()).encode(), level.encode(), allocator.encode()))


def _step(job: int, tape: Tape, x: Floats) -> Contestant:
    return c.on_arrays("Cranelift", _library().compile(job), [x], len(tape.outputs))


def steps(tape: Tape, x: Floats) -> list[Contestant]:
    return [_step(_prepare(tape, level, "backtracking"), tape, x) for level in ("none", "speed")]


def compiles(name: str, allocator: str, tape: Tape, x: Floats) -> Contestant:
    """From its own form of the function to mapped code, with no optimisation."""
    job = _prepare(tape, "none", allocator)
    return c.native(name, _library().compile, [job], lambda: _step(job, tape, x).outputs())
