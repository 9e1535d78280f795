"""What the tests of the numerical library share."""

import numpy as np
import roneo as ro


def run(function, *arguments):
    """One compiled step."""
    return ro.compile(function, *arguments)(*arguments)


def random(rng, shape, dtype="float64"):
    x = rng.standard_normal(shape)
    return (x + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def assert_near(found, expected, ulps=100, scale=None):
    """In shape, and within so many epsilons of the greatest element."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    scale = np.abs(expected).max(initial=0) if scale is None else scale
    assert np.abs(found - expected).max(initial=0) <= ulps * np.finfo(found.dtype).eps * scale


def check_derivatives(function, *arguments, tolerance=2e-6):
    """Forward, reverse and second derivatives of a function of real arrays, against central differences."""
    rng = np.random.default_rng(5)
    moves = [rng.standard_normal(np.shape(x)) for x in arguments]

    def derived(*xs):
        y = function(*xs)
        y = ro.sum(ro.sin(y + np.random.default_rng(6).standard_normal(ro.shape(y))))
        reverse = sum(ro.sum(weight * move) for weight, move in zip(ro.grad(y, xs), moves, strict=True))
        return y, ro.jvp(y, xs, moves), reverse, ro.jvp(reverse, xs, moves)

    program, step = ro.compile(derived, *arguments), 1e-6
    low, at, high = (
        program(*(x + k * step * d for x, d in zip(arguments, moves, strict=True))) for k in (-1, 0, 1)
    )
    first, second = ((high[k] - low[k]) / (2 * step) for k in (0, 2))
    np.testing.assert_allclose(at[1:], [first, first, second], rtol=tolerance, atol=tolerance)
