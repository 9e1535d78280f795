"""`optimize`, and the zeros of the matrices that Python programs build."""

import numpy as np
import pytest
import roneo as ro


def assigned(P, dt):
    F = np.eye(6)
    for axis in range(3):
        F[axis, axis + 3] = dt
    return F @ P @ F.T


def listed(P, dt):
    F = np.array([[1 if j == i else dt if j == i + 3 else 0 for j in range(6)] for i in range(6)])
    return F @ P @ F.T


def blocks(P, dt):
    F = np.eye(6)
    F[:3, 3:] = dt * np.eye(3)
    return F @ P @ F.T


def series(P, dt):
    F = np.eye(6) + np.eye(6, k=3) * dt
    return F @ P @ F.T


P, DT = np.random.default_rng(1).normal(size=(6, 6)).astype(np.float32), np.float32(0.1)
FOR_M4F = {"target": "cortex-m4f", "precision": "float32"}


@pytest.mark.parametrize("predict", [assigned, listed, blocks, series])
def test_zeros_are_left_out_and_an_infinity_still_spreads_as_in_numpy(predict):
    listing = ro.compile(predict, P, DT, **FOR_M4F).disassemble()
    usual, fallback = listing.split("= cond", 1)
    assert "matmul" not in usual and "matmul" in fallback
    spoilt = P.copy()
    spoilt[4, 1] = np.inf
    host = ro.compile(predict, P, DT, precision="float32")
    with ro.compile(predict, P, DT, **FOR_M4F).instance(on="qemu") as board, np.errstate(invalid="ignore"):
        for given in (P, spoilt):
            found = board.step(given, DT)
            np.testing.assert_array_equal(found, host(given, DT))
            np.testing.assert_allclose(found, predict(given, DT), atol=1e-6, rtol=1e-5)


def test_size_gives_less_code_and_the_same_bits():
    small, quick = (ro.compile(series, P, DT, **FOR_M4F, optimize=goal) for goal in ("size", "speed"))
    assert small.report.code_bytes < quick.report.code_bytes
    assert small.recompile("cortex-m4f").report == small.report
    with small.instance(on="qemu") as first, quick.instance(on="qemu") as second:
        assert first.step(P, DT).tobytes() == second.step(P, DT).tobytes()


def test_another_goal_is_refused():
    with pytest.raises(ValueError, match="optimize is 'speed' or 'size', not 'small'"):
        ro.compile(series, P, DT, optimize="small")
