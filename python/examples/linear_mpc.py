"""Linear MPC of the quadrotor near hover, with limits on thrust and tilt: `python linear_mpc.py DIRECTORY`.

It exports the controller for a Cortex-M4F. The matrices are constant, so they are factorised while it is compiled.
"""

import sys
from functools import cache

import numpy as np
import quadrotor
import roneo as ro
from roneo import Array

HORIZON = 10
TILT = 0.25
# Thrust takes some time to turn the body, so a limit before this one could not always be met.
FIRST_LIMITED = 2


@cache
def design() -> tuple[Array, Array, Array]:
    """The model at hover, and the cost of a state from which no limit is met again."""

    def matrices(x: Array, u: Array) -> tuple[Array, Array, Array]:
        a, b = ro.jacobian(quadrotor.move(x, u), (x, u))
        costs = np.diag(quadrotor.STATE_COSTS), quadrotor.INPUT_COST * np.eye(4)
        return a, b, ro.scipy.linalg.solve_discrete_are(a, b, *costs)

    a, b, last = ro.compile(matrices, np.zeros(12), np.zeros(4))(np.zeros(12), np.zeros(4))
    return a, b, last


def condensed() -> tuple[Array, Array, Array, Array]:
    """With the inputs alone as unknowns: `P`; `q` by the state; and the tilts by the inputs and by the state."""
    a, b, last = design()
    motions = [np.eye(12, 12 + 4 * HORIZON)]
    for stage in range(HORIZON):
        motions.append(a @ motions[-1] + b @ np.eye(4, 12 + 4 * HORIZON, 12 + 4 * stage))
    weights = [np.diag(quadrotor.STATE_COSTS)] * HORIZON + [last]
    cost: Array = sum(motion.T @ weight @ motion for motion, weight in zip(motions, weights, strict=True))
    tilts = np.concatenate([motion[6:8] for motion in motions[FIRST_LIMITED:]])
    return (
        cost[12:, 12:] + quadrotor.INPUT_COST * np.eye(4 * HORIZON),
        cost[12:, :12],
        tilts[:, 12:],
        tilts[:, :12],
    )


def sooner(stages: Array) -> Array:
    return np.concatenate([stages[..., 1:, :], stages[..., -1:, :]], -2)


def control(x: Array) -> dict[str, Array]:
    p, gradient, tilts, drift = (matrix.astype(x.dtype) for matrix in condensed())
    z, z_box = (
        ro.state("z", np.zeros(2 * len(tilts), x.dtype)),
        ro.state("z_box", np.zeros(4 * HORIZON, x.dtype)),
    )
    coasting = drift @ x
    limits = np.concatenate([tilts, -tilts]), np.concatenate([TILT - coasting, TILT + coasting])
    bounds = {"lb": -quadrotor.THRUST, "ub": quadrotor.THRUST}
    plan = ro.solve_qp(p, gradient @ x, *limits, **bounds, warm_start=(z, z_box), max_iterations=80)
    # The next step's limits are likely to be these, one stage earlier.
    z.next, z_box.next = sooner(plan.z.reshape(2, -1, 2)).ravel(), sooner(plan.z_box.reshape(-1, 4)).ravel()
    return {"thrusts": np.clip(plan.x[:4], *bounds.values()), "status": plan.status}


def program(target: str = "native", dtype: str = "float32") -> ro.Program:
    return ro.compile(control, np.zeros(12, dtype), target=target)


if __name__ == "__main__":
    print(program("cortex-m4f").export(sys.argv[1], "linear_mpc"))
