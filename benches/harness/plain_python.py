"""Programs as people write them in Python, each beside its twin in `where` and `loop`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Function = Callable[..., Any]


class Pair(NamedTuple):
    plain: Function
    by_hand: Callable[[Any], Function]
    """Makes the twin from the module `roneo`."""
    arguments: tuple[Any, ...]


def limited_pid(errors: Any, gain: Any) -> Any:
    integral, last, commands = 0.0, 0.0, np.zeros(len(errors))
    for i in range(len(errors)):
        command = gain * errors[i] + integral + 0.1 * (errors[i] - last)
        if command > 1.0:
            command = 1.0
        elif command < -1.0:
            command = -1.0
        else:
            integral += 0.05 * errors[i]
        commands[i], last = command, errors[i]
    return commands


def _limited_pid(ro: Any) -> Function:
    def twin(errors: Any, gain: Any) -> Any:
        def step(carry: Any, error: Any) -> Any:
            integral, last = carry
            command = gain * error + integral + 0.1 * (error - last)
            is_high, is_low = command > 1.0, command < -1.0
            integral = ro.where(is_high, integral, ro.where(is_low, integral, integral + 0.05 * error))
            return (integral, error), ro.where(is_high, 1.0, ro.where(is_low, -1.0, command))

        return ro.scan(step, (0.0, 0.0), errors)[1]

    return twin


def kepler(mean: Any, eccentricity: Any) -> Any:
    angle, change = mean, 1.0
    while abs(change) > 1e-12:
        change = (angle - eccentricity * math.sin(angle) - mean) / (1 - eccentricity * math.cos(angle))
        angle -= change
    return angle


def _kepler(ro: Any) -> Function:
    def twin(mean: Any, eccentricity: Any) -> Any:
        def step(_: Any, carry: Any) -> Any:
            angle = carry[0]
            change = (angle - eccentricity * ro.sin(angle) - mean) / (1 - eccentricity * ro.cos(angle))
            return angle - change, change

        return ro.loop(100, step, (mean, 1.0), until=lambda carry: ~(abs(carry[1]) > 1e-12))[0]

    return twin


def pendulum(angle: Any, wall: Any) -> Any:
    speed = 0.0
    for _ in range(1000):
        speed -= 0.01 * (9.81 * math.sin(angle) + 0.1 * speed)
        angle += 0.01 * speed
        if angle < wall:
            angle, speed = wall, -0.8 * speed
    return angle


def _pendulum(ro: Any) -> Function:
    def twin(angle: Any, wall: Any) -> Any:
        def step(_: Any, carry: Any) -> Any:
            speed = carry[1] - 0.01 * (9.81 * ro.sin(carry[0]) + 0.1 * carry[1])
            angle = carry[0] + 0.01 * speed
            return ro.where(angle < wall, wall, angle), ro.where(angle < wall, -0.8 * speed, speed)

        return ro.loop(1000, step, (angle, 0.0))[0]

    return twin


def rotation(vector: Any) -> Any:
    angle = math.sqrt(np.sum(vector * vector))
    if angle < 1e-9:
        return np.eye(3)
    cross = np.zeros((3, 3))
    cross[0, 1], cross[0, 2], cross[1, 2] = -vector[2], vector[1], -vector[0]
    cross = (cross - cross.T) / angle
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * (cross @ cross)


def _rotation(ro: Any) -> Function:
    def twin(vector: Any) -> Any:
        x, y, z = vector
        angle = ro.sqrt(ro.sum(vector * vector))
        cross = ro.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) / angle
        turned = np.eye(3) + ro.sin(angle) * cross + (1 - ro.cos(angle)) * (cross @ cross)
        return ro.where(angle < 1e-9, np.eye(3), turned)

    return twin


def gated_filter(x: Any, covariance: Any, z: Any) -> Any:
    motion, sensor = np.eye(4), np.zeros((2, 4))
    motion[0, 2] = motion[1, 3] = 0.1
    sensor[0, 0] = sensor[1, 1] = 1.0
    x, covariance = motion @ x, motion @ covariance @ motion.T + 0.01 * np.eye(4)
    surprise, weights = z - sensor @ x, np.linalg.inv(sensor @ covariance @ sensor.T + np.eye(2))
    if surprise @ weights @ surprise < 9.0:
        x = x + covariance @ sensor.T @ weights @ surprise
    return x


def _gated_filter(ro: Any) -> Function:
    def twin(x: Any, covariance: Any, z: Any) -> Any:
        motion, sensor = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
        x, covariance = motion @ x, motion @ covariance @ motion.T + 0.01 * np.eye(4)
        surprise, weights = z - sensor @ x, ro.inv(sensor @ covariance @ sensor.T + np.eye(2))
        return ro.where(
            surprise @ weights @ surprise < 9.0, x + covariance @ sensor.T @ weights @ surprise, x
        )

    return twin


def friction(speeds: Any) -> Any:
    forces = np.empty_like(speeds)
    for i, speed in enumerate(speeds):
        if abs(speed) < 0.1:
            forces[i] = 5.0 * speed
        else:
            forces[i] = math.copysign(0.4 + 0.1 * math.exp(-speed * speed), speed) + 0.2 * speed
    return forces


def _friction(ro: Any) -> Function:
    def twin(speeds: Any) -> Any:
        def step(_: Any, speed: Any) -> Any:
            sliding = ro.copysign(0.4 + 0.1 * ro.exp(-speed * speed), speed) + 0.2 * speed
            return None, ro.where(abs(speed) < 0.1, 5.0 * speed, sliding)

        return ro.scan(step, None, speeds)[1]

    return twin


def first_contact(heights: Any, level: Any) -> Any:
    for i in range(1, len(heights)):
        if heights[i] < level <= heights[i - 1]:
            return i - (level - heights[i]) / (heights[i - 1] - heights[i])
    return -1.0


def _first_contact(ro: Any) -> Function:
    def twin(heights: Any, level: Any) -> Any:
        def step(i: Any, _: Any) -> Any:
            return i + 1, (heights[i + 1] < level) & (level <= heights[i])

        i, is_found = ro.loop(len(heights) - 1, step, (0, False), until=lambda carry: carry[1])
        return ro.where(is_found, i - (level - heights[i]) / (heights[i - 1] - heights[i]), -1.0)

    return twin


_NOISE = np.random.default_rng(0).normal(size=1000)

PROGRAMS = {
    "limited_pid": Pair(limited_pid, _limited_pid, (_NOISE, 0.8)),
    "kepler": Pair(kepler, _kepler, (1.1, 0.7)),
    "pendulum": Pair(pendulum, _pendulum, (1.0, -0.3)),
    "rotation": Pair(rotation, _rotation, (_NOISE[:3],)),
    "gated_filter": Pair(gated_filter, _gated_filter, (_NOISE[:4], np.eye(4), _NOISE[4:6])),
    "friction": Pair(friction, _friction, (_NOISE,)),
    "first_contact": Pair(first_contact, _first_contact, (np.linspace(5, 0, 1000), 1.234)),
}
