"""A PID controller with anti-windup, behind a cascade of biquad filters."""

import roneo as ro
from roneo import Array

PERIOD = 0.001

# A fourth-order Butterworth low-pass at 100 Hz. Each section is b0, b1, b2, a1, a2.
SECTIONS = [
    (0.004824343, 0.009648687, 0.004824343, -1.0485996, 0.29614036),
    (1.0, 2.0, 1.0, -1.3209134, 0.6327388),
]


def biquad(x: Array, b0: float, b1: float, b2: float, a1: float, a2: float) -> Array:
    """One section, in transposed direct form II."""
    z1, z2 = ro.state("z1", 0.0), ro.state("z2", 0.0)
    y = b0 * x + z1
    z1.next = b1 * x - a1 * y + z2
    z2.next = b2 * x - a2 * y
    return y


def control(setpoint: Array, measured: Array) -> dict[str, Array]:
    kp, ki, kd = ro.param("kp", 2.0), ro.param("ki", 20.0), ro.param("kd", 0.01)
    integral, previous = ro.state("integral", 0.0), ro.state("previous", 0.0)

    for number, section in enumerate(SECTIONS):
        with ro.scope(f"filter{number}"):
            measured = biquad(measured, *section)
    error = setpoint - measured
    wanted = kp * error + integral - kd * (measured - previous) * (1 / PERIOD)
    drive = ro.clamp(wanted, -1, 1)

    # What the limit cuts off is bled from the integrator, so that it does not wind up.
    integral.next = integral + (ki * error + 50 * (drive - wanted)) * PERIOD
    previous.next = measured
    return {"drive": drive}


def program(target: str = "native") -> ro.Program:
    return ro.compile(control, 0.0, 0.0, target=target)
