"""Programs in CasADi's scalar expressions, as its generated C."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import casadi as ca
import numpy as np

from ..peers import c
from ..peers.casadi import generate
from .program import Program

NAME = "CasADi"
Symbol = Any


def _ekf(v: Any) -> tuple[Symbol, dict[str, Symbol]]:
    def move(x: Symbol) -> Symbol:
        sin, cos, forward = ca.sin(x[6]), ca.cos(x[6]), v.u[0] - x[8]
        accel = [cos * forward - sin * v.u[1], sin * forward + cos * v.u[1], -0.1 * x[5]]
        return x + 0.01 * ca.vertcat(x[3:6], *accel, v.u[2] - x[7], 0, 0)

    moved, point = move(v.x), ca.SX.sym("point", 9)
    ranges = ca.vertcat(*(ca.norm_2(point[:3] - v.beacons[row, :].T) for row in range(3)))
    ranges, H = ca.substitute([ranges, ca.jacobian(ranges, point)], [point], [moved])
    F = ca.jacobian(moved, v.x)
    P = F @ v.P @ F.T + v.Q
    K = P @ H.T @ ca.inv(H @ (P @ H.T) + v.R)
    estimate = moved + K @ (v.z - ranges)
    return estimate, {"x": estimate, "P": (ca.SX.eye(9) - K @ H) @ P}


def _dense_covariance(v: Any) -> tuple[Symbol, dict[str, Symbol]]:
    P = v.F @ v.P @ v.F.T + v.Q
    return ca.diag(P), {"P": P}


def _cholesky(v: Any) -> tuple[Symbol, dict[str, Symbol]]:
    diagonal, upper, order = ca.ldl(ca.tril2symm(ca.tril(v.A)), False)
    return ca.ldl_solve(v.b, diagonal, upper, order), {}


def _ilqr(v: Any) -> tuple[Symbol, dict[str, Symbol]]:
    x, u = ca.SX.sym("x", 5), ca.SX.sym("u", 2)
    moved = x + 0.1 * ca.vertcat(x[3] * ca.cos(x[2]), x[3] * ca.sin(x[2]), x[3] * x[4], u)
    move = ca.Function("move", [x, u], [moved])
    slopes = ca.Function("slopes", [x, u], [ca.jacobian(moved, x), ca.jacobian(moved, u)])
    plan, path, gains = [v.plan[t, :].T for t in range(12)], [v.start], []
    for u in plan:
        path.append(move(path[-1], u))
    p, P = v.Q @ path.pop(), v.Q
    for x, u in zip(path[::-1], plan[::-1], strict=True):
        A, B = slopes(x, u)
        PA = P @ A
        Qu, Qux, inverse = v.R @ u + B.T @ p, B.T @ PA, ca.inv(v.R + B.T @ (P @ B))
        k, K = -inverse @ Qu, -inverse @ Qux
        p, P = v.Q @ x + A.T @ p + Qux.T @ k, v.Q + A.T @ PA + Qux.T @ K
        gains.append((k, K))
    x, better = v.start, []
    for old_x, old_u, (k, K) in zip(path, plan, gains[::-1], strict=True):
        better.append(old_u + k + K @ (x - old_x))
        x = move(x, better[-1])
    return better[0], {"plan": ca.horzcat(*better).T}


PROGRAMS: dict[str, Callable[[Any], tuple[Symbol, dict[str, Symbol]]]] = {
    "ekf": _ekf,
    "dense_covariance": _dense_covariance,
    "cholesky": _cholesky,
    "ilqr": _ilqr,
}


def sources(program: Program) -> tuple[list[str], list[str]]:
    """The texts to link, and more flags for them. CasADi's matrices are column-major, so it is given transposes."""
    changing = {**program.inputs, **program.params, **program.states}
    symbols = {name: ca.SX.sym(name, *value.shape[::-1]) for name, value in changing.items()}
    values = {name: symbol.T if changing[name].ndim == 2 else symbol for name, symbol in symbols.items()}
    constants = {name: ca.sparsify(ca.DM(np.float64(value))) for name, value in program.constants.items()}
    out, nexts = PROGRAMS[program.name](SimpleNamespace(**values, **constants))
    results = [ca.densify(result.T) for result in (out, *nexts.values())]
    function = ca.Function("control", list(symbols.values()), results, {"cse": True})
    macros = {
        "ARGUMENTS": ", ".join(f"(const float *)&{name}" for name in changing),
        "STATES(each)": " ".join(f"each({name})" for name in nexts),
        "OUTPUTS": out.numel(),
    }
    step = "".join(f"#define {name} {value}\n" for name, value in macros.items()) + c.source(
        "firmware/casadi.c"
    )
    return [generate(function), program.c(step)], ["-fsingle-precision-constant"]
