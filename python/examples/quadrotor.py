"""A quadrotor with 12 states: position, velocity, roll, pitch and yaw, and the body's rates.

Its four inputs are each rotor's thrust, less that of hovering, as a share of the weight.
"""

import numpy as np
from roneo import Array

PERIOD = 0.05
GRAVITY = 9.81
# How far a rotor's thrust may move.
THRUST = 0.12
# The angular accelerations that a rotor's input gives about x and y, and about z; and the inertia about z over that about x.
ARM, DRAG, INERTIA = 60.0, 8.0, 1.8
STATE_COSTS = np.repeat([10.0, 1.0, 2.0, 0.1], 3)
INPUT_COST = 20.0


def rates(x: Array, u: Array) -> Array:
    (sin_roll, sin_pitch, sin_yaw), (cos_roll, cos_pitch, cos_yaw) = np.sin(x[6:9]), np.cos(x[6:9])
    p, q, r = x[9:]
    lift, turn = GRAVITY * (1 + u[0] + u[1] + u[2] + u[3]), (q * sin_roll + r * cos_roll) / cos_pitch
    return np.stack(
        [
            *x[3:6],
            lift * (cos_roll * sin_pitch * cos_yaw + sin_roll * sin_yaw),
            lift * (cos_roll * sin_pitch * sin_yaw - sin_roll * cos_yaw),
            lift * cos_roll * cos_pitch - GRAVITY,
            p + turn * sin_pitch,
            q * cos_roll - r * sin_roll,
            turn,
            ARM * (u[1] - u[3]) + (1 - INERTIA) * q * r,
            ARM * (u[2] - u[0]) + (INERTIA - 1) * p * r,
            DRAG * (u[0] - u[1] + u[2] - u[3]),
        ]
    )


def move(x: Array, u: Array) -> Array:
    """The state one period later, by the classical Runge-Kutta method."""
    first = rates(x, u)
    second = rates(x + PERIOD / 2 * first, u)
    third = rates(x + PERIOD / 2 * second, u)
    fourth = rates(x + PERIOD * third, u)
    return x + PERIOD / 6 * (first + 2 * (second + third) + fourth)
