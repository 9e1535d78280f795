"""Threads, Ctrl-C, and other processes."""

import copy
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import roneo as ro


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(6) as executor:
        yield executor
    sys.setswitchinterval(interval)


def test_threads_compile_and_share_a_jit_function(pool):
    shared = ro.jit(lambda x: np.sum(x * 2))

    def work(k):
        own = ro.compile(lambda x: ro.loop(k, lambda i, c: c + ro.param("p", 1), x), 0)
        return [own(1), *(shared(np.full(n, k, np.float32)) for n in (3, 50_000) * 10)]

    assert list(pool.map(work, range(1, 25))) == [[1 + k] + [6 * k, 100_000 * k] * 10 for k in range(1, 25)]
    assert len(shared.programs) == 2


def test_threads_take_turns_with_an_instance(pool):
    def count(x):
        steps = ro.state("steps", 0)
        steps.next = steps + 1
        return steps, np.sin(x)

    x = np.zeros(50_000, np.float32)
    instance = ro.compile(count, x).instance()
    assert sorted(pool.map(lambda _: instance.step(x)[0], range(200))) == list(range(200))


def crossed(order, dtype):
    """Programs that agree by name, and differ in the order of their ports and in a parameter's place."""

    def results(a, b):
        params = {name: ro.param(name, np.float32(ord(name))) for name in order}
        found = {"a": a + params["a"], "b": b * params["b"]}
        return {name: found[name] for name in order}

    function = (lambda a, b: results(a, b)) if order == "ab" else (lambda b, a: results(a, b))
    return ro.compile(function, dtype(0), dtype(0))


def test_a_swap_on_another_thread_exchanges_nothing(pool):
    programs = [crossed("ab", np.float32), crossed("ba", np.float32), crossed("ab", np.float64)]
    instance, done = programs[0].instance(), threading.Event()

    def swap():
        while not done.is_set():
            for program in programs:
                instance.swap(program)

    swaps = [pool.submit(swap) for _ in range(2)]
    try:
        for _ in range(300):
            series = instance.simulate(a=np.ones(300), b=np.full(300, 2))
            assert {name: set(x) for name, x in series.items()} == {"a": {98}, "b": {196}}
            assert instance.step(a=1, b=2) == {"a": 98, "b": 196}
            instance.params["b"] = 98
            assert (instance.params["a"], instance.params["b"]) == (97, 98)
            assert copy.copy(instance).step(a=1, b=2) == {"a": 98, "b": 196}
    finally:
        done.set()
    assert [swap.result() for swap in swaps] == [None, None]


def test_no_step_of_another_thread_falls_within_a_series(pool):
    def count(x):
        steps = ro.state("steps", 0)
        steps.next = steps + 1
        return steps, ro.loop(10_000, lambda i, c: c * 0.5 + x, x)

    instance = ro.compile(count, 0.0).instance()
    series = [pool.submit(instance.simulate, 1.0, steps=2000) for _ in range(2)]
    while not all(one.done() for one in series):
        instance.step(1.0)
    assert [set(np.diff(one.result()[0])) for one in series] == [{1}, {1}]


INTERRUPTED = """
import signal, tempfile, threading, time
import numpy as np, roneo as ro

# A job that a shell starts in the background inherits "ignore".
signal.signal(signal.SIGINT, signal.default_int_handler)

def spin(count):
    return ro.compile(lambda x: ro.loop(count, lambda i, c: ro.loop(1000, lambda j, c: ro.sin(c) + x, c), x), 0.0)

short, long, many = spin(10), spin(10**9), np.ones(10**7, np.float32)
with tempfile.TemporaryDirectory() as folder:
    long.save(f"{folder}/image")
    loaded = ro.load(f"{folder}/image")
calls = [lambda: short.simulate(many), lambda: short.batch(many), lambda: long(1.0), lambda: long.instance().step(1.0)]
for call in [*calls, lambda: loaded(1.0)]:
    # The timer's thread only runs if the call has released the GIL.
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    try:
        call()
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_long_calls_release_the_gil_and_answer_ctrl_c():
    assert (
        subprocess.check_output([sys.executable, "-c", INTERRUPTED], timeout=120).split()
        == [b"interrupted"] * 5
    )


# The first call would outlast the test, and the others find it still running.
SLOW = """
import signal, sys, threading
import numpy as np, roneo as ro

signal.signal(signal.SIGINT, signal.default_int_handler)

def slow(x):
    return ro.loop(10**8, lambda i, c: np.fmod(x - c, np.float64(3e-300)), x)

target = sys.argv[1]
program = ro.compile(slow, np.float64(0), target=target)
with program.instance(None if target == "native" else "qemu", timeout=10**6) as instance:
    for call in lambda: instance.step(1e300), lambda: instance.simulate(1e300, steps=2), instance.reset:
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        try:
            call()
        except KeyboardInterrupt:
            print("interrupted")
"""


@pytest.mark.parametrize("target", ["native", "cortex-m4f", "x86_64-v4"])
def test_ctrl_c_leaves_slow_ops_and_a_busy_emulator(target):
    assert (
        subprocess.check_output([sys.executable, "-c", SLOW, target], timeout=120).split()
        == [b"interrupted"] * 3
    )


def test_a_series_starts_with_a_short_piece_and_its_pieces_follow_the_clock(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(ro._running, "perf_counter", lambda: clock[0])
    pace, pieces = ro.compile(np.fmod, np.float64(0), np.float64(0))._series_pace, []
    for piece, is_long in pace.pieces(10**6):
        # As slow as the slowest op.
        seconds = 4e-6 * (piece.stop - piece.start)
        pieces.append((piece, is_long, seconds))
        clock[0] += seconds
    assert [piece.start for piece, *_ in pieces] + [10**6] == [0] + [piece.stop for piece, *_ in pieces]
    assert pieces[0][2] < 0.3 and all(seconds < 0.06 for *_, seconds in pieces[1:])
    assert all(is_long for _, is_long, _ in pieces[1:-1])


def test_a_devices_errors_name_the_users_line(pool):
    program = ro.compile(lambda x: ro.loop(10**9, lambda i, c: ro.sin(c) + x, x), 0.0, target="cortex-m4f")
    with program.instance("qemu", timeout=0.05) as board:
        for call in (
            lambda: board.step(1.0),
            lambda: board.simulate(np.ones(2)),
            lambda: program.instance(["false"]),
            lambda: program(1.0),
        ):
            with pytest.raises((TimeoutError, ConnectionError, RuntimeError)) as raised:
                call()
            assert str(raised.value).endswith(f"(at {__file__}:{call.__code__.co_firstlineno})")
            assert str(raised.value).count("(at ") == 1
        assert "(at " not in str(pool.submit(board.reset).exception())


FORKED = """
import os, sys
import roneo as ro

instance = ro.compile(lambda x: x + 1, 0.0, target=sys.argv[1]).instance("qemu")
if os.fork() == 0:
    try:
        instance.step(1.0)
    except Exception as error:
        print("forked" in str(error))
    del instance
    sys.exit()
print(os.wait()[1], instance.step(1.0), os.listdir(os.environ["TMPDIR"]))
instance.close()
try:
    os.wait()
except ChildProcessError:
    print("reaped")
"""


@pytest.mark.parametrize("target", ["cortex-m4f", "x86_64-v4"])
def test_an_emulator_belongs_to_one_process_and_leaves_nothing_behind(target, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", FORKED, target], env=environment, timeout=120)
    assert said.split() == [b"True", b"0", b"2.0", b"[]", b"reaped"]


def test_scalar_programs_need_no_numpy():
    script = "import roneo, sys; print(roneo.jit(lambda x: roneo.sqrt(x))(4.0), 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"2.0", b"False"]


def test_monte_carlo_on_a_dask_cluster():
    from distributed import Client, LocalCluster

    program = ro.compile(lambda x, y: x * x + y * y < 1, 0.0, 0.0)

    def hits(program, seed):
        return int(program.batch(*np.random.default_rng(seed).random((2, 50_000))).sum())

    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        futures = [client.submit(hits, program, seed) for seed in range(4)]
        counts = [future.result(timeout=120) for future in futures]
    assert counts == [hits(program, seed) for seed in range(4)]
    assert sum(counts) / 50_000 == pytest.approx(np.pi, abs=0.02)
