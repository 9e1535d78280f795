"""Derivatives where the chain rule alone goes wrong, against mpmath and closed forms."""

import mpmath
import numpy as np
import pytest
import roneo as ro


def every_way(y, x):
    """The slope of a scalar, in each mode."""
    return ro.grad(y, x), ro.jvp(y, x, 1.0), ro.jacobian(ro.array([y, y]), x)[0]


GATHERS = [
    lambda x, i: x[[0, 2]],
    lambda x, i: x[np.array([True, False, True])],
    lambda x, i: np.take(x, [2, 1, 0])[::-2],
    lambda x, i: x[ro.array([i - 2, i])],
    lambda x, i: x[np.argsort(x)][[0, 2]],
    lambda x, i: ro.array([x[i - 2], x[i]]),
    lambda x, i: np.pad(x, 1)[[1, 3]],
    lambda x, i: np.pad(x, 1)[1::2],
]


@pytest.mark.parametrize("gather", GATHERS)
def test_gathered_elements_are_the_variables_that_they_came_from(gather):
    def slopes(x, i):
        part = gather(x, i)
        y = np.sum(x**2) + 10 * np.sum(part)
        whole, both = ro.grad(y, [x, part])
        return (
            ro.grad(y, part),
            both,
            ro.jacobian(ro.array([y]), part)[0],
            whole[::2],
            ro.jvp(y, part, [1.0, 2.0]),
        )

    *gradients, along = ro.jit(slopes)([1.0, 2.0, 3.0], 2)
    assert (np.array(gradients).tolist(), along) == ([[12, 16]] * 4, 44)


def test_each_copy_of_a_repeated_element_keeps_its_own_uses():
    def slopes(x):
        twice = x[[1, 1]]
        return ro.grad(twice @ [3.0, 5.0], twice), ro.grad(twice @ [3.0, 5.0] + x @ x, twice)

    assert np.array(ro.jit(slopes)([1.0, 2.0])).tolist() == [[3, 5], [7, 9]]


@pytest.mark.parametrize(
    "formula",
    [
        "1.0*x",
        "x/1",
        "x-0",
        "x+-0.0",
        "x**1",
        "x**1.0",
        "np.maximum(x,x)",
        "np.where(True,x,-x)",
        "np.where(x>0,x,x)",
        "abs(x)",
        "np.sum(x[None])",
        "np.mean(x[None])",
        "np.max(x[None])",
        "np.cumsum(ro.array([x,1]))[0]",
        "np.dot(x[None],[1.0])",
        "np.linalg.det(x[None,None])",
        "np.float32(1)*x",
        "ro.loop(0,np.add,x)",
    ],
)
def test_a_result_that_equals_its_operand_is_a_value_of_its_own(formula):
    def slopes(x):
        x = abs(x)
        v = eval(formula, {"np": np, "ro": ro, "x": x})
        y = 3 * v + 5 * x
        return every_way(y, v), every_way(y, x)

    assert ro.jit(slopes)(2.0) == ((3, 3, 3), (8, 8, 8))


def test_a_higher_power_does_not_use_the_square():
    assert ro.jit(lambda x: every_way(x**2 + x**3 + x**4, x**2))(2.0) == (1, 1, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda n: n**2 / 2,
        lambda n: np.sin(n + 1),
        lambda n: np.sum(ro.array([n, n])) * 0.5,
        lambda n: ro.loop(2, lambda i, y: y + 0.5 * (n * n), 0.0),
    ],
)
def test_a_derivative_through_integer_arithmetic_is_refused(function):
    for derivative in ro.grad, ro.jacobian, lambda y, n: ro.jvp(y, n, 1.0):
        with pytest.raises(TypeError, match="make it a float"):
            ro.compile(lambda n, derivative=derivative: derivative(function(n), n), 3)
    assert ro.jit(lambda n: ro.grad(n * 0.5 + (n > 0), n))(3) == 0.5


OVERFLOWING = [
    ("1 / (1 + exp(-x))", -100),
    ("x / (1 + exp(-x))", -100),
    ("(1 + exp(-x)) ** -2.5", -100),
    ("1 / (1 + exp(-x / k) / k)", -300),
    ("1 / cosh(x)", 100),
    ("exp(-exp(x))", 100),
    ("arctan(sinh(x))", 100),
    ("x * tanh(log(1 + exp(x)))", 100),
    ("1 / sqrt(1 + (x / k) ** 8)", 1e15),
    ("exp(-x * x * x * x)", 1e20),
    ("1 / (1 + k ** x)", 200),
    ("exp(-1 / x**2)", 1e-10),
]


def by_mpmath(formula, x, order=1):
    names = vars(mpmath) | {"arctan": mpmath.atan, "sigmoid": mpmath.sigmoid, "k": 2}
    with mpmath.workdps(120):
        return float(mpmath.diff(lambda x: eval(formula, names | {"x": x}), x, order))


@pytest.mark.parametrize("formula, point", OVERFLOWING)
def test_a_finite_value_with_an_overflowed_part_has_its_slope(formula, point):
    def slopes(x, k):
        def f(x):
            return eval(formula, vars(np) | {"x": x, "k": k})

        many = ro.array([x, 1.0] * 10) * 1
        looped = ro.loop(2, lambda i, y: y + f(x + 0 * i) / 2, 0.0)
        return (
            *every_way(f(x), x),
            ro.grad(np.sum(f(many)), many)[0],
            *every_way(looped, x),
            ro.hessian(f(x), x),
        )

    *firsts, second = ro.jit(slopes)(float(point), 2.0)
    assert firsts == pytest.approx(
        [by_mpmath(formula, point) if point < 1e20 else 0] * 7, rel=1e-6, abs=1e-30
    )
    assert second == pytest.approx(0, abs=1e-30)


@pytest.mark.parametrize("x", [np.float32(-60), np.float32(-85), np.float64(-400)])
def test_a_quotients_slope_does_not_underflow_on_its_way(x):
    assert ro.jit(lambda x: every_way(np.log(1 / (1 + np.exp(-x))), x))(x) == pytest.approx([1] * 3)


def test_a_derivative_by_numpys_array_of_traced_scalars():
    assert ro.jit(lambda a, b: ro.grad(a * a + b, np.array([a, b])))(3.0, 1.0).tolist() == [6, 1]


def test_a_pole_is_not_taken_for_an_overflow():
    # The slopes are 1 and -1, which the chain rule cannot find. It must not claim 0.
    slopes = ro.jit(lambda x: every_way(1 / (1 / x + 1), x) + every_way(np.arctan(1 / x), x))(0.0)
    assert np.isnan(slopes).all()
    assert np.isnan(ro.jit(lambda x: every_way(np.exp(np.log(x)), x))(0.0)).all()
    # An exponential outweighs it.
    assert ro.jit(lambda x: every_way(np.exp(-5000 / x), x) + every_way(np.tanh(1 / x), x))(0.0) == (0,) * 6


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_a_saturating_function_keeps_the_digits_of_its_slope(name, dtype, tolerance):
    def slopes(x):
        first = ro.grad(getattr(ro, name)(x), x)
        return first, ro.grad(first, x), ro.hessian(first, x)

    for x in -40, -10, -3, 0, 4, 10, 40:
        expected = [by_mpmath(f"{name}(x)", x, order) for order in (1, 2, 3)]
        assert ro.jit(slopes)(dtype(x)) == pytest.approx(expected, rel=tolerance, abs=1e-100)


EYE = np.eye(3)


@pytest.mark.parametrize(
    "function, hessian",
    [
        (lambda v: np.linalg.norm(v) ** 2, 2 * EYE),
        (lambda v: 0.5 * 3 * np.linalg.norm(v) * np.linalg.norm(v), 3 * EYE),
        (lambda v: np.exp(-np.square(np.linalg.norm(v) / 2)), -EYE / 2),
        (lambda v: np.power(np.sqrt(v @ v), np.float32(2)), 2 * EYE),
        (lambda v: np.linalg.norm(v).astype(np.float64) ** 2, 2 * EYE),
        (lambda v: np.hypot(v[0], v[1]) ** 2, np.diag([2, 2, 0])),
        (lambda v: np.sum(abs(v) ** 2), 2 * EYE),
        (lambda v: abs(v[0] + 1j * v[1]) ** 2, np.diag([2, 2, 0])),
        (lambda v: np.std(v) ** 2, 2 / 3 * (EYE - 1 / 3)),
        (lambda v: ro.distance(v, [0.0, 0, 0]) ** 2, 2 * EYE),
        (lambda v: np.linalg.norm(ro.array([v, 2 * v]), axis=1)[1] ** 2, 8 * EYE),
        (lambda v: np.sum(np.where(abs(v) < 1, 0.5 * abs(v) ** 2, abs(v) - 0.5)), EYE),
        (lambda v: np.cos(np.linalg.norm(v) / 2), -EYE / 4),
        (lambda v: ro.loop(2, lambda i, y: y + np.linalg.norm(v * (i + 1)) ** 2, 0.0), 10 * EYE),
    ],
)
def test_an_even_function_of_a_magnitude_is_smooth_at_zero(function, hessian):
    def seconds(v):
        y = function(v)
        forward = ro.array([ro.jvp(y, v, list(row)) for row in EYE])
        return ro.hessian(y, v), ro.jacobian(forward, v), ro.hessian(ro.array([y] * 4), v)[0]

    for point in 0.0, 1e-4:
        np.testing.assert_allclose(ro.jit(seconds)([point, 0.0, 0.0]), [hessian] * 3, atol=1e-6)


def test_a_square_can_still_be_differentiated_by_its_magnitude():
    def slopes(v):
        length = np.linalg.norm(v)
        return (
            every_way(length**2, length),
            every_way((2 * length) ** 2, 2 * length),
            ro.hessian(length**2, length),
        )

    assert ro.jit(slopes)([3.0, 4.0]) == ((10,) * 3, (20,) * 3, 2)
