"""Sparse derivatives of a shooting problem, and linear MPC, on the examples' quadrotor."""

import ctypes
import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import casadi
import numpy as np
import osqp
import scipy.sparse

from .. import exported
from ..peers import c, sources
from ..race import Contestant, Row, race
from ..system import ROOT, cached
from ..table import Table, speedup
from .python import _roneo

STAGES = 100
STEPS = 40
# How near to the exact thrusts the iterative solvers must come, as a share of the greatest.
ACCURACY = 1e-3
OPTIMISED = (*c.CLANG, *c.NATIVE)


@cache
def _example(name: str) -> Any:
    _roneo()
    sys.path.append(str(ROOT / "python" / "examples"))
    return importlib.import_module(name)


def _in_roneo(kind: str, z: Any, multipliers: Any) -> Any:
    ro, move = _roneo(), _example("quadrotor").move
    x, u = z[: 12 * STAGES + 12].reshape(-1, 12), z[12 * STAGES + 12 :].reshape(-1, 4)
    gaps = ro.vmap(move)(x[:-1], u) - x[1:]
    if kind == "Jacobian":
        return ro.jacobian(gaps, z, sparse=True)
    return ro.hessian(z @ z / 2 + multipliers @ gaps.ravel(), z, sparse=True)


def _lifted(function: Any) -> Any:
    return lambda *args: _Symbol(function(*(getattr(arg, "value", arg) for arg in args)))


class _Symbol:
    """One of CasADi's scalars, which NumPy takes as a plain object."""

    def __init__(self, value: Any) -> None:
        self.value = value

    sin, cos, __truediv__ = _lifted(casadi.sin), _lifted(casadi.cos), _lifted(casadi.rdivide)
    __add__ = __radd__ = _lifted(casadi.plus)
    __mul__ = __rmul__ = _lifted(casadi.times)
    __sub__ = _lifted(casadi.minus)


def _in_casadi(kind: str) -> Any:
    """Its usual form: a scalar function for a stage, mapped over all."""
    x, u, z = casadi.SX.sym("x", 12), casadi.SX.sym("u", 4), casadi.MX.sym("z", 16 * STAGES + 12)
    scalars = [np.fromiter(map(_Symbol, casadi.vertsplit(part)), object) for part in (x, u)]
    after = [scalar.value for scalar in _example("quadrotor").move(*scalars)]
    move, multipliers = (
        casadi.Function("move", [x, u], [casadi.vertcat(*after)]),
        casadi.MX.sym("m", 12 * STAGES),
    )
    states, inputs = z[: 12 * STAGES + 12].reshape((12, -1)), z[12 * STAGES + 12 :].reshape((4, -1))
    gaps = casadi.vec(move.map(STAGES)(states[:, :-1], inputs) - states[:, 1:])
    lagrangian = casadi.dot(z, z) / 2 + casadi.dot(multipliers, gaps)
    matrix = casadi.jacobian(gaps, z) if kind == "Jacobian" else casadi.hessian(lagrangian, z)[0]
    return casadi.Function("derivative", [z, multipliers], [matrix])


def _derivative(kind: str) -> Row:
    rng, function = np.random.default_rng(0), _in_casadi(kind)
    inputs = c.aligned(rng.normal(0, 0.2, 16 * STAGES + 12), rng.normal(0, 1, 12 * STAGES))
    program = _roneo().compile(lambda z, multipliers: _in_roneo(kind, z, multipliers), *inputs)
    generator = casadi.CodeGenerator("derivative.c")
    generator.add(function)
    expected, ours = function(*inputs).sparse(), program(*inputs)
    found, reals, integers = (
        np.zeros(expected.nnz),
        np.zeros(function.sz_w()),
        np.zeros(function.sz_iw() + 1, np.int64),
    )
    arguments, results = np.zeros(function.sz_arg(), np.uintp), np.zeros(function.sz_res(), np.uintp)
    arguments[:2], results[0] = [x.ctypes.data for x in inputs], found.ctypes.data
    memory = arguments, results, integers, reals

    def dense(values: Any, like: Any) -> Any:
        return scipy.sparse.csc_array((values, like.indices, like.indptr), like.shape).toarray()

    theirs = c.load(c.compile_object(OPTIMISED, generator.dump())).derivative
    field = [
        exported.contestant(program, inputs, lambda values: dense(values, ours)),
        c.native("CasADi", theirs, [part.ctypes.data for part in memory], lambda: dense(found, expected)),
    ]
    return race(field, expected.toarray()) | {"entries": int(ours.nnz)}


def _constants(**values: Any) -> str:
    """Numbers as macros, and arrays as flat constants."""
    lines = [
        f"static const double {name}[] = {{{', '.join(map(repr, np.ravel(value).tolist()))}}};"
        if np.ndim(value)
        else f"#define {name} {value!r}"
        for name, value in values.items()
    ]
    return "\n".join(lines) + "\n"


def _flying(name: str, objects: Sequence[Path], states: Any) -> Contestant:
    """A controller, whose C has `start` and `control`, on a flight that it has flown before."""
    library = c.load(*objects, c.compile_object((*c.GCC, "-O2"), c.source("numerics/flight.c")))
    library.start()
    thrusts, control = np.zeros((len(states), 4)), ctypes.cast(library.control, ctypes.c_void_p).value or 0
    arguments = [control, len(states), states.ctypes.data, thrusts.ctypes.data]
    contestant = c.native(name, library.flight, arguments, thrusts.copy, len(states))
    contestant.outputs()
    return contestant


def _compiled(compiler: c.Compiler, files: Sequence[Path], text: str, suffix: str = ".c") -> list[Path]:
    texts = [f'#include "{file}"\n' for file in sorted(files)]
    return [c.compile_object(compiler, each, suffix) for each in (*texts, text)]


def _condensed_text() -> str:
    mpc = _example("linear_mpc")
    p, gradient, tilts, drift = mpc.condensed()
    sizes = {
        "UNKNOWNS": len(p),
        "TILTS": len(tilts),
        "TILT": mpc.TILT,
        "THRUST": _example("quadrotor").THRUST,
    }
    text = _constants(**sizes, hessian=p, gradient=gradient.T, tilts=tilts, drift=drift.T)
    return text + c.source("numerics/mpc_vectors.h")


def _daqp(states: Any) -> Contestant:
    root = sources.folder("daqp") / "csrc"
    compiler = (
        *OPTIMISED,
        "-fassociative-math",
        "-fno-signed-zeros",
        "-fno-trapping-math",
        f"-I{root}/include",
    )
    text = _condensed_text() + c.source("numerics/mpc_daqp.c")
    return _flying("DAQP", _compiled(compiler, list(root.glob("src/*.c")), text), states)


def _settings(tolerance: float, rho: float) -> Path:
    return c.compile_object(c.GCC, f"const double tolerance = {tolerance!r}, rho = {rho!r};")


def _generated(rho: float) -> Path:
    """The folder of OSQP's code."""
    p, _, tilts, _ = _example("linear_mpc").condensed()
    rows = scipy.sparse.csc_matrix(np.r_[np.eye(len(p)), tilts])

    def generate(path: Path) -> None:
        solver, ones, upper = osqp.OSQP(), np.ones(rows.shape[0]), scipy.sparse.csc_matrix(np.triu(p))
        solver.setup(upper, np.ones(len(p)), rows, -ones, ones, rho=rho, check_termination=5, verbose=False)
        solver.codegen(str(path), extension_name=None)

    return cached((osqp.__version__, p.tobytes(), tilts.tobytes(), rho), "", generate)


def _osqp(states: Any, tolerance: float, rho: float) -> Contestant:
    root = _generated(1.0)
    compiler = (*OPTIMISED, *(f"-I{folder}" for folder in (root, root / "inc/public", root / "inc/private")))
    files = [*root.glob("src/*.c"), _generated(rho) / "workspace.c"]
    objects = _compiled(compiler, files, _condensed_text() + c.source("numerics/mpc_osqp.c"))
    return _flying("OSQP", [*objects, _settings(tolerance, rho)], states)


def _tinympc(states: Any, tolerance: float, rho: float) -> Contestant:
    mpc, plant, root = (
        _example("linear_mpc"),
        _example("quadrotor"),
        sources.folder("tinympc") / "tinympc/TinyMPC",
    )
    compiler = (*OPTIMISED, "-DNDEBUG", f"-I{root}/src", f"-I{root}/include/Eigen")
    limits = {
        "HORIZON": mpc.HORIZON,
        "FIRST_LIMITED": mpc.FIRST_LIMITED,
        "TILT": mpc.TILT,
        "THRUST": plant.THRUST,
    }
    a, b, _ = mpc.design()
    text = _constants(
        **limits, dynamics=a.T, inputs=b.T, state_costs=plant.STATE_COSTS, INPUT_COST=plant.INPUT_COST
    )
    files = [root / f"src/tinympc/{name}.cpp" for name in ("admm", "tiny_api", "rho_benchmark")]
    objects = _compiled(compiler, files, text + c.source("numerics/mpc_tinympc.cpp"), ".cpp")
    return _flying("TinyMPC", [*objects, _settings(tolerance, rho)], states)


def _loosest(
    make: Callable[..., Contestant], states: Any, rho: float, goal: Any, expected: Any
) -> list[Contestant]:
    """The solver at the loosest tolerance, if any, that brings it near to its goal. That stands for what is expected."""
    for power in range(1, 8):
        contestant = make(states, 10.0**-power, rho)
        if np.abs(contestant.outputs() - goal).max() <= ACCURACY * np.abs(goal).max():
            break
    else:
        return []
    return [
        replace(contestant, outputs=lambda: contestant.outputs() - goal + expected, tolerance=20 * ACCURACY)
    ]


def _mpc(row: str) -> Row:
    program, x = _example("linear_mpc").program(dtype="float64"), np.zeros(12)
    x[:3] = np.array([2, -1, 1.5]) * (1 if row == "far from home" else 0.1)
    (a, b, _), controller, flown = _example("linear_mpc").design(), program.instance(), []
    for _ in range(STEPS):
        flown.append((x, controller.step(x)["thrusts"]))
        x = a @ x + b @ flown[-1][1]
    states, expected = map(np.array, zip(*flown, strict=True))
    code, header, _ = exported.files(program)
    ours = _flying(
        "Roneo", [code, c.compile_object(OPTIMISED, header + c.source("numerics/mpc_roneo.c"))], states
    )
    field = [ours, _daqp(states)]
    for rho in 0.001, 0.01, 0.1, 1.0, 10.0:
        field += _loosest(_osqp, states, rho, expected, expected)
    for rho in 5.0, 20.0, 100.0, 500.0:
        # TinyMPC adds its penalty to the costs, so it is held against its own limit.
        field += _loosest(_tinympc, states, rho, _tinympc(states, 1e-8, rho).outputs(), expected)
    return race(field, expected)


DERIVATIVES = Table(
    "Sparse derivatives",
    f"""Multiple shooting of the examples' quadrotor over {STAGES} stages of the classical Runge-Kutta method, in `float64`: the
    Jacobian of the 1,200 gaps by the 1,612 unknowns, and the Hessian of the Lagrangian. CasADi maps an `SX` function
    over the stages, and clang compiles its C with `-O3 -march=native`.""",
    "µs",
    lambda: ["Jacobian", "Hessian"],
    _derivative,
    [speedup("× CasADi", "Sparse derivatives, against CasADi's C", ["CasADi"], 2)],
    ["entries"],
)

MPC = Table(
    "Linear MPC",
    f"""A step of `python/examples/linear_mpc.py`, in `float64`, as the mean over a flight of {STEPS}: 12 states, 4 inputs, a
    horizon of 10, and limits on thrust and tilt. Every solver is compiled by clang with `-O3 -march=native`, and is
    warm-started. Roneo and DAQP are exact. OSQP's generated code solves the same condensed problem, and TinyMPC the one by
    stages, each at the best of several penalties, and at the loosest tolerance that brings its thrusts within {ACCURACY:g} of the greatest. TinyMPC changes the
    costs, so it is held against its own limit.""",
    "µs",
    lambda: ["far from home", "near home"],
    _mpc,
    [
        speedup(
            "× OSQP or TinyMPC",
            "Linear MPC, against OSQP's generated code and TinyMPC",
            ["OSQP", "TinyMPC"],
            2,
        ),
        speedup("× DAQP", "Linear MPC, against DAQP", ["DAQP"], 1),
    ],
)
