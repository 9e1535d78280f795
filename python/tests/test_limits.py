"""Past a limit, the refusal is clear and needs little memory."""

import os
import subprocess
import sys

import pytest

CAPPED = """
import resource
from functools import reduce
import numpy as np
import roneo as ro

def vector(length):
    return np.broadcast_to(np.float32(0), length)

def nest(x, depth):
    return ro.loop(2, lambda i, y: nest(y, depth - 1), x) if depth else x

def sprawl(x):
    # The parity of a number's ones never repeats three times, so no part of this is rolled again.
    return reduce(lambda y, n: x / y - x if n.bit_count() % 2 else x * y + x, range(150_000), x)

for target in ["native", *{targets}]:
    ro.compile(abs, 0.0, target=target)
resource.setrlimit(resource.RLIMIT_AS, (1500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    {statement}
except Exception as error:
    print(type(error).__name__, error)
assert ro.jit(abs)(-1) == 1
"""

# No vectors, SSE2, AVX2, AVX-512 and NEON. A refusal that names no target comes before any is looked at.
WIDTHS = ["cortex-m4f", "x86_64", "x86_64-v3", "x86_64-v4", "aarch64"]

REFUSALS = [
    (
        "ro.compile(lambda x: reduce(lambda y, _: y * x, range(10**9), x), 0.0)",
        "ValueError",
        "8388608 values",
    ),
    ("ro.compile(list, vector(10**8))", "ValueError", "8388608 values"),
    ("ro.compile(np.sin, vector(10**9))", "ValueError", "shape (1000000000,)"),
    *[
        (
            f"ro.compile(np.sin, vector(2 * 10**8), target={name!r})",
            "ValueError",
            "200000000 float32 elements",
        )
        for name in WIDTHS
    ],
    ("ro.compile(np.linalg.inv, vector((15000, 15000)))", "ValueError", "shape (15000, "),
    ("ro.compile(lambda v: ro.jacobian(np.sin(v), v), vector(10**6))", "ValueError", "a Jacobian of shape"),
    ("ro.compile(lambda v: np.pad(v, 10**9, 'wrap'), vector(3))", "ValueError", "shape (2000000003,)"),
    ("ro.compile(lambda v: np.repeat(v, [10**9, 1]), vector(2))", "ValueError", "shape (1000000001,)"),
    ("ro.compile(lambda x: x * vector(10**9), 0.0)", "ValueError", "shape (1000000000,)"),
    ("ro.compile(lambda x: x[(None,) * 33], 0.0)", "ValueError", "32 axes"),
    ("ro.compile(lambda x: nest(x, 33), 0.0)", "ValueError", "32 nested loops"),
    ("ro.compile(lambda x: ro.loop(2**64, lambda i, y: y, x), 0.0)", "ValueError", "iterations"),
    (
        "ro.compile(lambda x: ro.loop(99, lambda i, y: sprawl(y), x), 0.0, target='cortex-m4f')",
        "ValueError",
        "reaches 1048576",
    ),
    ("ro.array(range(10**10))", "ValueError", "shape (10000000000,)"),
    ("ro.eye(10**5)", "ValueError", "shape (100000, 100000)"),
    *(
        (f"ro.compile(lambda i: ro.array(np.arange({count}, dtype='f4'))[i], 0)", "MemoryError", "memory")
        for count in (6 * 10**7, 10**8, 13 * 10**7)
    ),
    ("ro.zeros(25 * 10**7)", "MemoryError", "2000000000 bytes"),
    ("ro.compile(np.sin, 0.0).batch(0.0, count=10**10)", "MemoryError", "shape (10000000000,)"),
    ("ro.load('/dev/zero')", "ValueError", "image"),
]


@pytest.mark.parametrize(("statement", "kind", "words"), REFUSALS)
def test_a_refusal_under_a_memory_cap(statement, kind, words):
    code = CAPPED.format(statement=statement, targets=[name for name in WIDTHS if repr(name) in statement])
    # NumPy would start a thread for each core, and each takes some of the address space.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False, env=env)
    assert child.returncode == 0, child.stderr
    assert child.stdout.startswith(kind) and words in child.stdout, child.stdout
