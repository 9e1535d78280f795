"""Threads, Ctrl-C, and other processes."""

import subprocess
import sys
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


INTERRUPTED = """
import pickle, signal, threading, time
import numpy as np, roneo as ro

# A job that a shell starts in the background inherits "ignore".
signal.signal(signal.SIGINT, signal.default_int_handler)

def spin(count):
    return ro.compile(lambda x: ro.loop(count, lambda i, c: ro.loop(1000, lambda j, c: ro.sin(c) + x, c), x), 0.0)

short, long, many = spin(10), spin(10**9), np.ones(10**7, np.float32)
loaded = pickle.loads(pickle.dumps(long))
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
