"""Tables with gaps, and derivatives at a kink."""

import itertools

import numpy as np
import pytest
import roneo as ro

GRID = np.array([1.0, 2.0, 3.0])


def test_interp_treats_nan_and_infinity_as_numpy_does():
    x = np.array([0.5, 1, 1.5, 2, 2.5, 3, 3.5, np.nan])
    tunable = ro.jit(lambda x, values: np.interp(x, GRID, values))
    for values in itertools.product([7.0, 8.0, np.inf, -np.inf, np.nan], repeat=3):
        expected = np.interp(x, GRID, values)
        np.testing.assert_array_equal(tunable(x, np.array(values)), expected)
        constant = ro.compile(lambda x, values=values: np.interp(x, GRID, np.array(values)), x)
        np.testing.assert_array_equal(constant(x), expected)


def test_interp2_gives_a_points_own_value_beside_a_gap():
    table = np.array([[1, np.nan, 3], [np.inf, 5, 6], [7, 8, np.nan]])
    x, y = np.meshgrid(GRID, GRID, indexing="ij")
    np.testing.assert_array_equal(ro.jit(lambda x, y: ro.interp2(x, y, GRID, GRID, table))(x, y), table)


def test_a_constant_grid_that_falls_is_refused():
    with pytest.raises(ValueError, match="must rise"):
        ro.compile(lambda x: np.interp(x, GRID[::-1], GRID), 0.0)
    with pytest.raises(ValueError, match="must rise"):
        ro.compile(lambda x: ro.interp2(x, x, GRID, GRID[::-1], np.eye(3)), 0.0)


def test_the_deviation_of_equal_elements_has_derivative_zero():
    assert ro.jit(lambda x: ro.grad(np.std(x), x))(np.ones(3)).tolist() == [0, 0, 0]
