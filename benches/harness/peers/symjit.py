"""symjit, which computes only in float64."""

import timeit
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
import symjit
from symjit.composer import Composer, ComposerNumber
from symjit.engine import RustyCompiler, lib

from ..race import Contestant, Floats
from ..tape import Tape
from . import c

NAME = "symjit (f64)"
_METHODS = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "neg",
    "absolute": "abs",
    "minimum": "min",
    "maximum": "max",
    "less": "lt",
    "where": "join",
}

# Its own needs `Fraction.is_integer`, which came with Python 3.12.
ComposerNumber.__repr__ = lambda number: str(Fraction(number.val))


def _model(tape: Tape) -> str:
    """The text that its compiler reads."""
    composer = Composer(tape.inputs, len(tape.outputs))
    outputs = tape.replay(
        composer.arg, composer.constant, lambda op, *slots: getattr(composer, _METHODS.get(op, op))(*slots)
    )
    for position, slot in enumerate(outputs):
        composer.assign(composer.out(position), slot)
    return str(symjit.get_instructions(composer)[0])


def _compile(model: str, tape: Tape, **settings: object) -> Any:
    fixed = {"action": "translate", "convert": False, "order": "c", "fastmath": False, "cse": False}
    return RustyCompiler(model, num_params=tape.inputs, **fixed, **settings)


def _evaluate(compiler: Any, tape: Tape, rows: Floats, kept: slice) -> Contestant:
    x, y = c.aligned(rows.astype(np.float64), np.full((len(rows), len(tape.outputs)), np.nan))
    words = [compiler.p, x.ctypes.data, x.size, y.ctypes.data, y.size]
    # The closure keeps the compiler, and so the code, alive.
    return c.native(NAME, lib.evaluate_matrix, words, lambda: (y[kept], compiler)[0], len(rows))


def _variants(tape: Tape, **settings: object) -> list[Any]:
    model = _model(tape)
    return [
        _compile(model, tape, direct=direct, opt_level=level, **settings)
        for direct, level in product((True, False), (2, 3))
    ]


def steps(tape: Tape, x: Floats) -> list[Contestant]:
    """One row at a time, on as many copies of the inputs as the first cache holds."""
    rows = np.tile(x, (2048 // (tape.inputs + len(tape.outputs)), 1))
    variants = _variants(tape, use_simd=False, use_threads=False)
    return [_evaluate(compiler, tape, rows, slice(1)) for compiler in variants]


def batches(tape: Tape, rows: Floats, threads: int) -> list[Contestant]:
    variants = _variants(tape, use_simd=True, enable_simd512=True, use_threads=threads > 1)
    return [_evaluate(compiler, tape, rows, slice(None)) for compiler in variants]


def compiles(tape: Tape, x: Floats, direct: bool) -> Contestant:
    """From its own text to mapped code, with no optimisation, by one of its two translators."""
    model = _model(tape)

    def compile_model() -> Any:
        return _compile(model, tape, direct=direct, opt_level=0, use_simd=False, use_threads=False)

    return Contestant(
        NAME,
        timeit.Timer(compile_model).timeit,
        lambda: _evaluate(compile_model(), tape, x[None], slice(1)).outputs(),
    )
