"""Programs that had no part in tuning the compiler."""

from typing import Any

import numpy as np
import roneo as ro

from .program import Array, Program, covariance, floats, noise, program

PROGRAMS: dict[str, Program] = {}


@program(
    PROGRAMS,
    inputs={"dt": floats(0.1), "z": noise("z", 3)},
    constants={"H": floats(np.eye(3, 6)), "Q": floats(0.01 * np.eye(6)), "R": floats(0.2 * np.eye(3))},
    states={"x": noise("x", 6), "P": covariance("P", 6)},
)
def tracker(v: Any) -> Array:
    """A Kalman filter of constant velocity, with Joseph's update."""
    F = ro.eye(6)
    for axis in range(3):
        F = F.at[axis, axis + 3].set(v.dt)
    x, P = F @ v.x, F @ v.P @ F.T + v.Q
    K = P @ v.H.T @ np.linalg.inv(v.H @ P @ v.H.T + v.R)
    rest = ro.eye(6) - K @ v.H
    v.P.next = rest @ P @ rest.T + K @ v.R @ K.T
    v.x.next = x = x + K @ (v.z - v.H @ x)
    return x


@program(
    PROGRAMS,
    inputs={"start": floats([1, -1, 0.3, 0.5, 0.1])},
    constants={"Q": floats(np.diag([1, 1, 0.5, 0.1, 0.1])), "R": floats(np.diag([0.5, 0.3]))},
    states={"plan": noise("plan", 12, 2, scale=0.3)},
)
def ilqr(v: Any) -> Array:
    """One iteration for a car: a rollout, the backward pass, and a rollout with the gains."""

    def move(x: Array, u: Array) -> Array:
        return x + 0.1 * ro.array([x[3] * np.cos(x[2]), x[3] * np.sin(x[2]), x[3] * x[4], u[0], u[1]])

    def backward(value: tuple[Array, Array], point: tuple[Array, Array]) -> tuple[Array, Array]:
        # Or else the derivative by a row of the plan would follow it through the whole rollout.
        (p, P), (x, u) = value, map(ro.variable, point)
        A, B = ro.jacobian(move(x, u), [x, u])
        PA = P @ A
        Qu, Qux, inverse = v.R @ u + B.T @ p, B.T @ PA, np.linalg.inv(v.R + B.T @ (P @ B))
        k, K = -inverse @ Qu, -inverse @ Qux
        return (v.Q @ x + A.T @ p + Qux.T @ k, v.Q + A.T @ PA + Qux.T @ K), (k, K)

    def forward(x: Array, point: tuple[Array, Array, Array, Array]) -> tuple[Array, Array]:
        old_x, old_u, k, K = point
        u = old_u + k + K @ (x - old_x)
        return move(x, u), u

    end, path = ro.scan(lambda x, u: (move(x, u), x), v.start, v.plan)
    k, K = ro.scan(backward, (v.Q @ end, ro.array(v.Q)), (path[::-1], v.plan[::-1]))[1]
    v.plan.next = plan = ro.scan(forward, v.start, (path, v.plan, k[::-1], K[::-1]))[1]
    return plan[0]


@program(
    PROGRAMS,
    inputs={"phi": noise("phi", 8), "target": floats(0.4)},
    states={"theta": noise("theta", 8), "P": covariance("P", 8)},
)
def least_squares(v: Any) -> Array:
    """Recursive, with forgetting."""
    spread = v.P @ v.phi
    gain = spread * (1 / (0.99 + v.phi @ spread))
    v.P.next = (v.P - np.outer(gain, spread)) * 1.0101
    v.theta.next = theta = v.theta + gain * (v.target - v.phi @ v.theta)
    return theta


@program(
    PROGRAMS,
    inputs={"x": noise("x", 10)},
    constants={"W": noise("W", 72, 10, scale=0.3), "U": noise("U", 72, 24, scale=0.2), "b": noise("b", 72)},
    states={"h": noise("h", 24)},
)
def gru(v: Any) -> Array:
    given, recalled = v.W @ v.x + v.b, v.U @ v.h
    gates = 1 / (1 + np.exp(-(given[:48] + recalled[:48])))
    candidate = np.tanh(given[48:] + gates[:24] * recalled[48:])
    v.h.next = h = candidate + gates[24:] * (v.h - candidate)
    return h


@program(
    PROGRAMS,
    inputs={"J": noise("J", 6, 7), "twist": noise("twist", 6)},
    params={"damping": floats(0.1)},
)
def inverse_kinematics(v: Any) -> Array:
    """Damped least squares for an arm of seven joints."""
    return np.clip(v.J.T @ np.linalg.solve(v.J @ v.J.T + v.damping * ro.eye(6), v.twist), -2, 2)


@program(
    PROGRAMS,
    inputs={"samples": noise("samples", 64, scale=20000).astype(np.int16)},
    constants={"taps": noise("taps", 24, scale=3000).astype(np.int16)},
    states={"history": noise("history", 20, scale=20000).astype(np.int16)},
)
def decimator_q15(v: Any) -> Array:
    line = np.concatenate([v.history, v.samples])
    v.history.next = line[-20:]
    windows = np.lib.stride_tricks.sliding_window_view(line.astype(np.int32), 24)[::4]
    return np.clip(windows @ v.taps.astype(np.int32) >> 15, -32768, 32767).astype(np.int16)
