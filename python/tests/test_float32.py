"""Roneo's own float32 functions, where they must be exact, and those of two operands on hard inputs."""

import numpy as np
import pytest
import roneo as ro

f32 = np.float32
EDGES = f32(
    [0, 1e-45, 1e-38, 0.5, 1 - 2**-24, 1, 1.5, 2, 3, 127, 150, 2**24 - 1, 2**24, 3e38, np.inf, np.nan]
)


def compiled(function, *arrays):
    return ro.jit(lambda *traced: function(*traced))(*arrays)


def test_a_result_that_a_float_holds_is_exact():
    whole = np.arange(1, 257, dtype=f32)
    powers = np.arange(-149, 128, dtype=f32)
    twos = np.ldexp(f32(1), powers.astype(np.int32))
    for function, operands, expected in [
        (np.cbrt, [-(whole * whole * whole)], -whole),
        (np.exp2, [powers], twos),
        (np.log2, [twos], powers),
        (np.log10, [f32(10.0 ** np.arange(11))], np.arange(11)),
        (np.power, [np.full_like(powers, 2), powers], twos),
        (np.power, [-whole, np.full_like(whole, 3)], -(whole * whole * whole)),
        (np.power, [whole * whole, np.full_like(whole, 1.5)], whole * whole * whole),
        (np.arctan2, [f32([1, 1, 0, 1]), f32([1, 0, -1, -1])], f32(np.pi * np.array([0.25, 0.5, 1, 0.75]))),
    ]:
        np.testing.assert_array_equal(compiled(function, *operands), expected, err_msg=function.__name__)


def hard_operands(function):
    """Every pair of edges, then pairs whose results cover the whole range."""
    random, count = np.random.default_rng(3), 200_000
    a, b = (x.ravel() for x in np.meshgrid(*[np.concatenate([EDGES, -EDGES])] * 2))
    near_one = 1 + random.uniform(-0.5, 1, count) / 2.0 ** random.integers(0, 20, count)
    first = f32(np.concatenate([near_one, 2 ** random.uniform(-149, 128, count)]))
    if function is np.power:
        second = random.uniform(-152, 130, 2 * count) / np.log2(np.float64(first))
    else:
        second = first * random.uniform(-2, 2, 2 * count) / 2.0 ** random.integers(0, 14, 2 * count)
    return np.concatenate([a, first]), np.concatenate([b, f32(second)])


@pytest.mark.parametrize(
    "function, bound", [(np.power, 1), (np.arctan2, 2), (np.hypot, 1.5), (np.fmod, 0), (np.remainder, 0.5)]
)
@np.errstate(all="ignore")
def test_a_function_of_two_operands_keeps_its_bound(function, bound):
    a, b = hard_operands(function)
    found, true = compiled(function, a, b), function(np.float64(a), np.float64(b))
    ordinary = (abs(true) < 3.4e38) & (true != 0)
    errors = abs(found - true) / np.spacing(abs(f32(true)))
    assert errors[ordinary].max() <= bound
    special = ~ordinary & ~((abs(true) >= 3.4e38) & (abs(true) < 3.41e38))
    np.testing.assert_array_equal(found[special], f32(true[special]))
    assert (np.signbit(found) == np.signbit(true))[~np.isnan(true)].all()
