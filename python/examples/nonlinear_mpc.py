"""Nonlinear MPC of the quadrotor, with limits on thrust: `python nonlinear_mpc.py DIRECTORY`.

It exports the controller for a Cortex-M4F. Each step is one Gauss-Newton iteration on the last step's plan: a rollout
with its sensitivities, and then a QP.
"""

import sys

import linear_mpc
import numpy as np
import quadrotor
import roneo as ro
from roneo import Array

HORIZON = 8


def control(x: Array) -> dict[str, Array]:
    size = 4 * HORIZON
    plan, held = (ro.state(name, np.zeros(size, "float32")) for name in ("plan", "held"))

    def stage(
        carry: tuple[Array, Array], given: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        (x, sensitivity), (u, picks) = carry, given
        after = quadrotor.move(x, u)
        a, b = ro.jacobian(after, (x, u))
        moved = after, a @ sensitivity + b @ picks
        return moved, moved

    stages = plan.reshape(HORIZON, 4), np.eye(size, dtype="float32").reshape(HORIZON, 4, size)
    _, (states, sensitivities) = ro.scan(stage, (x, np.zeros((12, size), "float32")), stages)
    roots = np.sqrt(quadrotor.STATE_COSTS).astype("float32")
    last = np.linalg.cholesky(linear_mpc.design()[2]).T.astype("float32")
    errors = np.concatenate([(roots * states[:-1]).ravel(), last @ states[-1]])
    slopes = np.concatenate(
        [(roots[:, None] * sensitivities[:-1]).reshape(-1, size), last @ sensitivities[-1]]
    )
    step = ro.solve_qp(
        slopes.T @ slopes + quadrotor.INPUT_COST * np.eye(size, dtype="float32"),
        errors @ slopes + quadrotor.INPUT_COST * plan,
        lb=-quadrotor.THRUST - plan,
        ub=quadrotor.THRUST - plan,
        warm_start=(None, held),
        max_iterations=60,
    )
    better = np.where(step.solved, plan + step.x, plan)
    plan.next, held.next = (linear_mpc.sooner(each.reshape(-1, 4)).ravel() for each in (better, step.z_box))
    return {"thrusts": better[:4], "status": step.status}


def program(target: str = "native") -> ro.Program:
    return ro.compile(control, np.zeros(12, "float32"), target=target)


if __name__ == "__main__":
    print(program("cortex-m4f").export(sys.argv[1], "nonlinear_mpc"))
