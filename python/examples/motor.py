"""Field-oriented control of a permanent-magnet motor, with its current references from a table."""

import numpy as np
import roneo as ro
from roneo import Array

# Torques in newton metres, and the direct and quadrature currents that give each with the least loss.
TORQUE = [0.0, 0.5, 1.0, 1.5, 2.0]
DIRECT = [0.0, -0.3, -1.1, -2.2, -3.5]
QUADRATURE = [0.0, 2.7, 5.2, 7.4, 9.4]

ROOT_3 = 3**0.5


def current_loop(name: str, error: Array, limit: Array) -> Array:
    """A PI loop from a current's error to a voltage within `limit`."""
    with ro.scope(name):
        kp, ki, total = ro.param("kp", 1.7), ro.param("ki", 0.02), ro.state("sum", 0.0)
    total.next = updated = np.clip(total + ki * error, -limit, limit)
    return np.clip(kp * error + updated, -limit, limit)


def control(ia: Array, ib: Array, angle: Array, torque: Array, bus: Array) -> dict[str, Array]:
    want_d = np.interp(abs(torque), TORQUE, DIRECT)
    want_q = np.copysign(np.interp(abs(torque), TORQUE, QUADRATURE), torque)

    # Clarke's transform, then Park's into the rotor's frame.
    cos, sin = np.cos(angle), np.sin(angle)
    beta = (ia + 2 * ib) * (1 / ROOT_3)
    d, q = ia * cos + beta * sin, beta * cos - ia * sin

    vd = current_loop("d", want_d - d, bus * 0.4)
    vq = current_loop("q", want_q - q, bus * 0.4)

    # Back to three phases, centred between the rails: space-vector modulation.
    alpha, beta = vd * cos - vq * sin, vd * sin + vq * cos
    phases = ro.array([alpha, beta * (ROOT_3 / 2) - alpha / 2, beta * (-ROOT_3 / 2) - alpha / 2])
    return {"duty": (phases - (phases.max() + phases.min()) / 2) / bus + 0.5}


def program(target: str = "native") -> ro.Program:
    return ro.compile(control, 0.0, 0.0, 0.0, 0.0, 24.0, target=target)
