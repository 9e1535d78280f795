"""Model-predictive control of a car: ten gradient steps on a plan of twenty moves."""

import numpy as np
import roneo as ro
from roneo import Array

PERIOD, HORIZON, ITERATIONS = 0.1, 20, 10


def move(car: Array, controls: Array) -> tuple[Array, ...]:
    """The car's x, y, heading and speed after one period of an acceleration and a curvature."""
    (x, y, heading, speed), (push, steer) = car, controls
    travel = speed * PERIOD
    return (
        x + travel * np.cos(heading),
        y + travel * np.sin(heading),
        heading + travel * steer,
        speed + push * PERIOD,
    )


def cost(start: Array, plan: Array, goal: Array) -> Array:
    def stage(carry: tuple[Array, Array], controls: Array) -> tuple[tuple[Array, Array], None]:
        x, y, _, speed = car = move(carry[0], controls)
        miss = (x - goal[0]) ** 2 + (y - goal[1]) ** 2
        effort = speed**2 + controls[0] ** 2 + controls[1] ** 2
        return (car, carry[1] + miss + 0.1 * effort), None

    (_, total), _ = ro.scan(stage, (tuple(start), 0.0), plan)
    return total


def control(car: Array, goal: Array) -> dict[str, Array]:
    rate = ro.param("rate", 0.05)
    guess = ro.state("plan", ro.zeros((HORIZON, 2)))

    def improve(_: Array, plan: Array) -> Array:
        return np.clip(plan - rate * ro.grad(cost(car, plan, goal), plan), -1, 1)

    plan = ro.loop(ITERATIONS, improve, guess)
    # The rest of this plan is the first guess at the next.
    guess.next = np.concatenate([plan[1:], plan[-1:]])
    return {"control": plan[0]}


def program(target: str = "native") -> ro.Program:
    return ro.compile(control, ro.zeros(4), ro.zeros(2), target=target)
