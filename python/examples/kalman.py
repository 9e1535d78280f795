"""A 15-state error-state Kalman filter that fuses an inertial sensor with position and velocity fixes.

Nobody writes its Jacobian: it is the derivative of how an error passes through the motion model.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import roneo as ro
from roneo import Array

PERIOD = 0.01

# The variance that each step adds to each of the five 3-vectors of the error.
PROCESS_NOISE = [1e-6, 1e-4, 1e-5, 1e-8, 1e-9]
FIX_NOISE = [0.25, 0.25, 0.25, 0.01, 0.01, 0.01]


def small_rotation(angles: Array) -> ro.quaternion:
    return ro.quaternion(1.0, *(angles / 2))


class Estimate(NamedTuple):
    position: Array
    velocity: Array
    attitude: Array
    accel_bias: Array
    gyro_bias: Array

    def advance(self, accel: Array, gyro: Array) -> Estimate:
        """The motion model."""
        acceleration = self.attitude.toRotationMatrix()[:3, :3] @ (accel - self.accel_bias) - [0, 0, 9.81]
        return self._replace(
            position=self.position + self.velocity * PERIOD,
            velocity=self.velocity + acceleration * PERIOD,
            attitude=self.attitude @ small_rotation((gyro - self.gyro_bias) * PERIOD),
        )

    def plus(self, error: Array) -> Estimate:
        parts = zip(self, error.reshape(5, 3), strict=True)
        return Estimate(*(x @ small_rotation(dx) if x is self.attitude else x + dx for x, dx in parts))

    def minus(self, other: Estimate) -> Array:
        turn = (other.attitude.conjugate() @ self.attitude)[1:] * 2
        return np.concatenate(
            [turn if x is self.attitude else x - y for x, y in zip(self, other, strict=True)]
        )


def control(accel: Array, gyro: Array, fix: Array) -> dict[str, Array]:
    states = [
        ro.state(name, [1.0, 0, 0, 0] if name == "attitude" else ro.zeros(3)) for name in Estimate._fields
    ]
    old = Estimate(*states)._replace(attitude=ro.quaternion(states[2]))
    covariance = ro.state("covariance", ro.eye(15) * 0.01)

    # Predict.
    predicted = old.advance(accel, gyro)
    error = ro.variable(ro.zeros(15))
    f = ro.jacobian(old.plus(error).advance(accel, gyro).minus(predicted), error)
    p = f @ covariance @ f.T + ro.diag(ro.repeat(PROCESS_NOISE, 3))

    # Correct. The fix sees the first six errors, so its Jacobian only picks rows.
    innovation = fix - np.concatenate([predicted.position, predicted.velocity])
    gain = ro.linalg.cho_solve(np.linalg.cholesky(p[:6, :6] + ro.diag(FIX_NOISE)), p[:6]).T
    new = predicted.plus(gain @ innovation)
    new = new._replace(attitude=new.attitude.normalize())
    p = p - gain @ p[:6]

    covariance.next = (p + p.T) / 2
    for state, value in zip(states, new, strict=True):
        state.next = value
    return {"position": new.position, "attitude": new.attitude}


def program(target: str = "native") -> ro.Program:
    return ro.compile(control, ro.zeros(3), ro.zeros(3), ro.zeros(6), target=target)
