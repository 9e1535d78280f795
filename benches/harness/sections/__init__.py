"""The page's sections, in order. Each can be run alone."""

from ..table import Table
from . import (
    arrays,
    batch,
    build,
    control,
    decompositions,
    firmware,
    functions,
    instructions,
    latency,
    optimisation,
    python,
    scalar,
    sizes,
)

SECTIONS: dict[str, list[Table]] = {
    "scalar": [scalar.SEVEN],
    "tuned": [scalar.TUNED],
    "held-out": [scalar.HELD_OUT],
    "arrays": [arrays.PROGRAMS],
    "chains": [arrays.CHAINS],
    "batch": [batch.ONE_THREAD, batch.TWO_THREADS],
    "gradients": [control.GRADIENTS],
    "controllers": [control.CONTROLLERS],
    "decompositions": [decompositions.DECOMPOSITIONS],
    "fft": [decompositions.TRANSFORMS, decompositions.TRANSFORMS_ON_M4],
    "sparse": [optimisation.DERIVATIVES],
    "mpc": [optimisation.MPC],
    "latency": [latency.KERNELS],
    "growth": [latency.GROWTH],
    "python": python.TABLES,
    "fast": [scalar.FAST],
    "export": [scalar.EXPORT],
    "sizes": sizes.TABLES,
    "instructions": instructions.TABLES,
    "firmware": firmware.TABLES,
    "functions": functions.TABLES,
    "build": [build.BUILD],
}
