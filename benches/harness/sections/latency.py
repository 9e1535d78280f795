"""From a graph to runnable code."""

from functools import cache

import numpy as np

from .. import server
from ..peers import cranelift, symjit
from ..race import Contestant, Floats, Row, race
from ..server import Subject
from ..table import Ratio, Table
from ..tape import Tape
from .scalar import group

PEERS = ["Cranelift", symjit.NAME]
USUAL = "Cranelift, default allocator"
SIZES = [1_000, 10_000, 100_000, 1_000_000]
# The peers take too long beyond this.
LARGEST_FOR_PEERS = 100_000


def _ours(subject: Subject, x: Floats) -> list[Contestant]:
    return [server.contestant("Roneo", subject, x, "Compile")]


def _peers(tape: Tape, x: Floats) -> list[Contestant]:
    return [cranelift.compiles("Cranelift", "single_pass", tape, x), symjit.compiles(tape, x, direct=True)]


def _row(tape: Tape, times: Row) -> Row:
    return {
        "ops": tape.ops,
        "_microseconds": times["Roneo"] * 1e6,
        "_each": times["Roneo"] / tape.ops,
    } | times


def _kernel(name: str) -> Row:
    kernel = server.kernel(name)
    tracing = server.contestant("tracing in Rust", kernel.subject, kernel.x, "Trace")
    # This translator crashes on the deep graphs below.
    indirect = symjit.compiles(kernel.tape, kernel.x, direct=False)
    usual = cranelift.compiles(USUAL, "backtracking", kernel.tape, kernel.x)
    times = race(
        [*_ours(kernel.subject, kernel.x), *_peers(kernel.tape, kernel.x), indirect, usual, tracing], kernel.y
    )
    return _row(kernel.tape, times)


@cache
def _synthetic(shape: str, size: int) -> Row:
    subject, x = {shape.title(): size}, np.linspace(0.1, 0.9, 64, dtype=np.float32)
    tape = server.tape(subject)
    expected = tape.replay(x.__getitem__, np.float32, lambda op, a, b: a + b if op == "add" else a * b)
    times = race(_ours(subject, x) + (_peers(tape, x) if size <= LARGEST_FOR_PEERS else []), expected)
    return _row(tape, times)


def _growth(name: str) -> Row:
    shape, size = name.split()
    row = _synthetic(shape, int(size.replace(",", "")))
    return row | ({"_each at 10,000": _synthetic(shape, 10_000)["_each"]} if size == f"{SIZES[-1]:,}" else {})


KERNELS = Table(
    "Compile latency",
    """From a graph to mapped code, with Roneo's checker on. Cranelift starts from its own form of the function, with no
    optimisation, no verifier and its single-pass allocator. symjit starts from its text form, at level 0 and with no SIMD.
    These are the settings at which each compiles fastest, and they give slower code than in the first table, while Roneo
    vectorises, schedules and checks as always. "× default" takes Cranelift with its default allocator instead. Tracing comes
    before the graph, and is no part of the ratios.""",
    "µs",
    group("scalar"),
    _kernel,
    [
        Ratio(
            "× faster peer",
            "Compile latency, against Cranelift and symjit",
            [(peer, "Roneo") for peer in PEERS],
            10,
        ),
        Ratio(
            "× default",
            "Compile latency, against the default allocator and symjit",
            [(USUAL, "Roneo"), (symjit.NAME, "Roneo")],
        ),
        Ratio("µs an op", "Compile latency, µs an op", [("_microseconds", "ops")], at_most=0.5),
    ],
    ["ops"],
)

GROWTH = Table(
    "Compile time and size",
    """The same, for one long chain of dependent ops, and for independent terms under a tree of sums. The peers are left out
    at a million ops. Growth is the time of an op there over that at 10,000 ops: 1 is linear.""",
    "ms",
    lambda: [f"{shape} {size:,}" for shape in ("deep", "wide") for size in SIZES],
    _growth,
    [
        Ratio(
            "µs an op",
            "Compile latency up to a million ops, µs an op",
            [("_microseconds", "ops")],
            at_most=0.5,
        ),
        Ratio(
            "growth",
            "Compile time of an op, at a million over at 10,000",
            [("_each", "_each at 10,000")],
            at_most=2,
            each=True,
        ),
    ],
    ["ops"],
)
