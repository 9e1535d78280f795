"""Arrays that change in place, and objects whose changes become state."""

import collections
import copy
import dataclasses
import functools
import importlib
import os
import queue
import random
import subprocess
import threading
import time
import typing
import warnings
from functools import partial

import numpy as np
import pytest
import roneo as ro
from numpy.typing import NDArray
from plain_calls import check, check_calls

VECTORS = [np.array(x) for x in ([1.0, -2, 3], [-0.5, 0.25, -4], [2.0, 2, 0])]
ARRAY_CASES, OBJECT_CASES = [], []


def array_case(function):
    ARRAY_CASES.append(function)
    return function


def object_case(make):
    OBJECT_CASES.append(make)
    return make


@array_case
def filling(v):
    a, counts = np.eye(4), np.zeros(3, int)
    a[0, 2], a[1:, 3], a[2][0] = v[0], v, v[1]
    a[[0, 3], [1, 1]] = v[:2]
    a.flat[::5] += 1
    counts[:] = 1.7 * v
    counts[np.argmax(v)] += 10
    return a, counts


@array_case
def views_that_were_taken_before(v):
    a = np.arange(12.0).reshape(3, 4)
    row, column, flipped, kept = a[1], a.T[2], a[::-1, ::2], a.T.reshape(-1)
    a[:, 2] = v
    row *= v[0]
    flipped[0] -= 1
    return a, row, column, flipped, kept, 2 * column, np.vstack([row, row])


@array_case
def views_of_traced_arrays(v):
    y = np.outer(v, v)
    diagonal, t, copied, picked = np.diagonal(y), y.T, y.T.ravel(), y[np.argmin(v)]
    y += 1
    t[0, 1] = 7
    picked[2] = 0
    for row in y:
        row /= 2
    return y, diagonal, t, copied, picked


@array_case
def changing_an_argument(v):
    v[0] = v.sum()
    v[1:] *= 2
    return v[::-1]


@array_case
def masks(v):
    y = v.copy()
    y[y < 0] = 0
    y[v > 1] *= np.sqrt(v[v > 1])
    a = np.ones((3, 2))
    a[v < 0] = [5, 6]
    return y, a, v[v > 0].sum(), len(v[v < 0]), np.max(v[v != 2])


@array_case
def masks_beside_other_indices(v):
    a, b, rows = np.outer(v, v), np.zeros((3, 3)), v > 0
    b[rows, 1:] = a[rows, 1:] / np.linalg.norm(a[rows], axis=-1)[:, None]
    b[~rows, ...] = 7
    b[np.where(a > 3)] = -1
    b[..., 0] += 1
    return b, np.nonzero(rows)[0][-1], v[: np.argmax(v) + 1].mean(), a[np.argmin(v) :].sum()


class Binds:
    """A decorator that is no function."""

    def __init__(self, function):
        self.function = function

    def __get__(self, instance, owner):
        return partial(self.function, instance)


class Scaled(np.ndarray):
    def __new__(cls, items, unit):
        made = np.array(items).view(cls)
        made.unit = unit
        return made

    @Binds
    def __mul__(self, other):
        return Scaled(np.asarray(self) * np.asarray(other)[::-1], self.unit * other.unit)

    def normalise(self):
        self /= self.unit if self[0] > 0 else 1


@array_case
def a_subclass_of_numpys_array(v):
    product = Scaled(v, 2.0) * Scaled([1.0, 2, 3], v[1])
    product.normalise()
    return np.asarray(product), product.unit, isinstance(product, Scaled), typing.cast(NDArray[np.float64], v)


def add_to(total, x):
    total += x


@array_case
def functions_that_store(v):
    total, a, b = np.zeros(3), np.empty((3, 3)), v + 0
    add_to(total, v)
    np.multiply(total, 2, out=total)
    np.maximum(v, 0, total, where=v < 0)
    a.fill(1)
    np.fill_diagonal(a, v)
    np.matmul(a, v, out=a[0])
    np.add.at(total, [0, 0], v[:2])
    b.sort()
    return total, a, b


@array_case
def types_stay(v):
    small, single = np.array([200], np.uint8), np.ones(3, np.float32)
    small += (v[:1] * 0 + 200).astype(np.uint16)
    single += v
    return small, single, str(small.dtype), str(single.dtype)


@array_case
def one_array_or_another(v):
    a, b = np.zeros(3), v * 2
    chosen = a if v[0] > 0 else b
    chosen[1] = 9
    b += 1
    if v[2] > 0:
        a[2] = 4
    return a, b, chosen


@array_case
def one_list_or_another(v):
    a, b = [1, 2], [v[0], 4]
    (a if v[0] > 0 else b)[0] = v[1]
    return a, b


@array_case
def a_result_that_is_changed_after_another_return(v):
    if v[0] < 0:
        return v
    found = np.zeros(3)
    if v[1] < 0:
        return found
    found[0] = v[0]
    return found


@array_case
def insertion_sort(v):
    a = np.concatenate([v, -v])
    for i in range(1, 6):
        j = i
        while j > 0 and a[j - 1] > a[j]:
            a[j - 1], a[j] = a[j], a[j - 1]
            j -= 1
    return a


@array_case
def changed_in_place_and_then_replaced(v):
    x = first = np.ones(3)
    while x.sum() < 50:
        x += abs(v)
        x = x * 1.5
    return x, first


@array_case
def numpys_own_python(v):
    return (
        np.delete(v, 1),
        np.insert(v, 1, 5),
        np.r_[v, 1, v[0]],
        np.c_[v, v],
        np.polyder(v),
        np.atleast_3d(v),
    )


@pytest.mark.parametrize("function", ARRAY_CASES, ids=lambda function: function.__name__)
def test_arrays_change_as_numpys_do(function):
    check(function, *VECTORS)


def test_an_alias_that_a_rolled_loop_would_lose_is_refused():
    def best_so_far(v):
        x, best = v.copy(), v * 0
        while x[0] < 9:
            x += 1
            if x[1] < 3:
                best = x
        return best

    with pytest.raises(TypeError, match=r"\.copy\(\).*test_mutation"):
        ro.compile(best_so_far, VECTORS[0])


class Integrator:
    def __init__(self):
        self.total, self.gain = 0.0, 0.1

    def __call__(self, e):
        self.total += self.gain * e
        return e + self.total


@object_case
def an_attribute():
    return Integrator()


@object_case
def objects_in_a_list():
    stages = [Integrator(), Integrator()]
    return lambda x: [stage(x * k) for k, stage in enumerate(stages, 1)]


@object_case
def a_closure_and_a_captured_array():
    count, history, settings = 0, np.zeros(4), {"length": 4, "peak": 0}

    def step(x):
        nonlocal count
        history[count % settings["length"]] = x
        count += 1
        settings["peak"] = max(settings["peak"], x)
        return history[: settings["length"]].mean(), settings["peak"]

    return step


CALLS = 0


@object_case
def a_global():
    global CALLS
    CALLS = 0

    def step(x):
        global CALLS
        CALLS += x > 0
        return CALLS

    return step


class Thermostat:
    limit = 1
    __slots__ = ("__last", "mode")

    def __init__(self):
        self.mode, self.__last = "idle", None

    @property
    def is_heating(self):
        return self.mode == "heating"

    def step(self, x):
        slope = 0 if self.__last is None else x - self.__last
        self.__last = x
        if self.mode == "idle" and x < -self.limit:
            self.mode = "heating"
        elif self.is_heating and slope > 0:
            self.mode = "cooling" if x > 2 else "idle"
        elif self.mode == "cooling":
            self.mode = "idle"
        return self.mode, slope


@object_case
def a_state_machine():
    return Thermostat().step


class Lazy:
    count = 0

    def step(self, x):
        if not hasattr(self, "first"):
            self.first = x
        self.count += 1
        return getattr(self, "first", 0) * self.count


@object_case
def attributes_that_appear():
    return Lazy().step


@object_case
def windows():
    filling, full, shifted = collections.deque(maxlen=3), collections.deque([0.0] * 3, 3), [0, 0]

    def step(x):
        filling.append(x)
        full.appendleft(x)
        shifted.append(x)
        return (
            sum(filling) / len(filling),
            np.mean(filling),
            np.std(filling),
            filling[0],
            sorted(filling)[:1],
            np.median(full),
            shifted.pop(0),
        )

    return step


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: float = 0.0

    def __post_init__(self):
        if self.x > 1e6:
            raise ValueError("too far")

    def __add__(self, other):
        return Point(self.x + other.x, abs(self.y - other.y))


@object_case
def an_object_that_is_replaced():
    holder = Integrator()
    holder.point = Point(0.0)

    def step(x):
        if x > -1:
            holder.point += Point(x, 1)
        return dataclasses.replace(holder.point, y=copy.deepcopy(holder).point.y + 1)

    return step


class Slow:
    scale = 1.0

    @functools.cached_property
    def first_scale(self):
        return self.scale

    def step(self, x):
        self.scale += x
        return self.first_scale, Point(x) == Point(1.0)


@object_case
def a_cached_property():
    return Slow().step


@object_case
def keys_that_appear():
    counts = collections.defaultdict(int)

    def step(x):
        counts["high" if x > 0 else "low"] += 1
        return counts["high"], "low" in counts

    return step


@object_case
def in_place_and_then_replaced():
    holder = Integrator()
    holder.x = np.ones(2)

    def step(x):
        holder.x += x
        holder.x = holder.x[::-1] * 0.5
        return holder.x

    return step


@object_case
def a_default_that_changes():
    def step(x, memory=[0.0]):  # noqa: B006
        memory[0] += x
        return memory[0]

    return step


STEPS = [(x,) for x in (0.5, -2.0, -3.0, 2.5, 1.0, -1.5, 0.0, 4.0)]


@pytest.mark.parametrize("make", OBJECT_CASES, ids=lambda make: make.__name__)
def test_what_a_function_changes_is_state(make):
    check_calls(make, STEPS)


def test_state_is_named_by_its_path_and_the_object_is_left_alone(tmp_path):
    class Cascade:
        def __init__(self):
            self.loops, self.gains, self.log = {"inner": Integrator()}, np.ones(2, np.float32), []

        def step(self, e):
            self.gains[0] += 1
            self.log.append(e)
            return self.loops["inner"](e) * self.gains[0]

    cascade = Cascade()
    program = ro.compile(cascade.step, 0.0)
    assert sorted(map(str, program.states)) == ["gains: float32[2]", "loops.inner.total: float32"]
    assert (vars(cascade.loops["inner"]), cascade.gains.tolist(), cascade.log) == (
        vars(Integrator()),
        [1, 1],
        [],
    )
    program.export(tmp_path, "cascade")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "cascade.h"\nint main(void) { static cascade c; cascade_init(&c); c.in.e = 1;'
        'cascade_step(&c); cascade_step(&c); printf("%.3f %.3f", c.out.result, c.state.loops_inner_total); }'
    )
    subprocess.run(["gcc", "main.c", "cascade.o"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out", text=True) == "3.600 0.200"
    jitted = ro.jit(cascade.step)
    assert [jitted(1.0), jitted(1.0)] == pytest.approx([2.2, 3.6]) and cascade.log == [1, 1]


def test_a_failed_compile_leaves_the_object_alone():
    integrator = Integrator()
    with pytest.raises(TypeError):
        ro.compile(lambda e: np.unique(integrator(e)), 0.0)
    assert vars(integrator) == vars(Integrator())


def test_state_that_no_program_can_hold_is_refused():
    holder, history = Integrator(), []

    def growing(x):
        history.append(x)
        return sum(history)

    def aliased(x):
        holder.x += x
        holder.x = holder.y = holder.x - holder.y
        return holder.x

    holder.x, holder.y = np.ones(2), np.zeros(2)
    for function, words in (growing, "`history`.*maxlen"), (aliased, "`holder.x`.*copy"):
        with pytest.raises(TypeError, match=words):
            ro.compile(function, 0.0)


def test_augmented_assignment_updates_a_declared_state():
    def step(e):
        total, window = ro.state("total", 0.0), ro.state("window", ro.zeros(2))
        before = total
        if e > 0:
            total += e
        total *= 2
        window[0] += e
        return before, total, window[0]

    instance = ro.compile(step, 0.0).instance()
    assert [instance.step(e) for e in (1, -1, 1)] == [(0, 2, 1), (2, 4, 0), (4, 10, 1)]


def test_next_is_set_in_a_branch_and_in_a_scan():
    def peak(x):
        held = ro.state("held", 0.0)
        if x > held:
            held.next = x
        return held

    instance = ro.compile(peak, 0.0).instance()
    assert [instance.step(x) for x in (1, 3, 2, 0)] == [0, 1, 3, 3]
    scanned = ro.compile(lambda xs: ro.scan(lambda c, x: (c, peak(x)), 0, xs)[1], [0.0] * 4)
    assert scanned([1, 3, 2, 0]).tolist() == [0, 1, 3, 3]


def test_the_body_of_a_rolled_loop_may_change_nothing_outside():
    def leaky(x):
        total = 0.0

        def body(i, carry):
            nonlocal total
            total = total + x
            return carry

        ro.loop(4, body, 0)
        return total

    with pytest.raises(TypeError, match="outside itself"):
        ro.compile(leaky, 0.0)


def test_a_function_with_no_source_keeps_its_state():
    names = {}
    exec("class Sum:\n total = 0.0\n def add(self, x):\n  self.total += x\n  return self.total", names)  # noqa: S102
    check_calls(lambda: names["Sum"]().add, STEPS)
    with pytest.raises(TypeError, match="has no source"):
        ro.compile(eval("lambda x: 1 if x > 0 else 2"), 0.0)


@pytest.mark.parametrize("text", ["\ufeff{}", "# coding: latin-1\n{}", "\n\n{}\x0c\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_source_is_read_as_it_was_saved_and_only_while_it_is_current(text, line_end, tmp_path, monkeypatch):
    path = tmp_path / "saved.py"
    source = text.format(
        "def f(x):\n\treturn x + 1 if x > 0 else 0\ng, h = lambda x: max(x, 1), lambda x: min(x, 1)\n"
    )
    path.write_text(source, "utf-8", newline=line_end)
    spec = importlib.util.spec_from_file_location("saved", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert [ro.jit(one)(2.0) for one in (module.g, module.h)] == [2, 1]
    path.write_text(source.replace("x + 1", "x - 1"), "utf-8")
    with pytest.raises(TypeError, match="has changed since it was imported"):
        ro.compile(module.f, 0.0)


class Gains(typing.NamedTuple):
    p: float
    limits: tuple


def test_arguments_nest_and_keep_their_names(tmp_path):
    def control(point, gains, readings):
        u = gains.p * point.x + readings["gyro"][1] + readings["pair"][0] * readings["pair"][1]
        return min(max(u, gains.limits[0]), gains.limits[1]) if readings["mode"] == "on" else 0

    def arguments(x):
        return Point(x), Gains(2.0, (-1, 4.0)), {"gyro": VECTORS[1], "pair": (x, np.float64(3)), "mode": "on"}

    check(control, arguments(0.25), arguments(-2.0), arguments(3.0), tolerance=1e-6)
    program = ro.compile(control, *arguments(0.0))
    assert [port.name for port in program.inputs[:5]] == [
        "point.x",
        "point.y",
        "gains.p",
        "gains.limits.0",
        "gains.limits.1",
    ]
    program.save(tmp_path / "control.img")
    assert ro.load(tmp_path / "control.img").simulate(
        {"x": [0.25, 3], "y": 0}, *arguments(0.25)[1:]
    ).tolist() == [1.5, 4]
    program.export(tmp_path, "control")
    assert "float point_x;" in (tmp_path / "control.h").read_text()
    with pytest.raises(TypeError, match="`readings.gyro`"):
        program(*arguments(0.0)[:2], {})


def test_jit_stores_to_its_arguments():
    def advance(state, items):
        state["x"] += state["v"]
        items[0] = state["x"]

    check(advance, ({"x": 1.0, "v": 2.0}, [0.0, 1.0]))
    with pytest.raises(TypeError, match="pass a copy"):
        ro.jit(lambda a, b: add_to(a, b[::-1]))(VECTORS[0], VECTORS[0])


GAIN = 2.0


def test_jit_is_never_stale(monkeypatch):
    holder, table, large, offsets, shape = Integrator(), np.ones(3), np.zeros(100_000), [1.0], 2

    helper = abs

    def function(x):
        return (
            helper(x) * GAIN * holder.gain
            + table @ table
            + large[7]
            + sum(offsets)
            + np.ones(shape).sum()
            + Lazy.count
        )

    jitted = ro.jit(function)
    for turn in range(3):
        for change in (
            lambda: monkeypatch.setitem(globals(), "GAIN", GAIN + 1),
            lambda: setattr(holder, "gain", holder.gain * 2),
            partial(table.__imul__, 2),
            lambda: large.__iadd__(1),
            lambda: offsets.append(3.0),
            lambda: offsets.reverse() or offsets.__setitem__(0, offsets[0] + 1),
            lambda: monkeypatch.setattr(Lazy, "count", Lazy.count + 1),
        ):
            change()
            assert jitted(1.5) == pytest.approx(function(1.5))
        shape, table = shape + 1, table + 1
        helper = partial(max, turn + 2)
        assert jitted(1.5) == pytest.approx(function(1.5))


def test_jit_sees_into_the_objects_of_libraries(monkeypatch):
    stop, curve, flags, holder = threading.Event(), np.poly1d([1.0, 2]), bytearray(1), Lazy()

    def function(x):
        return (
            x * stop.is_set() + curve(2.0) + flags[0] + len(os.environ.get("RONEO_TEST", "")) + holder.step(0)
        )

    holder.step = abs
    jitted = ro.jit(function)
    for change in (
        stop.set,
        partial(curve.coeffs.fill, 3),
        partial(flags.__setitem__, 0, 7),
        partial(monkeypatch.setenv, "RONEO_TEST", "abc"),
        partial(setattr, holder, "step", np.cos),
    ):
        before = jitted(1.5)
        change()
        assert before != jitted(1.5) == function(1.5)


def test_a_queue_is_refused_and_left_full():
    for waiting in queue.Queue(), queue.SimpleQueue():
        waiting.put(7)
        with pytest.raises(TypeError, match="test_mutation"):
            ro.compile(lambda x, waiting=waiting: x + waiting.get_nowait(), 0.0)
        assert waiting.qsize() == 1


def test_a_value_that_keeps_changing_is_not_compiled_again_each_time():
    holder = Integrator()
    jitted = ro.jit(lambda x: holder.gain * x)
    for holder.gain in np.linspace(0, 1, 30).tolist():
        assert jitted(2.0) == 2 * holder.gain
    assert len(jitted.programs) == 2


def test_pythons_numbers_are_weak_in_jit():
    assert (
        ro.jit(lambda a: a * a)(100000) == 10_000_000_000
        and ro.jit(lambda t: t + 0.001)(1.7e9) == 1700000000.001
    )
    scale = ro.jit(lambda x, k: x * k)
    for x, k in (
        (np.ones(2, np.float32), 0.1),
        (np.ones(2, np.float32), 3),
        (np.ones(2, np.int8), 3),
        (np.ones(2, np.int32), 0.5),
    ):
        assert scale(x, k).dtype == (x * k).dtype
    with pytest.raises(OverflowError):
        scale(np.ones(2, np.int8), 300)
    assert [port.dtype for port in ro.compile(lambda a, b: a * b, 1, 1.0).inputs] == ["int32", "float32"]


def test_single_precision_on_request():
    def rotate(angle):
        return np.array([[np.cos(angle), -1], [np.sqrt(2), 1j.imag]]) @ np.linalg.solve(
            np.eye(2) * angle, np.ones(2)
        )

    with pytest.warns(
        RuntimeWarning, match=f"cortex-m4f.*test_mutation.py:{rotate.__code__.co_firstlineno + 1}"
    ):
        ro.compile(rotate, 0.0, target="cortex-m4f")
    with warnings.catch_warnings(action="error"):
        ro.compile(rotate, 0.0, target="cortex-m7")
        stages = ro.stages(rotate, np.float64(0), target="cortex-m4f", precision="float32")
    assert "float64" not in stages.graph and "float32" in stages.graph
    assert ro.compile(rotate, 0.0, precision="float32")(0.5) == pytest.approx(rotate(0.5), 1e-6)


def test_a_tiny_constant_still_guards_in_single_precision():
    assert ro.compile(lambda x: x / (abs(x) + 1e-300), np.float64(0), precision="float32")(0.0) == 0


def test_random_numbers_are_drawn_at_each_step():
    def noisy(x):
        total = 0.0
        while x > 0:
            total, x = total + rng.normal(), x - 1
        return np.random.randn(), random.random(), total

    rng = np.random.default_rng(1)
    instance = ro.compile(noisy, 0.0).instance()
    draws = np.array([instance.step(4) for _ in range(2000)])
    assert draws.std(0) == pytest.approx([1, 12**-0.5, 2], 0.1)
    jitted, twin = ro.jit(lambda x: x + rng.normal(size=2)), copy.deepcopy(rng)
    assert [jitted(0.0).tolist() for _ in range(3)] == twin.normal(size=(3, 2)).tolist()


def test_only_jit_has_a_clock():
    with pytest.raises(TypeError, match="no clock"):
        ro.compile(lambda x: x + time.monotonic(), 0.0)
    jitted = ro.jit(lambda x: x + time.monotonic())
    assert jitted(0.0) <= time.monotonic() <= jitted(0.0)
