"""Compiling, running, and taking programs elsewhere."""

import copy
import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
import roneo as ro
from pytest import approx

Pair = namedtuple("Pair", "low high")


def integrate(x):
    total = ro.state("total", 0.0)
    total.next = total + ro.param("gain", np.float32(1)) * x
    return total + x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: None,
        lambda x: (x,),
        lambda x: [x, 2],
        lambda x: {"result": x},
        lambda x: {"a": (x, None, [x > 0]), 3: Pair(x, -x)},
    ],
)
def test_results_keep_their_structure(function, tmp_path):
    program = ro.compile(function, 0.0)
    program.save(tmp_path / "image")
    for same in program, ro.load(tmp_path / "image"), pickle.loads(pickle.dumps(program)):
        assert repr(same(1.5)) == repr(same.instance().step(x=1.5)) == repr(function(1.5))


def test_an_instance_keeps_state_and_parameters():
    program = ro.compile(integrate, 0.0)
    one = program.instance()
    assert [one.step(1), one.step(np.float64(1)), program(1.0), program(1.0)] == [1, 2, 1, 1]
    one.params["gain"] = 3
    before = one.snapshot()
    assert one.simulate([1, 1]).tolist() == [3, 6] and dict(one.state) == {"total": 8}
    twin = copy.deepcopy(one)
    one.restore(before)
    assert (one.state["total"], twin.state["total"], twin.params["gain"]) == (2, 8, 3)
    one.reset()
    assert (one.state["total"], one.params["gain"]) == (0, 3)
    assert "x: float32" in repr(one) and program.report.code_bytes > 0


def test_an_array_that_was_read_cannot_pretend_to_tune():
    instance = ro.compile(lambda: ro.param("table", [1.0, 2.0]) * 2).instance()
    with pytest.raises(ValueError, match="read-only"):
        instance.params["table"][0] = 5
    instance.params["table"] = np.array([3, 4])
    assert instance.step().tolist() == [6, 8]


def test_a_state_takes_the_type_that_is_stored():
    program = ro.compile(integrate, np.zeros(2))
    assert program.states == (("total", "float64", (2,)),)


def test_batches_give_the_bits_of_single_runs():
    program = ro.compile(lambda x, v: (np.sin(integrate(x)), v * x), 0.0, ro.zeros(2))
    xs, gains = np.random.default_rng(0).normal(size=(2, 101))
    sines, scaled = program.batch(xs, [1, 2], params={"gain": gains}, steps=3, threads=2)
    for x, gain, sine, row in zip(xs, gains, sines, scaled, strict=True):
        instance = program.instance()
        instance.params["gain"] = gain
        expected = instance.simulate(x, [1, 2], steps=3)
        assert (sine, row.tolist()) == (expected[0][-1], expected[1][-1].tolist())
    assert program.batch([], np.zeros((0, 2)))[1].shape == (0, 2)


def test_control_flow():
    def function(x, v):
        root = ro.loop(50, lambda i, r: (r + x / r) / 2, 1.0, until=lambda r: abs(r * r - x) < 1e-5)
        total, sums = ro.scan(lambda c, row: ({"sum": c["sum"] + row}, c["sum"]), {"sum": 0}, v)
        return root, total["sum"], sums, ro.cond(x > 1, lambda: (x, 1), lambda: (-x, 2.5))

    root, total, sums, picked = ro.jit(function)(2.0, np.array([0.1, 0.2, 0.3]))
    assert (root, total, sums.tolist(), picked) == (
        approx(2**0.5, abs=1e-5),
        0.1 + 0.2 + 0.3,
        [0, 0.1, 0.1 + 0.2],
        (2, 1),
    )
    assert ro.loop(4, lambda i, c: c + i, 0) == 6


def test_derivatives():
    def function(x):
        y = np.sin(x) * x[0]
        return (
            ro.grad(y.sum(), x),
            ro.jacobian(y, x),
            ro.hessian(x @ x, x),
            ro.jvp(y, x, [1, 2]),
            ro.vjp(y, x, x),
        )

    x = np.array([0.5, 2.0])
    jacobian = np.diag(np.cos(x) * x[0]) + np.outer(np.sin(x), [1, 0])
    expected = jacobian.sum(0), jacobian, 2 * np.eye(2), jacobian @ [1, 2], x @ jacobian
    for found, wanted in zip(ro.jit(function)(x), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_tables():
    lookup = ro.jit(lambda x, y: ro.interp2(x, y, [0, 1], [0, 2], [[0, 2], [10, 12]]))
    assert (lookup(0.5, 1.0), lookup(9.0, -1.0)) == (6, 10)


@ro.jit
def shifted(x, by=1, mode="add"):
    """Moves x."""
    return x + by if mode == "add" else x - by


def test_jit_nests_and_takes_keywords():
    assert [shifted(1), shifted(1, by=2.5), shifted(by=5, x=1), shifted(1, 1, "subtract")] == [2, 3.5, 6, 0]
    assert ro.compile(lambda x: ro.grad(shifted(x) ** 2, x), 0.0)(2.0) == 6
    assert shifted.__doc__ == "Moves x." and list(inspect.signature(shifted).parameters) == [
        "x",
        "by",
        "mode",
    ]
    assert pickle.loads(pickle.dumps(shifted)) is shifted
    assert [shifted(np.ones(n)).sum() for n in range(40)] == list(range(0, 80, 2))


def test_a_jit_method_sees_its_own_object():
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        @ro.jit
        def apply(self, x):
            return self.factor * x

    assert (Scale(2).apply(1.0), Scale(3).apply(1.0)) == (2, 3)


def test_a_program_explains_itself():
    def function(x):
        root = np.sqrt(x - ro.param("least", 1.0))
        return root + 1

    program, line = ro.compile(function, 0.0), function.__code__.co_firstlineno + 1
    found = program.explain(-3.0)
    assert (found.op, found.operands, found.file, found.line) == ("sqrt", [-4], __file__, line)
    assert program.explain(-3.0, params={"least": -5}) is None
    assert f"test_programs.py:{line}" in program.disassemble() and "sqrt" in program.to_dot()


def test_export(tmp_path):
    program = ro.compile(lambda error: {"duty": integrate(error)}, 0.0, target="cortex-m4f")
    with pytest.raises(ValueError, match="budget"):
        program.export(tmp_path, "ctl", flash_bytes=8)
    assert not list(tmp_path.iterdir())
    assert program.export(tmp_path, "ctl").flash_bytes >= program.report.code_bytes
    assert (tmp_path / "ctl.o").read_bytes()[:4] == b"\x7fELF" and "duty" in (tmp_path / "ctl.h").read_text()
    assert json.loads((tmp_path / "ctl.json").read_text())["target"] == "cortex-m4f"


@pytest.mark.parametrize(("target", "on"), [("native", None), ("aarch64", "qemu"), ("cortex-m4f", "qemu")])
def test_tuning_and_swapping(target, on):
    def wave(x):
        return np.sin(integrate(x) * ro.arange(300))

    xs = np.linspace(0, 1, 20)
    with pickle.loads(pickle.dumps(ro.compile(wave, 0.0, target=target))).instance(on) as instance:
        assert instance.simulate(xs).tobytes() == ro.compile(wave, 0.0).simulate(xs).tobytes()
        instance.params["gain"], instance.state["total"] = 2, 5
        instance.swap(ro.compile(lambda x: {"y": -integrate(x)}, 0.0, target=target))
        assert [instance.step(1.0), instance.step(1.0)] == [{"y": -6}, {"y": -8}]
        wider = ro.compile(integrate, np.float64(0), target=target)
        with pytest.raises(ValueError, match="total"):
            instance.swap(wider)
        assert instance.step(0.0) == {"y": -9}
        instance.swap(wider, reset=True)
        assert (instance.step(0.1), instance.params["gain"]) == (0.1, 2)
    with pytest.raises(RuntimeError, match="closed"):
        instance.step(0.0)


def test_a_runner_behind_a_command(tmp_path):
    ro.save_runner("native", tmp_path / "runner")
    with ro.compile(integrate, 0.0).instance([tmp_path / "runner"]) as instance:
        assert [instance.step(1.0), instance.step(2.0), instance.state["total"]] == [1, 3, 3]


def test_a_runner_behind_a_serial_port_until_it_falls_silent(tmp_path):
    ro.save_runner("native", tmp_path / "runner")
    far, near = os.openpty()
    with subprocess.Popen([tmp_path / "runner"], stdin=far, stdout=far) as device:
        try:
            instance = ro.compile(integrate, 0.0).instance(f"serial:{os.ttyname(near)}@115200")
            assert instance.simulate([1, 2]).tolist() == [1, 3]
            instance.close()
            instance = ro.compile(integrate, 0.0).instance(f"serial:{os.ttyname(near)}", timeout=0.2)
            device.send_signal(signal.SIGSTOP)
            os.waitpid(device.pid, os.WUNTRACED)
            with pytest.raises(TimeoutError):
                instance.step(1.0)
        finally:
            device.kill()
            os.close(far)
            os.close(near)


def test_a_command_that_is_no_runner_is_an_error():
    program = ro.compile(integrate, 0.0)
    with pytest.raises(ConnectionError):
        program.instance([sys.executable, "-S", "-c", "pass"])
    with pytest.raises(ValueError, match="serial:"):
        program.instance("qmeu")


@pytest.mark.parametrize("gap", [0, 1, 3, 40, 5000])
def test_lines_are_right_across_gaps_and_jumps_back(gap):
    lines = [
        "def f(x):",
        "    for k in 1, 2:",
        "        x = np.log(",
        *[""] * gap,
        "            x - k",
        "        )",
    ]
    names = {"np": np}
    exec(compile("\n".join([*lines, *[""] * gap, "    return 1 / (x - x)"]), "made.py", "exec"), names)  # noqa: S102
    program = ro.compile(names["f"], 0.0)
    assert [program.explain(x).line for x in (0.0, 2.0, 99.0)] == [3, 3, 6 + 2 * gap]


def test_a_loop_does_not_run_if_until_holds_at_its_start():
    def gcd(a, b):
        return ro.loop(99, lambda i, c: (c[1], c[0] % c[1]), (a, b), until=lambda c: c[1] == 0)[0]

    assert [ro.jit(gcd)(*pair) for pair in [(12, 18), (5, 0), (0, 5)]] == [6, 5, 5]
    assert (gcd(12, 18), gcd(5, 0)) == (6, 5)

    def descend(x):
        # The carry starts as a bare number, and turns out to be an array of another type.
        return ro.loop(10**9, lambda i, c: c - x, 0.1, until=lambda c: abs(c).max() > ro.param("most", 0.0))

    steps = ro.compile(descend, np.ones(2)).instance()
    assert steps.step(np.ones(2)).tolist() == [0.1, 0.1]
    steps.params["most"] = 2
    assert steps.step(np.ones(2)).tolist() == [0.1 - 1 - 1 - 1] * 2

    def roots(x):
        y = ro.loop(9, lambda i, c: np.sqrt(c), x, until=lambda c: c < 3)
        return y, ro.grad(y, x)

    assert (ro.jit(roots)(-4.0), ro.jit(roots)(16.0)) == ((-4, 1), (2, 1 / 32))
