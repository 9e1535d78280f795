"""Small array programs, and fused chains."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import server
from ..peers import c, copapy, numpy as numpy_peer
from ..race import Contestant, Floats, Row, from_python, race
from ..table import Table, speedup
from ..tape import Tape
from .scalar import group

PLAIN = (*c.CLANG, *c.NATIVE)
LOOPS = {
    "C": PLAIN,
    "C with hints": (
        *PLAIN,
        "-DHINTS",
        "-fopenmp-simd",
        "-fveclib=libmvec",
        "-fno-honor-nans",
        "-fno-signed-zeros",
    ),
}
EIGEN = [(*PLAIN, "-I/usr/include/eigen3", "-DNDEBUG", *width) for width in ((), ("-mno-avx512f",))]
LENGTHS = [100, 10_000, 10_000_000]


def _network() -> str:
    """The weights as C constants. Each matrix has a row for each input, which is the layout that vectorises."""
    text = ""
    for number, layer in enumerate(server.catalogue()["network"]):
        columns = np.array(layer).T
        for name, values in (("weights", columns[:-1]), ("bias", columns[-1])):
            elements = ", ".join(f"{value!r}f" for value in values.ravel().tolist())
            text += f"static const float {name}{number}[] __attribute__((aligned(64))) = {{{elements}}};\n"
    return text


def _program(name: str) -> Row:
    kernel = server.kernel(name)

    def peer(label: str, compiler: c.Compiler, suffix: str) -> Contestant:
        library = c.load(c.compile_object(compiler, _network() + c.source("arrays" + suffix), suffix))
        return c.on_arrays(label, library[name], [kernel.x], kernel.y.size)

    field = [
        server.contestant("Roneo", {"Array": name}, kernel.x),
        *(peer("Eigen", compiler, ".cpp") for compiler in EIGEN),
        *(peer(label, compiler, ".c") for label, compiler in LOOPS.items()),
        copapy.steps(kernel.tape, kernel.x),
    ]
    return race(field, kernel.y)


def _loop(element: Tape, reduction: str | None, length: int) -> str:
    body, (value,) = element.c_statements(lambda position: f"{'ab'[position]}[i]")
    clause, update, finish = {
        None: ("", f"y[i] = {value}", ""),
        "add": ("reduction(+: total)", f"total += {value}", "*y = total;"),
        "maximum": ("reduction(max: total)", f"total = total > {value} ? total : {value}", "*y = total;"),
    }[reduction]
    return f"""#include <math.h>
void step(const float *restrict a, const float *restrict b, float *restrict y) {{
    float total = {"-INFINITY" if reduction == "maximum" else "0"};
    #pragma omp simd {clause}
    for (long i = 0; i < {length}; i++) {{ {body} {update}; }}
    {finish}
}}
"""


def _in_numpy(element: Tape, reduction: str | None, x: Floats) -> Callable[[], Floats]:
    a, b, each = c.aligned(x[0], x[1], x[0])
    fill = numpy_peer.planned(element, [a, b], [each])
    if reduction is None:
        return lambda: fill() or each
    reduce = getattr(np, reduction).reduce
    return lambda: fill() or reduce(each)


def _chain(row: str) -> Row:
    name, length = row.split()[0], int(row.split()[1].replace(",", ""))
    element, reduction = server.tape({"Element": name}), dict(server.catalogue()["chains"])[name]
    x = np.random.default_rng(0).random((2, length), np.float32)
    in_numpy = _in_numpy(element, reduction, x)
    expected = in_numpy().copy()
    loops = [
        c.compiled(label, compiler, _loop(element, reduction, length), list(x), expected.size)
        for label, compiler in LOOPS.items()
    ]
    if reduction == "add" and length == LENGTHS[-1]:
        # One float32 total loses the small terms of so long a sum.
        loops[0] = replace(loops[0], tolerance=0.05)
    return race(
        [server.contestant("Roneo", {"Chain": [name, length]}, x), *loops, from_python("NumPy", in_numpy)],
        expected,
    )


PROGRAMS = Table(
    "Small array programs",
    """Three of the kernels, written with arrays. Fixed-size Eigen and the C loops are compiled by clang with
    `-O3 -march=native`, which lets them fuse multiplies and adds as Roneo's exact math does not. Their weights are constants
    in the layout that vectorises. The hints are `#pragma omp simd`, which lets clang reorder sums, leave to ignore NaN and the sign of zero, and glibc's vector math
    library. Eigen stands at the better of AVX2 and the CPU's widest vectors. Copapy unrolls arrays into scalars.""",
    "ns",
    group("arrays"),
    _program,
    [
        speedup("× best peer", "Small array programs, against Eigen and C loops", ["Eigen", *LOOPS], 2),
        speedup("× Eigen or C", "Small array programs, against Eigen and C with no hints", ["Eigen", "C"], 1),
        speedup("× Copapy", "Small array programs, against Copapy", ["Copapy"], 15),
    ],
)

CHAINS = Table(
    "Fused chains and reductions",
    """A chain on two vectors of each length; the last two end in a sum and a maximum. The C is one loop of a known length,
    compiled as above. NumPy makes one ufunc call an op, into arrays that already exist. Plain C's sum of ten million terms
    is only right to a few percent.""",
    "ns",
    lambda: [f"{name} {length:,}" for length in LENGTHS for name, _ in server.catalogue()["chains"]],
    _chain,
    [
        speedup("× C", "Chains and reductions, against C loops", ["C"], 1),
        speedup("× C with hints", "Chains and reductions, against C loops with hints", list(LOOPS)),
        speedup("× NumPy", "Chains and reductions, against NumPy", ["NumPy"], 2),
    ],
)
