"""Decompositions and Fourier transforms."""

import ctypes
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.fft._pocketfft import pypocketfft
from scipy.linalg import cython_lapack

from .. import exported
from ..peers import c
from ..race import Contestant, Row, from_python, race
from ..table import Table, speedup
from .arrays import EIGEN
from .python import _roneo

SIDES = [3, 4, 6, 12, 20, 30]
FIXED_SIDES = 6
ROUTINES = {"qr": ["dgeqrf", "dorgqr"], "eigh": ["dsyevd"], "svd": ["dgesdd"], "eig": ["dgeev"]}
LENGTHS = [64, 256, 1024, 4096]
SIGNALS_AT_ONCE = 32
TOGETHER = f"pocketfft, {SIGNALS_AT_ONCE} at once"


def _address(routine: str) -> int:
    """That of a routine of the LAPACK that SciPy has."""
    capsule = ctypes.py_object(cython_lapack.__pyx_capi__[routine])
    name, pointer = ctypes.pythonapi.PyCapsule_GetName, ctypes.pythonapi.PyCapsule_GetPointer
    name.restype, pointer.restype = ctypes.c_char_p, ctypes.c_void_p
    return int(pointer(capsule, name(capsule)))


def _decomposition(row: str) -> Row:
    kind, n = row.split()[0], int(row.split()[1])
    a = np.random.default_rng(n).standard_normal((n, n))
    a = a + a.T if kind == "eigh" else a
    function = getattr(np.linalg, kind)

    def values(*results: Any) -> Any:
        return np.sort(np.diagonal(results[1]) if kind == "qr" else results[kind == "svd"].real)

    def peer(name: str, code: object, *routines: int) -> Any:
        columns, found = c.aligned(a.T, np.zeros(n))
        arguments = [n, columns.ctypes.data, found.ctypes.data, *routines]
        return c.native(name, code, arguments, lambda: np.sort((columns, found)[1]))

    side = f"-DSIDE={n if n <= FIXED_SIDES else 'Eigen::Dynamic'}"
    eigen = c.compile_object((*EIGEN[0], side, f"-DRUN_{kind}"), c.source("numerics/eigen.cpp"), ".cpp")
    lapack = c.compile_object((*c.GCC, "-O2", "-std=c11"), c.source("numerics/lapack.c"))
    field = [
        exported.contestant(_roneo().compile(function, a), [a], values),
        peer("Eigen", c.load(eigen).decompose),
        peer("LAPACK", c.load(lapack)[kind], *map(_address, ROUTINES[kind])),
    ]
    return race(field, values(*function(a)))


def _first_row(contestant: Contestant) -> Any:
    return np.asarray(contestant.outputs())[0]


def _transform(row: str) -> Row:
    kind, dtype, n = row.split()[0], row.split()[1], int(row.split()[2].replace(",", ""))
    real, imaginary = np.random.default_rng(n).standard_normal((2, n))
    x, function = (real if kind == "rfft" else real + 1j * imaginary).astype(dtype), getattr(np.fft, kind)
    expected, theirs = function(x), pypocketfft.r2c if kind == "rfft" else pypocketfft.c2c
    field = [exported.contestant(_roneo().compile(function, x), [x], lambda y: y)]
    for name, count in ("pocketfft", 1), (TOGETHER, SIGNALS_AT_ONCE):
        signals, out = (np.tile(part, (count, 1)) for part in (x, expected * 0))
        field.append(from_python(name, partial(theirs, signals, (1,), True, 0, out, 1), count))
        field[-1] = replace(field[-1], outputs=partial(_first_row, field[-1]))
    call = from_python("_call", partial(theirs, x[None, :1], (1,), True, 0, expected[None, :1].copy(), 1))
    times = race([*field, replace(call, outputs=lambda: expected)], expected)
    return times | {"pocketfft": times["pocketfft"] - times["_call"]}


DECOMPOSITIONS = Table(
    "Decompositions",
    """A square `float64` matrix of each side, with all factors and vectors. Eigen is compiled by clang with `-O3 -march=native`,
    at a fixed size up to 6; its SVD is `JacobiSVD`. LAPACK is the OpenBLAS that SciPy has, called from C with its
    workspace at hand: `geqrf` and `orgqr`, `syevd`, `gesdd` and `geev`.""",
    "ns",
    lambda: [f"{kind} {n}" for kind in ROUTINES for n in SIDES],
    _decomposition,
    [speedup("× best peer", "Decompositions, against Eigen and LAPACK", ["Eigen", "LAPACK"], 2)],
)

TRANSFORMS = Table(
    "Fourier transforms",
    f"""One transform, from and to NumPy's layout of complex numbers. pocketfft is SciPy's, with its plan cached, called
    from Python. The time of a call on one sample is taken off. With {SIGNALS_AT_ONCE} signals a call, it puts
    one in each lane of a vector; that time is for each signal.""",
    "ns",
    lambda: [
        f"{kind} {n:,}" for kind in ("fft complex64", "fft complex128", "rfft float32") for n in LENGTHS
    ],
    _transform,
    [
        speedup("× pocketfft", "Fourier transforms, against pocketfft", ["pocketfft"], 2),
        speedup("× at once", "Fourier transforms, against pocketfft on many signals", [TOGETHER]),
    ],
)
