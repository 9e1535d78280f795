"""Inverse kinematics of a four-joint arm, by gradient descent from where the arm last was."""

import numpy as np
import roneo as ro
from roneo import Array

# The lengths of the links, in metres.
LINKS = [0.4, 0.3, 0.2]


def tip(angles: Array) -> Array:
    """Where the tip is: the first joint turns the arm about the vertical, and the others bend it."""
    yaw, slopes = angles[0], np.cumsum(angles[1:])
    reach, height = np.cos(slopes) @ LINKS, np.sin(slopes) @ LINKS
    return ro.array([reach * np.cos(yaw), reach * np.sin(yaw), height])


def control(goal: Array) -> dict[str, Array]:
    rate = ro.param("rate", 0.7)
    pose = ro.state("pose", [0.0, 0.8, -0.8, -0.5])

    def descend(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        angles = carry[0]
        cost = np.sum((tip(angles) - goal) ** 2)
        return angles - rate * ro.grad(cost, angles), cost

    angles, _ = ro.loop(100, descend, (pose, ro.inf), until=lambda carry: carry[1] < 1e-8)
    pose.next = angles
    return {"angles": angles, "miss": ro.distance(tip(angles), goal)}


def program(target: str = "native") -> ro.Program:
    return ro.compile(control, ro.zeros(3), target=target)
