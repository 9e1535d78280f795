"""The five controllers in CasADi, and its generated C in float32.

Each has forms of two kinds: expanded to scalars, which is fast, and with loops or matrix calls, which is small.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import casadi as ca
import numpy as np

from ..race import Floats
from ..tape import Tape
from . import c

Symbol = Any


@dataclass(frozen=True)
class Controller:
    x: list[float]
    """Sample inputs, in the order of Roneo's."""
    params: list[float]
    state: list[float]
    forms: list[Callable[[Symbol, Symbol, Symbol], tuple[Symbol, Symbol]]]
    """From inputs, parameters and state to outputs and the next state."""

    def functions(self) -> list[Any]:
        symbols = [ca.MX.sym("v", len(values)) for values in (self.x, self.params, self.state)]
        return [ca.Function("control", symbols, [*map(ca.densify, form(*symbols))]) for form in self.forms]

    def simulate(self, steps: int) -> Floats:
        """The last step's outputs, from CasADi's own float64 interpreter."""
        function, state = self.functions()[0], self.state
        for _ in range(steps):
            y, state = function(self.x, self.params, state)
        return np.array(y.full())


def _function(body: Callable[..., Any], *arguments: Symbol) -> Any:
    """`body` as a function on scalars, for arguments of these shapes."""
    symbols = [ca.SX.sym("v", *argument.shape) for argument in arguments]
    results = body(*symbols)
    return ca.Function(
        "part", symbols, list(results) if isinstance(results, tuple) else [results], {"cse": True}
    )


def _expanded(body: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: _function(body, *arguments)(*arguments)


def _fold(count: int, body: Callable[..., Symbol], carry: Symbol, shared: Symbol) -> Symbol:
    """`count` calls of one function."""
    symbols = [ca.MX.sym("v", *value.shape) for value in (carry, shared)]
    return ca.Function("body", symbols, [body(*symbols)]).fold(count)(carry, shared)


def _clip(value: Symbol, limit: Symbol) -> Symbol:
    return ca.fmin(ca.fmax(value, -limit), limit)


def _pid(x: Symbol, gains: Symbol, state: Symbol) -> tuple[Symbol, Symbol]:
    sections = [
        (0.004824343, 0.009648687, 0.004824343, -1.0485996, 0.29614036),
        (1, 2, 1, -1.3209134, 0.6327388),
    ]
    measured, memory = x[1], []
    for number, (b0, b1, b2, a1, a2) in enumerate(sections):
        y = b0 * measured + state[2 + 2 * number]
        memory += [b1 * measured - a1 * y + state[3 + 2 * number], b2 * measured - a2 * y]
        measured = y
    error = x[0] - measured
    wanted = gains[0] * error + state[0] - gains[2] * (measured - state[1]) * 1000
    drive = _clip(wanted, 1)
    return drive, ca.vertcat(state[0] + (gains[1] * error + 50 * (drive - wanted)) * 0.001, measured, *memory)


def _motor(x: Symbol, gains: Symbol, sums: Symbol) -> tuple[Symbol, Symbol]:
    ia, ib, angle, torque, bus = ca.vertsplit(x)
    tables = ([0, -0.3, -1.1, -2.2, -3.5], [0, 2.7, 5.2, 7.4, 9.4])
    d, q = (
        ca.pw_lin(ca.fmin(ca.fabs(torque), 2), ca.DM([0, 0.5, 1, 1.5, 2]), ca.DM(table)) for table in tables
    )
    turn = ca.blockcat([[ca.cos(angle), -ca.sin(angle)], [ca.sin(angle), ca.cos(angle)]])
    error = ca.vertcat(d, ca.copysign(q, torque)) - turn.T @ ca.vertcat(ia, (ia + 2 * ib) * 3**-0.5)
    sums = _clip(sums + gains[1::2] * error, bus * 0.4)
    voltage = turn @ _clip(gains[::2] * error + sums, bus * 0.4)
    phases = ca.DM([[1, 0], [-0.5, 0.75**0.5], [-0.5, -(0.75**0.5)]]) @ voltage
    return (phases - (ca.mmax(phases) + ca.mmin(phases)) / 2) / bus + 0.5, sums


def _product(a: Symbol, b: Symbol) -> Symbol:
    """Of two quaternions."""
    return ca.vertcat(
        a[0] * b[0] - ca.dot(a[1:], b[1:]), a[0] * b[1:] + b[0] * a[1:] + ca.cross(a[1:], b[1:])
    )


def _plus(estimate: Symbol, error: Symbol) -> Symbol:
    """An estimate is a position, a velocity, an attitude and two biases."""
    attitude = _product(estimate[6:10], ca.vertcat(1, error[6:9] / 2))
    return ca.vertcat(estimate[:6] + error[:6], attitude, estimate[10:] + error[9:])


def _predict(old: Symbol, sensors: Symbol) -> tuple[Symbol, Symbol]:
    """The next estimate, and the Jacobian of its error."""

    def advance(now: Symbol) -> Symbol:
        attitude, accel, gyro = now[6:10], sensors[:3] - now[10:13], sensors[3:6] - now[13:]
        rotated = accel + 2 * ca.cross(attitude[1:], ca.cross(attitude[1:], accel) + attitude[0] * accel)
        rates = ca.vertcat(now[3:6], rotated - ca.DM([0, 0, 9.81]), gyro, ca.DM.zeros(6))
        return _plus(now, rates * 0.01)

    error = ca.SX.sym("error", 15)
    predicted, moved = advance(old), advance(_plus(old, error))
    turned = _product(ca.vertcat(predicted[6], -predicted[7:10]), moved[6:10])
    after = ca.vertcat(moved[:6] - predicted[:6], 2 * turned[1:], moved[10:] - predicted[10:])
    return predicted, ca.substitute(ca.jacobian(after, error), error, ca.SX.zeros(15))


def _correct(predicted: Symbol, error: Symbol) -> Symbol:
    new = _plus(predicted, error)
    return ca.vertcat(new[:6], new[6:10] / ca.norm_2(new[6:10]), new[10:])


def _kalman(x: Symbol, _: Symbol, state: Symbol) -> tuple[Symbol, Symbol]:
    predicted, f = _expanded(_predict)(state[:16], x)
    p = f @ ca.reshape(state[16:], 15, 15) @ f.T + ca.diag(np.repeat([1e-6, 1e-4, 1e-5, 1e-8, 1e-9], 3))
    spread = p[:6, :6] + ca.diag(np.repeat([0.25, 0.01], 3))
    if isinstance(x, ca.SX):
        gain = ca.ldl_solve(p[:6, :], *ca.ldl(spread, False)).T
    else:
        gain = ca.solve(spread, p[:6, :], "ldl").T
    new = _expanded(_correct)(predicted, gain @ (x[6:] - predicted[:6]))
    p -= gain @ p[:6, :]
    return ca.vertcat(new[:3], new[6:10]), ca.vertcat(new, ca.vec(p + p.T) / 2)


def _arm(goal: Symbol, rate: Symbol, pose: Symbol) -> tuple[Symbol, Symbol]:
    def cost(angles: Symbol, goal: Symbol) -> Symbol:
        slopes = ca.cumsum(angles[1:4])
        reach, height = (ca.dot(side(slopes), ca.DM([0.4, 0.3, 0.2])) for side in (ca.cos, ca.sin))
        return ca.sumsqr(ca.vertcat(reach * ca.cos(angles[0]), reach * ca.sin(angles[0]), height) - goal)

    def descend(carry: Symbol, shared: Symbol) -> Symbol:
        """CasADi's loops have no early exit, so a flag holds the angles still."""
        miss, going = cost(carry, shared[:3]), carry[4]
        angles = carry[:4] - going * shared[3] * ca.gradient(miss, carry)[:4]
        return ca.vertcat(angles, going * (miss >= 1e-8))

    angles = _fold(100, _expanded(descend), ca.vertcat(pose, 1), ca.vertcat(goal, rate))[:4]
    return ca.vertcat(angles, ca.sqrt(_expanded(cost)(angles, goal))), angles


def _move(carry: Symbol, controls: Symbol) -> Symbol:
    x, y, heading, speed, total, goal_x, goal_y = ca.vertsplit(carry)
    travel = speed * 0.1
    x, y = x + travel * ca.cos(heading), y + travel * ca.sin(heading)
    heading, speed = heading + travel * controls[1], speed + controls[0] * 0.1
    total += (x - goal_x) ** 2 + (y - goal_y) ** 2 + 0.1 * (speed**2 + ca.sumsqr(controls))
    return ca.vertcat(x, y, heading, speed, total, goal_x, goal_y)


def _improve(plan: Symbol, shared: Symbol) -> Symbol:
    start, moves = ca.vertcat(shared[:4], 0, shared[4:6]), ca.reshape(plan, 2, 20)
    cost = _function(_move, start, moves[:, 0]).fold(20)(start, moves)[4]
    return _clip(plan - shared[6] * ca.gradient(cost, plan), 1)


def _mpc(improve: Callable[..., Symbol]) -> Callable[..., tuple[Symbol, Symbol]]:
    def form(x: Symbol, rate: Symbol, guess: Symbol) -> tuple[Symbol, Symbol]:
        plan = _fold(10, improve, guess, ca.vertcat(x, rate))
        return plan[:2], ca.vertcat(plan[2:], plan[-2:])

    return form


CONTROLLERS = {
    "pid": Controller([0.3, 0.1], [2, 20, 0.01], [0] * 6, [_expanded(_pid)]),
    "motor": Controller([1, -0.4, 0.7, -1.2, 24], [1.7, 0.02] * 2, [0, 0], [_expanded(_motor)]),
    "kalman": Controller(
        [0.3, -0.2, 9.9, 0.1, 0.2, -0.1, 1, 2, 3, 0.1, -0.1, 0.2],
        [],
        [*np.eye(16)[6], *np.eye(15).ravel() * 0.01],
        [_expanded(_kalman), _kalman],
    ),
    "arm": Controller([0.5, 0.2, 0.3], [0.7], [0, 0.8, -0.8, -0.5], [_arm]),
    "mpc": Controller([0, 0, 0, 0.5, 2, 1], [0.05], [0] * 40, [_mpc(_expanded(_improve)), _mpc(_improve)]),
}


def generate(function: Any) -> str:
    """C that defines `control`, and holds no double if constants are taken as floats."""
    generator = ca.CodeGenerator("control", {"casadi_real": "float", "casadi_int": "int"})
    generator.add(function)
    return c.source("casadi_float.h") + str(generator.dump())


def stepper(controller: Controller, function: Any) -> str:
    """That C, and `step(x, y)`, which keeps the state."""
    macros = {
        "PARAMS": ", ".join(map(str, [*controller.params, 0])),
        "STATE": ", ".join(map(str, controller.state)),
        "STATES": len(controller.state),
        "ARGUMENTS": function.sz_arg(),
        "RESULTS": function.sz_res(),
        "INTEGERS": function.sz_iw() + 1,
        "FLOATS": function.sz_w() + 1,
    }
    defined = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    return generate(function) + defined + c.source("casadi_step.c")


def loss_and_gradient(tape: Tape, x: Floats) -> Floats:
    """The sum of the squares of a kernel's outputs, then its gradient, in float64."""
    functions = SimpleNamespace(sin=ca.sin, cos=ca.cos, sqrt=ca.sqrt, minimum=ca.fmin, maximum=ca.fmax)
    symbols = ca.SX.sym("x", len(x))
    loss = ca.sumsqr(ca.vertcat(*tape.function()(functions, ca.vertsplit(symbols))))
    return np.ravel(
        ca.Function("f", [symbols], [ca.vertcat(loss, ca.gradient(loss, symbols))])(x.tolist()).full()
    )
