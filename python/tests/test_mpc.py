"""The two MPC examples fly the quadrotor home, here and on an emulated Cortex-M4F."""

import linear_mpc
import nonlinear_mpc
import numpy as np
import pytest
import quadrotor


def fly(controller, start, steps):
    x, flown = np.array(start, float), []
    for _ in range(steps):
        command = controller.step(x)
        assert command["status"] == 0 and abs(command["thrusts"]).max() <= quadrotor.THRUST + 1e-6
        flown.append((x, command["thrusts"]))
        x = quadrotor.move(x, command["thrusts"])
    return map(np.array, zip(*flown, strict=True))


@pytest.mark.parametrize(
    ("example", "start"),
    [(linear_mpc, [2, -1, 1.5] + [0] * 9), (nonlinear_mpc, [1, -1, 0.5, 0, 0, 0, 0.9, -0.5, 1.5, 0, 0, 0])],
)
def test_it_flies_home(example, start, tmp_path):
    states, thrusts = fly(example.program().instance(), start, 140)
    assert abs(states[-1]).max() < 0.01 and abs(thrusts).max() == pytest.approx(quadrotor.THRUST)
    if example is linear_mpc:
        assert abs(states[:, 6:8]).max() == pytest.approx(linear_mpc.TILT, abs=0.03)
    firmware = example.program("cortex-m4f")
    with firmware.instance(on="qemu") as device:
        assert np.array_equal(device.simulate(states[:10])["thrusts"], thrusts[:10])
    firmware.export(tmp_path, "mpc", flash_bytes=96_000, frame_bytes=64_000)
