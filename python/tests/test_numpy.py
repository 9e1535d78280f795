"""Functions that are written for NumPy give NumPy's results."""

import numpy as np
import pytest
import roneo as ro
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp


def agree(found, expected, tolerance=0.0):
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            agree(*pair, tolerance)
        return
    assert np.shape(found) == np.shape(expected)
    if np.ndim(expected):
        assert found.dtype == expected.dtype
    if tolerance:
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(found, expected)


def check(function, *arrays, tolerance=0.0):
    with np.errstate(all="ignore"):
        expected = function(*arrays)
    agree(ro.jit(function)(*arrays), expected, tolerance)


INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float32", "float64"]
EXACT = "add subtract multiply floor_divide remainder minimum maximum less equal greater_equal logical_xor"


@st.composite
def operands(draw, dtypes):
    shapes = draw(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=9))
    dtype = draw(st.sampled_from(dtypes))
    return [draw(hnp.arrays(dtype, shape)) for shape in shapes.input_shapes]


@settings(max_examples=150)
@given(st.sampled_from(EXACT.split()), operands(INTEGERS + FLOATS))
def test_arithmetic_is_exact(name, arrays):
    check(getattr(np, name), *arrays)


@settings(max_examples=60)
@given(st.sampled_from(["bitwise_and", "bitwise_xor", "left_shift", "right_shift"]), operands(INTEGERS))
def test_bits_are_exact(name, arrays):
    check(getattr(np, name), *arrays)


@settings(max_examples=100)
@given(st.data(), hnp.array_shapes(max_dims=3, max_side=5))
def test_any_index_picks_numpys_elements(data, shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True) | hnp.integer_array_indices(shape))
    check(lambda x: x[key], x)
    added = x.copy()
    np.add.at(added, key, 100)
    agree(ro.jit(lambda x: x.at[key].add(100))(x), added)


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_chains_of_small_updates_of_a_large_array(seed):
    rng = np.random.default_rng(seed)

    def block(rows, columns):
        top, left, step = rng.integers(20), rng.integers(30), rng.choice([1, 1, 2])
        return slice(top, top + rows * step, step) if rows else top, slice(
            left, left + columns
        ) if columns else left

    def link():
        lengths = rng.choice([0, 0, 1, 3, 9], 2)
        keys = [block(*lengths), block(*lengths)] if rng.random() < 0.7 else list(rng.integers(40, size=2))
        return *keys, rng.random() < 0.3

    links = [link() for _ in range(8)]

    def chain(x, updated):
        parts = []
        for read, written, is_transposed in links:
            parts.append(np.sin(x[read]) * x[read])
            x = updated(x.T if is_transposed else x, written, parts[-1] + np.sum(parts[len(parts) // 2]))
        return x

    def copied(x, key, value):
        x = x.copy()
        x[key] = value
        return x

    def traced(x):
        y = ro.loop(2, lambda i, x: chain(x, set_at), chain(x, set_at))
        return y, np.sum(ro.grad(np.sum(np.sin(y)), x) * direction)

    def set_at(x, key, value):
        return x.at[key].set(value)

    def plain(x):
        return chain(chain(chain(x, copied), copied), copied)

    x, direction = rng.normal(size=(2, 40, 40)) * 0.1
    slope = np.sum(np.sin(plain(x + 1e-30j * direction))).imag * 1e30
    agree(ro.jit(traced)(x), (plain(x), slope), 1e-6)


@settings(max_examples=100)
@given(
    st.data(),
    st.sampled_from(
        ["sum", "prod", "mean", "min", "max", "argmin", "argmax", "any", "all", "var", "std", "median"]
    ),
)
def test_reductions(data, name):
    x = data.draw(hnp.arrays("float64", hnp.array_shapes(max_side=9), elements=st.integers(-3, 3)))
    axis, keepdims = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1)), data.draw(st.booleans())
    check(lambda x: getattr(np, name)(x, axis, keepdims=keepdims), x, tolerance=1e-12)


def accumulated(a, b, v):
    total = np.zeros(4)
    for row in a:
        total += row * v
    return total


# `a` is 4 by 4, `b` 4 by 3, and `v` has 4 elements.
FORMULAS = """
np.sin(a) * np.exp(-abs(v)) + np.arctan2(a, v) - np.hypot(a, 2) + np.tanh(v) ** 3 + 2 ** a
np.where(a > 0, np.sqrt(abs(a)), -a), np.clip(a, -0.5, v * v), np.clip(a, None, 0), a.clip(min=0)
np.select([a > 1, a > 0], [a, -a], 7), np.round(a, 1), np.around(a * 100, -1), np.fix(a), np.sinc(a)
np.nan_to_num(np.log(a)), np.isclose(a, a.T), np.allclose(a, a), np.array_equal(a, a.T), divmod(a, 0.3)
a @ b, v @ b, a @ v, v @ v, np.dot(a, b), a.dot(v), np.inner(a, a), np.outer(v, b), np.vdot(b, b), np.dot(2, v)
np.tensordot(a, b, 1), np.tensordot(a, b, (0, 0)), np.kron(b, v), np.cross(b[0], b[1]), np.vecdot(a, v)
np.einsum("ij,jk", a, b), np.einsum("ii", a), np.einsum("ii->i", a), np.einsum("i,ij,j", v, a, v)
np.einsum("bij,bjk->kbi", b.reshape(2, 3, 2), a.reshape(2, 2, 4)), np.einsum("ij,ij->", a, a[:1]), np.einsum(",i", v[0], v)
np.einsum("...i,i->...", a, v), np.einsum("ij,ik->ikj", a, b), np.einsum("ij->j", b), np.trace(a, 1)
np.linalg.solve(a, v), np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), np.linalg.matrix_power(a, 3)
np.linalg.cholesky(a @ a.T + np.eye(4)), np.linalg.cholesky(a @ a.T, upper=True), np.linalg.multi_dot([a, a, b])
np.linalg.norm(v), np.linalg.norm(a, "fro"), np.linalg.norm(a, np.inf), np.linalg.norm(b, 1, axis=1)
b.T, b.reshape(2, -1), b.reshape((3, 4), order="F"), b.ravel(), b.flatten("F"), b.mT, b.transpose(1, 0), a.diagonal(1)
np.moveaxis(b[None], 0, -1), np.expand_dims(v, (0, 2)), np.squeeze(b[:1]), np.swapaxes(b, 0, 1), np.atleast_2d(v)
np.concatenate([a, b], 1), np.stack([v, v], 1), np.hstack([v, 1.5]), np.vstack([a, v]), np.column_stack([b, v])
np.block([[a, b], [b.T, np.eye(3)]]), np.append(b, v), np.split(a, 2), np.array_split(v, 3), np.split(b, [1], 1)
np.flip(b), np.fliplr(b), np.roll(b, 2), np.roll(b, (1, -1), (0, 1)), np.tile(v, (2, 2)), np.repeat(v, [1, 0, 2, 3])
np.pad(b, 1), np.pad(v, (2, 1), "edge"), np.pad(b, 2, "reflect"), np.pad(v, 1, constant_values=(1, 2))
np.diff(b, 2, 0), np.diag(v), np.diag(a, -1), np.tril(a), np.triu(b, 1), np.broadcast_to(v, (2, 4)), np.meshgrid(v, b[0])
np.cumsum(b), np.cumprod(b, 1), np.sort(b, 0), np.argsort(v), np.ptp(a, 1), np.average(b, 0, v), np.std(b, ddof=1)
np.take(v, [3, 0]), np.take_along_axis(b, np.argsort(b), 1), v[np.argmax(v)], a[[0, 2]], np.count_nonzero(a > 0, 0)
np.convolve(v, b[0]), np.correlate(v, b[0], "same"), np.polyval(v, b), np.trapezoid(b, v, axis=0), np.trapezoid(v)
np.interp(a, [-1, 0, 2], v[:3]), np.interp(v, np.sort(v), v, right=9), np.searchsorted(np.sort(v), b)
np.add.reduce(a), np.maximum.accumulate(b), np.multiply.outer(v, b), np.subtract.reduce(v), np.add.accumulate(v)
np.zeros_like(b), np.full_like(v, 3), np.linspace(v[0], v[1], 5), np.lib.stride_tricks.sliding_window_view(v, 2)
np.real(a * 1j + v), np.angle(a + 1j), (a + 2j).conj().imag, (a * 9).astype(np.int16), a.view(np.int64), np.ndim(a)
np.array([v[0] * 2, v[1], 3.0]), np.array([[v[0], 0], [1, v[1]]]) @ v[:2], np.sin(np.asarray(v)), np.float64(2) * v
np.sum(a, 0, None, None, True), np.sum(a, where=v > 0, initial=2), np.mean(a, 1, where=v > 0), a.prod(where=a > 0)
np.max(a, 0, initial=0.5), np.min(a, where=a > 0, initial=9), np.max(a[:0], 0, initial=1), np.all(a > 0, where=v > 0)
np.diff(a, prepend=0, append=b), np.take(v, [-6, 5], mode="wrap"), np.take(v, [-1, 5], mode="clip"), np.std(v, correction=1)
np.cross(b.T, a[1:], axis=0), np.zeros_like(v, order="C"), np.copy(v, subok=False), np.atleast_1d(v[0], v), np.pad(v > 0, 1)
np.less(v, 0, dtype=bool), np.abs(v + 1j, dtype=float), np.linspace(-v[0], 9, 5, dtype=int), np.isscalar(v[0]), np.isscalar(v)
np.logaddexp.reduce(b.ravel()), np.hypot.reduce(b[:0]), np.add.reduce(a, 1, keepdims=True), list(reversed(v)), v.nbytes
np.linalg.norm(b, 3, 0), np.linalg.norm(v, -2), np.linalg.norm(v, 0), np.linalg.norm(b[:0], 3, 0), np.linalg.norm(b, -1)
accumulated(a, b, v), sum(v), a.sum(0), a.max(1), a.size, len(b), np.shape(b)[1], v.dtype == np.float64
"""


def normal(seed):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape) for shape in [(4, 4), (4, 3), 4]]


@pytest.mark.parametrize("formula", FORMULAS.strip().splitlines())
def test_formulas(formula):
    check(eval(f"lambda a, b, v: ({formula},)"), *normal(1), tolerance=1e-11)


def floats_in(results):
    if isinstance(results, tuple | list):
        return [x for result in results for x in floats_in(result)]
    if isinstance(results, np.ndarray) and results.dtype == object:
        return [ro.array(results)]
    return [results] if getattr(results, "dtype", None) == np.float64 else []


@pytest.mark.parametrize("formula", FORMULAS.strip().splitlines())
def test_formulas_have_the_slopes_of_finite_differences(formula):
    function, point, direction = eval(f"lambda a, b, v: ({formula},)"), normal(1), normal(2)

    def losses(*arrays):
        return [np.sum(np.sin(x * 0.3)) for x in floats_in(function(*arrays))]

    def slopes(*arrays):
        def backward(y):
            return sum(np.sum(g * d) for g, d in zip(ro.grad(y, arrays), direction, strict=True))

        return [(backward(y), ro.jvp(y, arrays, direction)) for y in losses(*arrays)]

    with np.errstate(all="ignore"):
        after, before = (
            losses(*(x + h * d for x, d in zip(point, direction, strict=True))) for h in (1e-7, -1e-7)
        )
    agree(ro.jit(slopes)(*point), [[(p - q) / 2e-7] * 2 for p, q in zip(after, before, strict=True)], 1e-4)


# `u` is `uint8` and `i` is `int8`.
@pytest.mark.parametrize(
    "formula",
    [
        "np.isclose(u, u[::-1], atol=5), np.isclose(u, u + 1, atol=2), np.isclose(i, -i, rtol=0.1)",
        "np.average(u, weights=u), np.average(i, weights=u), np.mean(u, where=i < 9)",
        "np.clip(u, -5, 300), np.clip(i, -500, 2), np.sum(u, initial=1000), np.max(i, initial=5, where=i < 0)",
        "np.searchsorted(np.sort(u), 300), np.searchsorted(np.float32([2**24]), i.astype(np.int32) + 2**24 - 2)",
        "np.cumsum(u, dtype=np.uint8), np.add.accumulate(i, dtype=np.int8), np.cumprod(u, dtype=float)",
        "np.logical_xor.reduce(u[:1]), np.bitwise_and.reduce(u[:0]), np.concatenate([u, i], dtype=float)",
    ],
)
def test_small_integers_wrap_only_where_numpys_do(formula):
    check(
        eval(f"lambda u, i: ({formula},)"),
        np.uint8([3, 1, 255, 0]),
        np.int8([3, -1, 127, -128]),
        tolerance=1e-6,
    )


def test_sinc_has_its_derivatives_near_zero():
    slope, curvature = ro.jit(lambda x: (ro.grad(np.sinc(x), x), ro.hessian(np.sinc(x), x)))(1e-6)
    assert (slope, curvature) == pytest.approx((-1e-6 * np.pi**2 / 3, -(np.pi**2) / 3), rel=1e-6)
    check(np.sinc, np.linspace(-0.1, 0.1, 21), tolerance=3e-16)


def test_einsum_does_not_hold_all_terms_of_a_stack_of_products():
    program = ro.compile(
        lambda x: np.einsum("bij,bjk->bik", x, x), np.ones((100, 200, 200), np.float32), target="x86_64-v3"
    )
    assert program.report.frame_bytes < 3 * 4 * 100 * 200 * 200


@pytest.mark.parametrize("length", [3, 700])
def test_arrays_pass_in_any_layout(length):
    function = ro.jit(lambda x: x * 2 + 1)
    x = np.arange(4 * length, dtype=np.float32).reshape(4, length)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for layout in (
        x,
        np.asfortranarray(x),
        x[::-1, ::-1],
        x.astype(">f4"),
        unaligned,
        np.broadcast_to(x[0], x.shape),
    ):
        agree(function(layout), (layout * 2 + 1).astype(np.float32))
    assert len(function.programs) == 1
    first = function(x)
    function(-x)
    agree(first, x * 2 + 1)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "longlong", "bool", "complex64", "complex128"])
def test_each_type_passes_in_and_out(dtype):
    function = ro.jit(lambda scalar, small, large: (scalar, small[::-1], large[::-1]))
    numbers = (np.arange(3000) * (1 + 2j if "complex" in dtype else 3) + 1).astype(dtype)
    for length in 0, 3, 3000:
        for _ in "compiled", "found again":
            agree(
                function(numbers[5], numbers[:2], numbers[:length]),
                (numbers[5], numbers[1::-1], numbers[:length][::-1]),
            )
    assert ro.compile(lambda x: x, 0.0)(np.float64(0.1)) == np.float32(0.1)


@pytest.mark.parametrize("name", ["unique", "roots"])
def test_an_unsupported_function_is_refused_by_name(name):
    with pytest.raises(TypeError, match=f"numpy.{name}"):
        ro.compile(eval(f"np.{name}"), np.ones(2))


def test_constants_are_computed_at_once_in_their_own_kind():
    assert ro.sin(0.5) == np.sin(0.5) and type(ro.sin(0.5)) is float
    assert (ro.power(2, -1), ro.divide(1, 3), ro.add(2**40, 1)) == (0.5, 1 / 3, 2**40 + 1)
    agree(ro.clamp(np.float32([-2, 0.1]), -1, 1), np.float32([-1, 0.1]))
    assert np.unique(ro.array([2, 1, 2])).tolist() == [1, 2]


def test_bare_numbers_take_the_type_that_they_meet():
    weights = ro.array([0.1, 0.2]) / 3
    for dtype in np.float32, np.float64:
        agree(ro.jit(lambda x: x * weights)(np.ones(2, dtype)), (np.array([0.1, 0.2]) / 3).astype(dtype))
    agree(ro.jit(lambda x: ro.zeros(2).at[1].set(x))(np.float64(0.1)), np.array([0, 0.1]))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_a_weight_that_hangs_over_the_end_of_a_convolution_has_no_say(mode, odd):
    signal = np.arange(1.0, 40)
    for taps, position in [(1, 0), (2, 0), (2, 1), (5, 0), (6, 4), (39, 38)]:
        weights = np.arange(2.0, taps + 2)
        weights[position] = odd
        check(lambda a, b: (np.convolve(a, b, mode), np.correlate(b, a, mode)), signal, weights)


def run_lines(lines):
    names = {"np": np}
    exec("def f(m):\n " + lines.replace("; ", "\n "), names)  # noqa: S102
    return names["f"]


@pytest.mark.parametrize(
    "lines",
    [
        "a = np.zeros(2); b = a; b += m[0]; return a",
        "a = np.zeros((2, 2)); r = a[0]; r += m[0]; return a",
    ],
)
def test_with_no_source_a_change_to_numpys_array_that_would_be_lost_is_an_error(lines):
    with pytest.raises(TypeError, match="x = x . y"):
        ro.compile(run_lines(lines), np.eye(2))


@pytest.mark.parametrize(
    "lines",
    [
        "m += 1; m *= m; m @= m.T; return m",
        "a = m.copy(); b = m.flatten(); c = m[[0]]; s = m[0, 0]; m += 1; return a, b, c, s, m",
        "r = m[0]; r /= 2; return m",
        "for r in m: r /= 2; return 0, m",
        "a = m; a += 1; return m + 1",
        "t = m.T[1:]; m *= 2; return t",
        "a, b = np.split(m.ravel(), 2); c = m[0]; a -= 1; return c",
        "r = m[np.argmax(m[0])]; r += 1; return m",
        "r = m; for _ in range(2000): r = r[:]; r += 1; return m",
        "a = np.zeros(2); a += m[0]; return a",
        "p, v = m; v += 1; p += v; return p, v",
        "s = t = m[0, 0]; s += 1; s /= 2; return s, t, m",
    ],
)
def test_with_no_source_other_changes_in_place_give_numpys_results(lines):
    agree(ro.jit(run_lines(lines))(np.eye(2) + 1), run_lines(lines)(np.eye(2) + 1))
