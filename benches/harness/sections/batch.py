"""Many rows of inputs at once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from .. import server
from ..peers import c, numba, numpy as numpy_peer, symjit
from ..race import Contestant, Floats, Row, from_python, race
from ..server import Kernel
from ..table import Table, speedup
from .scalar import group

# NumPy is fastest on pieces whose temporaries stay in the cache.
NUMPY_ROWS = 4096
_second_thread = ThreadPoolExecutor(1)

Plan = Callable[[Kernel, Floats, Floats], Callable[[], None]]


def _in_numba(kernel: Kernel, x: Floats, y: Floats) -> Callable[[], None]:
    catalogue = server.catalogue()
    if kernel.name in catalogue["arrays"]:
        return partial(numba.in_loops(kernel.name, catalogue["network"]), x.ravel(), y.ravel())
    return partial(numba.straight_line(kernel.tape), x.ravel(), y.ravel())


def _in_numpy(kernel: Kernel, x: Floats, y: Floats) -> Callable[[], None]:
    columns, results = (np.empty((array.shape[1], NUMPY_ROWS), np.float32) for array in (x, y))
    fill = numpy_peer.planned(kernel.tape, list(columns), list(results))

    def run() -> None:
        for first in range(0, len(x), NUMPY_ROWS):
            columns[...] = x[first : first + NUMPY_ROWS].T
            fill()
            y[first : first + NUMPY_ROWS] = results.T

    return run


def _threaded(name: str, plan: Plan, kernel: Kernel, x: Floats, threads: int) -> Contestant:
    x, y = c.aligned(x, np.full((len(x), kernel.y.size), np.nan, np.float32))
    own, *others = map(partial(plan, kernel), np.split(x, threads), np.split(y, threads))

    def run() -> Floats:
        started = [_second_thread.submit(other) for other in others]
        own()
        for other in started:
            other.result()
        return y

    return from_python(name, run, len(x))


def _batch(threads: int, name: str) -> Row:
    kernel = server.kernel(name)
    tape, count = kernel.tape, 2 * NUMPY_ROWS * max(1, min(16, 4000 // kernel.tape.ops))
    x = np.random.default_rng(0).uniform(0.1, 1, (count, tape.inputs)).astype(np.float32)
    task = {"Batch": threads}
    field = [
        server.contestant("Roneo", kernel.subject, x, task, count),
        _threaded("Numba", _in_numba, kernel, x, threads),
        # Threads that wait for the interpreter's lock can be slower than one.
        *(_threaded("NumPy", _in_numpy, kernel, x, used) for used in {1, threads}),
        server.contestant("Roneo (f64)", {"Float64": kernel.subject}, x.astype(np.float64), task, count),
        *symjit.batches(tape, x, threads),
    ]
    return {"rows": count} | race(field, field[2].outputs())


def _table(threads: int, words: str, method: str) -> Table:
    ratio = speedup(
        "× best peer",
        f"Batches on {words}, against Numba, symjit and NumPy",
        ["Numba", "NumPy", symjit.NAME],
        2,
    )
    return Table(
        f"Batches on {words}", method, "ns", group("scalar"), partial(_batch, threads), [ratio], ["rows"]
    )


ONE_THREAD = _table(
    1,
    "one thread",
    """The time for each row, from a row-major array of inputs to one of outputs that already exists. Roneo's arrays are aligned
    and in huge pages, as Numba's and NumPy's are. Numba loops over the
    rows; its forms of the three largest kernels are loops too, in which it may fuse and reorder. NumPy takes 4,096 rows at a time, with one ufunc call an op and no allocation. symjit uses its widest SIMD and its best
    optimisation level, and is held against Roneo in `float64`.""",
)
TWO_THREADS = _table(
    2,
    "two threads",
    """The same. Numba releases the interpreter's lock, and each thread takes half of the rows. NumPy stands at the better of
    one thread and two. symjit uses its own threads, one a core.""",
)
