"""A controller with state inside loops, conds and maps gives the bits that it gives step by step."""

import io
import pickle
import sys

import numpy as np
import pytest
import roneo as ro
from roneo import _progress

ERRORS = np.random.default_rng(0).standard_normal((6, 12))


def controller(error, gain=0.5):
    integral, history = ro.state("integral", 0.0), ro.state("history", np.zeros(5))
    integral.next = ro.clip(integral + error, -2, 2)
    history.next = np.concatenate([history[1:], [error]])
    return gain * error + 0.3 * integral + 0.1 * history.sum()


def alone(errors):
    return ro.compile(controller, np.float64(0)).simulate(np.ravel(errors)).reshape(np.shape(errors))


def scanned(errors, step=controller):
    return ro.scan(lambda _, error: (None, step(error)), None, errors)[1]


def test_each_iteration_is_a_step_and_the_state_goes_on():
    program = ro.compile(scanned, ERRORS[0])
    assert np.array_equal(program.simulate(ERRORS), alone(ERRORS))
    assert [str(port) for port in program.states] == ["integral: float64", "history: float64[5]"]
    nested = ro.compile(lambda errors: scanned(errors, scanned), ERRORS)
    assert np.array_equal(nested(ERRORS), alone(ERRORS))


def test_a_loop_that_ends_early_takes_only_its_own_steps():
    def count(limit):
        def body(_, total):
            steps = ro.state("steps", 0)
            steps.next = steps + 1
            return total + 1

        return ro.loop(100, body, 0, until=lambda total: total >= limit)

    instance = ro.compile(count, 0).instance()
    assert [(instance.step(limit), instance.state["steps"]) for limit in (3, 0, 2)] == [
        (3, 3),
        (0, 3),
        (2, 5),
    ]


def test_only_the_branch_that_runs_takes_a_step():
    def gated(error):
        return ro.cond(error > 0, lambda: controller(error), lambda: error * 0)

    def latched(error):
        last = ro.state("last", np.float64(9))
        ro.cond(error > 0, lambda: setattr(last, "next", error), lambda: None)
        return last

    errors = ERRORS.ravel()
    for found in (
        ro.compile(gated, errors[0]).simulate(errors),
        ro.compile(lambda e: scanned(e, gated), errors)(errors),
    ):
        assert np.array_equal(found[errors > 0], alone(errors[errors > 0])) and not found[errors <= 0].any()
    assert ro.compile(latched, errors[0]).simulate([-1.0, 2, -3, 4, 0]).tolist() == [9, 9, 2, 2, 4]


def test_each_item_of_a_map_has_its_own_state():
    expected = np.array([alone(row) for row in ERRORS])
    program = ro.compile(ro.vmap(controller), ERRORS[:, 0])
    assert np.array_equal(program.simulate(ERRORS.T).T, expected) and program.states[1].shape == (6, 5)
    assert np.array_equal(ro.compile(ro.vmap(scanned), ERRORS)(ERRORS), expected)
    assert np.array_equal(ro.compile(lambda e: scanned(e.T, ro.vmap(controller)).T, ERRORS)(ERRORS), expected)


def test_vmap_takes_axes_as_jax_does():
    def f(pair, scale, *, shift):
        return {"sum": (pair["a"] + pair["b"]) * scale + shift, "scale": scale}

    mapped = ro.vmap(f, in_axes=({"a": 1, "b": None}, None), out_axes={"sum": -1, "scale": 0})
    found = ro.compile(lambda a: mapped({"a": a, "b": a[:, 0]}, 2.0, shift=a[0]), ERRORS)(ERRORS)
    assert np.array_equal(found["sum"], (ERRORS + ERRORS[:, :1]) * 2 + ERRORS[0]) and found[
        "scale"
    ].shape == (12,)
    with pytest.raises(ValueError, match=r"one length, not \[6, 12\]"):
        ro.vmap(np.add, (0, 1))(ERRORS, ERRORS)


def cost(gain):
    def step(speed, _):
        speed = speed + 0.1 * (controller(1 - speed, gain) * 0.2 - speed)
        return speed, (1 - speed) ** 2

    return ro.scan(step, np.float64(0), np.zeros(60))[1].sum() + 0.01 * gain**2


def test_the_shipped_controller_is_tuned_by_gradient():
    def with_slope(gain):
        total = cost(gain)
        return total, ro.grad(total, gain)

    def tuned(gain):
        def descend(_, gain):
            with ro.fresh_state():
                return gain - 3 * with_slope(gain)[1]

        return ro.loop(40, descend, gain)

    program, gain = ro.compile(with_slope, np.float64(0)), np.float64(1)
    assert program(gain)[1] == pytest.approx((program(gain + 1e-6)[0] - program(gain - 1e-6)[0]) / 2e-6)
    tuner = ro.compile(tuned, gain)
    found = tuner(gain)
    for _ in range(40):
        gain = gain - 3 * program(gain)[1]
    assert found == pytest.approx(gain, rel=1e-12) and not tuner.states and program(gain)[0] < program(1.0)[0]


def test_misplaced_state_is_refused():
    def outside(x):
        total = ro.state("total", 0.0)
        return ro.loop(3, lambda _, x: setattr(total, "next", x) or x, x)

    def twice(x):
        total = ro.state("total", 0.0)
        total.next = x
        ro.cond(x > 0, lambda: setattr(total, "next", -x), lambda: None)

    for function, words in (outside, "declared outside; declare it inside"), (twice, "set twice"):
        with pytest.raises(RuntimeError, match=words):
            ro.compile(function, 0.0)


@pytest.mark.parametrize("steps", [1, 12, 5000])
def test_a_batch_of_time_series(steps, tmp_path):
    errors, gains = np.random.default_rng(1).standard_normal((11, steps)), np.linspace(0, 1, 11)
    program = ro.compile(
        lambda error, bias: controller(error + bias, ro.param("gain", np.float64(0))), *errors[:2, 0]
    )
    expected = []
    for row, gain in zip(errors, gains, strict=True):
        instance = program.instance()
        instance.params["gain"] = gain
        expected.append(instance.simulate(row, 0.25))
    program.save(tmp_path / "image")
    for each in program, pickle.loads(pickle.dumps(program)), ro.load(tmp_path / "image"):
        for threads in 1, 2:
            assert np.array_equal(
                each.batch(errors, 0.25, params={"gain": gains}, series=True, threads=threads), expected
            )
    shared = program.batch(errors[3], np.full((11, steps), 0.25), params={"gain": gains}, series=True)
    assert np.array_equal(shared[3], expected[3])
    with pytest.raises(ValueError, match="one length"):
        program.batch(errors, np.zeros(steps + 1), series=True)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(is_terminal, monkeypatch):
    screen, program = io.StringIO(), ro.compile(controller, 0.0)
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    program.simulate(0.0, steps=1000)
    program.batch(0.0, count=2000)
    lines = screen.getvalue().split("\r")
    assert (
        all(any(words in line for line in lines) for words in ("of 1,000 steps", "of 2,000 instances"))
        == is_terminal
    )
    assert lines == [""] or lines[-2].isspace()


def test_plot(tmp_path):
    signals = ro.compile(lambda e: {"drive": controller(e), "pair": ro.array([e, -e])}, 0.0).simulate(
        ERRORS[0]
    )
    drive, pair = ro.plot(signals, 0.5, tmp_path / "plot.png").axes
    assert (drive.get_ylabel(), len(pair.lines), pair.lines[0].get_xdata()[-1]) == ("drive", 2, 5.5)
    assert (
        np.array_equal(drive.lines[0].get_ydata(), signals["drive"])
        and (tmp_path / "plot.png").stat().st_size
    )
