"""Each mistake raises the usual exception, and names the user's line."""

import contextlib
import copy
import math
import pickle

import numpy as np
import pytest
import roneo as ro


def set_twice(x):
    state = ro.state("s", 0.0)
    state.next = x
    setattr(state, "next", x)  # noqa: B010


def set_next(state, x):
    state.next = x
    return x


def escape():
    def throw(x):
        raise KeyError(x)

    with pytest.raises(KeyError) as caught:
        ro.compile(throw, 0.0)
    return caught.value.args[0]


ESCAPED = escape()


def from_a_loop(x):
    kept = []
    ro.loop(2, lambda i, c: kept.append(c + i) or c, x)
    return kept[0] + 1


WHILE_TRACING = [
    (lambda x, v: list(range(x.astype(int))), TypeError, "`for` statement"),
    (lambda x, v: v[: x.astype(int)], TypeError, "depends on the data"),
    (lambda x, v: v + ro.zeros(2), ValueError, r"\(3,\).*\(2,\)"),
    (lambda x, v: v @ np.ones((2, 2)), ValueError, r"\(3,\).*\(2, 2\)"),
    (lambda x, v: v[3], IndexError, "3"),
    (lambda x, v: v[v > 0], (TypeError, IndexError, ValueError), "where"),
    (lambda x, v: np.interp(x, v, v, period=1), TypeError, "`numpy.interp` with `period`"),
    (lambda x, v: np.average(v, 0, v, True), TypeError, "`numpy.average` with `returned`"),
    (lambda x, v: np.add(v, v, where=v > 0), TypeError, "`numpy.add` with `where`"),
    (lambda x, v: np.einsum("ii", v[None]), ValueError, "not square"),
    (lambda x, v: v.astype(int).at[0].set(x), TypeError, "astype"),
    (lambda x, v: x.astype("int8") + 300, OverflowError, "300"),
    (lambda x, v: x + 10**50, OverflowError, "does not fit"),
    (lambda x, v: x << 1, TypeError, "astype"),
    (lambda x, v: x.astype("float16"), TypeError, "float16"),
    (lambda x, v: ro.min(x, 1), TypeError, "`minimum` or `maximum`"),
    (lambda x, v: ro.atan2(x=x, y=1), TypeError, "by position"),
    (lambda x, v: ro.sin(x, x), TypeError, "1 operand"),
    (lambda x, v: ro.sin("text"), TypeError, "str"),
    (lambda x, v: ro.array([[x], [x, x]]), ValueError, "differ in length"),
    (lambda x, v: ro.zeros((10**6, 10**6)), ValueError, "limit"),
    (lambda x, v: ro.state("a", 0) + ro.param("a", 0), ValueError, "`a`"),
    (lambda x, v: set_twice(x), RuntimeError, "twice"),
    (lambda x, v: set_next(x, x), RuntimeError, "only a state"),
    (lambda x, v: set_next(ro.state("s", np.float32(0)), x.astype(float)), TypeError, "astype"),
    (lambda x, v: ro.loop(x.astype(int), lambda i, c: c, x), TypeError, "`until`"),
    (lambda x, v: ro.loop(2, lambda i, c: c[0], (x, x)), TypeError, "structure"),
    (lambda x, v: ro.cond(x > 0, lambda: x, lambda: (x, x)), TypeError, "structure"),
    (lambda x, v: ro.cond(x > 0, lambda: {"a": x}, lambda: {"b": x}), TypeError, "structure"),
    (lambda x, v: ro.scan(lambda c, r: (c, r), x, (v, v[1:])), ValueError, "one length"),
    (lambda x, v: from_a_loop(x), TypeError, "outside itself"),
    (lambda x, v: x + ESCAPED, RuntimeError, "after its function"),
    (lambda x, v: ro.compile(lambda y: x + y, 0.0), RuntimeError, "two programs"),
    (lambda x, v: ro.compile(ro.sin, 0.0)(x), TypeError, "takes numbers"),
    (lambda x, v: ro.grad(x, ro.zeros(2)), TypeError, "variable"),
]


@pytest.mark.parametrize(("function", "kind", "words"), WHILE_TRACING)
def test_while_tracing(function, kind, words):
    with pytest.raises(kind, match=words) as caught:
        ro.compile(function, 0.0, ro.zeros(3))
    line = [entry.lineno + 1 for entry in caught.traceback if str(entry.path) == __file__][-1]
    assert f"{__file__}:{line}" in str(caught.value)


def scaled(n, v):
    return v * n * ro.param("gain", 1)


def compiled(*values, arch="native"):
    target = ro.Target(arch)
    target.compile(*values)
    return target


V = np.ones(3, np.float32)

WHILE_RUNNING = [
    (lambda p: p(1), TypeError, "2 inputs.*given 1"),
    (lambda p: p.instance().step(1, V, 2), TypeError, "2 inputs.*given 3"),
    (lambda p: p(1, w=V), TypeError, "w by name"),
    (lambda p: p(1.5, V), TypeError, "`n` holds int32"),
    (lambda p: p.instance().step(np.float32(1), V), TypeError, "`n` holds int32"),
    (lambda p: p(2**31, V), OverflowError, "2147483648"),
    (lambda p: p(np.int64(2**40), V), OverflowError, "does not fit"),
    (lambda p: p(1, np.ones(4)), ValueError, r"\(3,\).*\(4,\)"),
    (lambda p: p(1, 1.0), ValueError, r"\(3,\).*\(\)"),
    (lambda p: p("1", V), TypeError, "str"),
    (lambda p: p(1, V * 1j), TypeError, "complex"),
    (lambda p: p(1, np.ma.array(V, mask=[0, 1, 0])), TypeError, "masked"),
    (lambda p: p.batch([1, 2], [V] * 3), ValueError, "differ in length"),
    (lambda p: p.batch([1], [V], params={"gian": 1}), KeyError, "gain"),
    (lambda p: p.simulate([0.5], [V]), TypeError, "`n` holds int32"),
    (lambda p: p.instance().params.update(gain=0.5), TypeError, "`gain` holds int32"),
    (lambda p: ro.compile(ro.sin, 2**40), OverflowError, "does not fit"),
    (lambda p: ro.compile(ro.sin, 0.0, target="cortex-m4f")(0.0), RuntimeError, "cortex-m4f"),
    (lambda p: ro.compile(ro.sin, 0.0, target="cortex-m44"), ValueError, "cortex-m4f"),
    (lambda p: ro.compile(ro.sin, 0.0, math="quick"), ValueError, "fast"),
    (lambda p: ro.state("s", 0.0), RuntimeError, "compile"),
    (lambda p: ro.jit(lambda x: x + ro.state("s", 0.0))(1.0), RuntimeError, "instance"),
    (lambda p: ro.load("no-such-image"), FileNotFoundError, "no-such-image"),
    (lambda p: ro.load(__file__), ValueError, "not a Roneo image"),
    (lambda p: ro.Target().run(), RuntimeError, "`compile` first"),
    (lambda p: compiled(y := ro.value(1) + 1).read_value(y), RuntimeError, "`run` first"),
    (lambda p: compiled(ro.value(1) + 1, arch="armv7").run(), RuntimeError, "QEMU"),
    (lambda p: compiled(1.0), ValueError, "nothing to compile"),
    (lambda p: compiled((x := ro.value(1)) + 1).write_value(x, 1.9), TypeError, "int32"),
    (lambda p: compiled((x := ro.value(1)) + 1).write_value([x], [1, 2]), ValueError, "2 numbers"),
]


@pytest.mark.parametrize(("action", "kind", "words"), WHILE_RUNNING)
def test_while_running(action, kind, words):
    with pytest.raises(kind, match=words) as caught:
        action(ro.compile(scaled, 1, V))
    assert __file__ in str(caught.value)


def test_a_trace_survives_an_error_in_a_loop():
    def function(x):
        with pytest.raises(ZeroDivisionError):
            ro.loop(2, lambda i, c: 1 // 0, x)
        return x + 1

    assert ro.jit(function)(1) == 2


def test_odd_arguments_raise_and_do_not_crash():
    cycle = []
    cycle.append(cycle)
    odd = [None, "text", cycle, object(), -(2**63), 2**63 - 1, math.nan, (), {}, np.array(["a"]), ro.zeros(0)]
    functions = [
        f
        for name in dir(ro)
        if type(f := getattr(ro, name)) is type(set_next) and name not in ("use_catalogue", "save_runner")
    ]
    assert len(functions) > 100

    def attempt(x):
        for function in functions:
            for strange in odd:
                for arguments in (strange,), (x, strange), (x, 1, strange):
                    # A panic is no `Exception`.
                    with contextlib.suppress(Exception):
                        function(*arguments)
        return x

    # Rewritten code could not pass over a refusal.
    attempt.__code__ = attempt.__code__.replace(co_filename="<no source>")
    assert ro.compile(attempt, np.eye(2))(np.eye(2)).trace() == 2


def test_traced_values_copy_and_do_not_pickle():
    x = ro.value(1.0)
    assert copy.deepcopy([x])[0] is x and "float32" in repr(x) and "compiled" in repr(ESCAPED)
    with pytest.raises(TypeError):
        pickle.dumps(x)
    assert pickle.loads(pickle.dumps(ro.vector([0.1, 2]))).values == (0.1, 2)
