"""The programs whose code was read while the compiler was tuned."""

from typing import Any

import numpy as np
import roneo as ro

from .program import Array, Program, covariance, floats, noise, program

PROGRAMS: dict[str, Program] = {}
DT = 0.01


@program(
    PROGRAMS,
    inputs={"setpoint": floats(1), "measured": floats(0.7)},
    params={"kp": floats(2), "ki": floats(0.5), "kd": floats(0.01)},
    states={"integral": floats(0.1), "previous": floats(0.25), "slope": floats(0)},
)
def pid(v: Any) -> Array:
    error = v.setpoint - v.measured
    v.integral.next = integral = ro.clamp(v.integral + v.ki * error * DT, -1, 1)
    v.slope.next = slope = 0.9 * v.slope + 10 * (error - v.previous)
    v.previous.next = error
    return ro.clamp(v.kp * error + integral + v.kd * slope, -5, 5)


@program(
    PROGRAMS,
    inputs={"gyro": noise("gyro", 3), "accel": floats([0.5, -0.3, 9.7])},
    states={"q": floats([0.9, 0.1, -0.3, 0.3]), "bias": noise("bias", 3, scale=0.01)},
)
def attitude(v: Any) -> Array:
    """Mahony's filter."""
    w, x, y, z = v.q
    down = ro.array([2 * (x * z - w * y), 2 * (w * x + y * z), w * w - x * x - y * y + z * z])
    error = np.cross(v.accel / np.linalg.norm(v.accel), down)
    v.bias.next = bias = v.bias + 0.1 * DT * error
    p, r, s = v.gyro + 2 * error + bias
    omega = ro.array([[0, -p, -r, -s], [p, 0, s, -r], [r, -s, 0, p], [s, r, -p, 0]])
    q = v.q + 0.5 * DT * (omega @ v.q)
    v.q.next = q = q / np.linalg.norm(q)
    return q


@program(
    PROGRAMS,
    inputs={"ia": floats(1.2), "ib": floats(-0.4), "angle": floats(2.1), "torque": floats(1.5)},
    params={"kp": floats(0.3), "ki": floats(0.02)},
    states={"sum_d": floats(0.01), "sum_q": floats(0.1)},
)
def foc(v: Any) -> Array:
    """Field-oriented current control, with space-vector modulation."""
    beta, sin, cos = (v.ia + 2 * v.ib) * 0.57735027, np.sin(v.angle), np.cos(v.angle)
    error_d, error_q = -(v.ia * cos + beta * sin), v.torque - (beta * cos - v.ia * sin)
    v.sum_d.next = sum_d = ro.clamp(v.sum_d + v.ki * error_d, -1, 1)
    v.sum_q.next = sum_q = ro.clamp(v.sum_q + v.ki * error_q, -1, 1)
    vd, vq = ro.clamp(v.kp * error_d + sum_d, -1, 1), ro.clamp(v.kp * error_q + sum_q, -1, 1)
    va, vb = vd * cos - vq * sin, vd * sin + vq * cos
    phases = ro.array([va, -0.5 * va + 0.8660254 * vb, -0.5 * va - 0.8660254 * vb])
    return 0.5 + 0.5 * (phases - 0.5 * (phases.max() + phases.min()))


@program(
    PROGRAMS,
    inputs={name: np.int16(value) for name, value in [("ia", 9000), ("ib", -3000), ("angle", 21000), ("torque", 8000)]},
    constants={"sine": (32767 * np.sin(np.arange(256) * np.pi / 128)).astype(np.int16)},
    params={"kp": np.int16(9000), "ki": np.int16(700)},
    states={"sum_d": np.int16(100), "sum_q": np.int16(3000)},
)  # fmt: skip
def foc_q15(v: Any) -> Array:
    def narrow(x: Array) -> Array:
        return np.clip(x, -32768, 32767)

    ia, ib, angle, kp, ki = (x.astype(np.int32) for x in (v.ia, v.ib, v.angle, v.kp, v.ki))
    sin, cos = (ro.array(v.sine)[((angle >> 8) + turn) & 255].astype(np.int32) for turn in (0, 64))
    beta = narrow((ia + 2 * ib) * 18919 >> 15)

    def regulate(total: Array, error: Array) -> Array:
        wide = narrow(total + (ki * error >> 15))
        total.next = wide.astype(np.int16)
        return narrow(wide + (kp * error >> 15))

    vd = regulate(v.sum_d, narrow(-((ia * cos + beta * sin) >> 15)))
    vq = regulate(v.sum_q, narrow(v.torque - ((beta * cos - ia * sin) >> 15)))
    return narrow(ro.array([(vd * cos - vq * sin) >> 15, (vd * sin + vq * cos) >> 15])).astype(np.int16)


@program(
    PROGRAMS,
    inputs={"u": noise("u", 3), "z": floats([6, 7, 5])},
    constants={
        "beacons": floats([[5, 0, 2], [-3, 5, 1], [0, -4, 3]]),
        "Q": floats(0.01 * np.eye(9)),
        "R": floats(0.1 * np.eye(3)),
    },
    states={"x": noise("x", 9), "P": covariance("P", 9)},
)
def ekf(v: Any) -> Array:
    """Position, velocity, heading and two biases, from an inertial sensor and three ranges."""
    x = v.x
    sin, cos, forward = np.sin(x[6]), np.cos(x[6]), v.u[0] - x[8]
    accel = [cos * forward - sin * v.u[1], sin * forward + cos * v.u[1], -0.1 * x[5]]
    moved = x + DT * ro.array([x[3], x[4], x[5], *accel, v.u[2] - x[7], 0, 0])
    F = ro.jacobian(moved, x)
    P = F @ v.P @ F.T + v.Q
    ranges = np.linalg.norm(moved[:3] - v.beacons, axis=1)
    H = ro.jacobian(ranges, moved)
    PHt = P @ H.T
    K = PHt @ np.linalg.inv(H @ PHt + v.R)
    v.P.next = (ro.eye(9) - K @ H) @ P
    v.x.next = estimate = moved + K @ (v.z - ranges)
    return estimate


@program(
    PROGRAMS,
    inputs={"F": noise("F", 10, 10, scale=0.4)},
    params={"Q": covariance("Q", 10)},
    states={"P": covariance("P", 10)},
)
def dense_covariance(v: Any) -> Array:
    v.P.next = P = v.F @ v.P @ v.F.T + v.Q
    return np.diagonal(P)


@program(PROGRAMS, inputs={"A": covariance("A", 8), "b": noise("b", 8)})
def cholesky(v: Any) -> Array:
    return ro.linalg.cho_solve(np.linalg.cholesky(v.A), v.b)


@program(
    PROGRAMS,
    inputs={"x0": noise("x0", 12)},
    constants={
        "A": floats(np.eye(12) + noise("A", 12, 12, scale=0.05)),
        "B": noise("B", 12, 4, scale=0.1),
        "K": noise("K", 4, 12, scale=0.5),
        "Quu": noise("Quu", 4, 4, scale=0.3),
        "closed": floats(0.8 * np.eye(12) + noise("closed", 12, 12, scale=0.05)),
    },
    states={"slack": noise("slack", 10, 4, scale=0.1), "dual": noise("dual", 10, 4, scale=0.1)},
)
def admm(v: Any) -> Array:
    """Five iterations of predictive control with bounded inputs, by a cached Riccati recursion."""

    def backward(p: Array, r: Array) -> tuple[Array, Array]:
        return v.closed @ p - v.K.T @ r, v.Quu @ (v.B.T @ p + r)

    def forward(x: Array, d: Array) -> tuple[Array, Array]:
        u = -(v.K @ x) - d
        return v.A @ x + v.B @ u, u

    def iteration(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        slack, dual = carry
        d = ro.scan(backward, ro.zeros(12), (2 * (dual - slack))[::-1])[1][::-1]
        u = ro.scan(forward, v.x0, d)[1]
        slack = np.clip(u + dual, -0.5, 0.5)
        return slack, dual + u - slack

    slack, dual = ro.loop(5, iteration, (v.slack, v.dual))
    v.slack.next, v.dual.next = slack, dual
    return slack[0]


@program(
    PROGRAMS,
    inputs={"samples": noise("samples", 32)},
    constants={"sections": floats([0.2, 0.4, 0.2, 0.5, -0.3] + noise("sections", 4, 5, scale=0.05))},
    states={"delays": noise("delays", 4, 2, scale=0.1)},
)
def biquads(v: Any) -> Array:
    """Four sections in transposed direct form II."""

    def sample(delays: list[Array], x: Array) -> tuple[list[Array], Array]:
        after = []
        for (b0, b1, b2, a1, a2), (first, second) in zip(v.sections, delays, strict=True):
            y = b0 * x + first
            after.append(ro.array([b1 * x + a1 * y + second, b2 * x + a2 * y]))
            x = y
        return after, x

    delays, filtered = ro.scan(sample, list(v.delays), v.samples)
    v.delays.next = np.stack(delays)
    return filtered


@program(
    PROGRAMS,
    inputs={"samples": noise("samples", 32)},
    constants={"taps": noise("taps", 32, scale=0.1)},
    states={"history": noise("history", 31)},
)
def fir(v: Any) -> Array:
    line = np.concatenate([v.history, v.samples])
    v.history.next = line[-31:]
    return np.correlate(line, v.taps, "valid")


@program(
    PROGRAMS,
    inputs={"x": noise("x", 18)},
    constants={
        "W1": noise("W1", 48, 18, scale=0.3),
        "b1": noise("b1", 48),
        "W2": noise("W2", 32, 48, scale=0.2),
        "b2": noise("b2", 32),
        "W3": noise("W3", 4, 32, scale=0.2),
        "b3": noise("b3", 4),
    },
)
def network(v: Any) -> Array:
    hidden = np.maximum(v.W1 @ v.x + v.b1, 0)
    return v.W3 @ np.maximum(v.W2 @ hidden + v.b2, 0) + v.b3


@program(
    PROGRAMS,
    inputs={"x": noise("x", 16)},
    constants={
        "features": (8 + noise("features", 20, 31, scale=8)).astype(np.int32),
        "thresholds": noise("thresholds", 20, 31, scale=0.5),
        "leaves": noise("leaves", 20, 32),
    },
)
def trees(v: Any) -> Array:
    """Twenty full trees of depth five."""

    def walk(total: Array, tree: tuple[Array, Array, Array]) -> tuple[Array, None]:
        features, thresholds, leaves = tree
        node = 0
        for _ in range(5):
            node = 2 * node + 1 + (v.x[features[node]] > thresholds[node])
        return total + leaves[node - 31], None

    return ro.scan(walk, 0.0, (v.features, v.thresholds, v.leaves))[0]
