"""Matrices that nearly cancel, rotations at their poles, and arrays and loops with nothing in them."""

import itertools

import numpy as np
import pytest
import roneo as ro
from scipy.spatial.transform import Rotation
from test_numpy import check


@pytest.mark.parametrize(
    "matrix, tolerance",
    [
        (5000 + np.eye(3), 3e-4),
        (5000 + np.eye(2), 3e-4),
        (1e20 * np.array([[1, 1], [1, 1.01]]), 1e-4),
        *((np.diag(sizes), 1e-6) for sizes in itertools.permutations([1e25, 1e25, 1e-25])),
        *((np.diag(sizes), 1e-6) for sizes in itertools.permutations([1e-22, 1e-22, 1e25])),
    ],
)
def test_a_small_determinant_neither_cancels_nor_overflows(matrix, tolerance):
    matrix = matrix.astype(np.float32)
    expected = np.linalg.det(matrix.astype(np.float64))
    assert ro.jit(np.linalg.det)(matrix) == pytest.approx(expected, rel=tolerance, abs=0)


def test_cofactors_survive_products_that_overflow():
    matrix = np.float32([[2e19, 2e19, 0], [2e19, 2.1e19, 0], [0, 0, 1]])
    slopes = ro.jit(lambda a: ro.grad(np.linalg.det(a), a))(matrix)
    exact = matrix.astype(np.float64)
    np.testing.assert_allclose(slopes, np.linalg.det(exact) * np.linalg.inv(exact).T, 1e-4)


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_euler_angles_give_their_rotation_at_and_near_the_poles(dtype, tolerance):
    program = ro.compile(lambda q: ro.quaternion(q).toEulerAngles(), np.zeros(4, dtype))
    rng = np.random.default_rng(0)
    angles = rng.uniform(-np.pi, np.pi, (4000, 3))
    angles[:, 1] = rng.choice([-1, 1], 4000) * (np.pi / 2 - rng.choice([0, 1e-12, 1e-7, 1e-4, 1e-2, 1], 4000))
    rotations = Rotation.from_euler("xyz", angles)
    found = program.batch(rotations.as_quat()[:, [3, 0, 1, 2]])
    assert (Rotation.from_euler("xyz", found) * rotations.inv()).magnitude().max() < tolerance
    assert np.abs(found[:, 1]).max() <= dtype(np.pi / 2)
    assert program([0.5, 0.5, 0.5, -0.5]).tolist() == pytest.approx([np.pi / 2, np.pi / 2, 0])


@pytest.mark.parametrize(
    "grid", [[-np.inf, 0, 1], [0, 1, np.inf], [-np.inf, 0, np.inf], [-1.7e308, 0, 1.7e308]]
)
@pytest.mark.parametrize("values", [[1.0, 2, 4], [-1.7e308, 1.7e308, 0]])
def test_a_grid_may_reach_infinity(grid, values):
    x = np.array([-np.inf, -5, 0, 0.5, 1, 7, np.inf, np.nan])
    check(lambda x: np.interp(x, grid, values), x)
    check(lambda x, grid: np.interp(x, grid, values), x, np.array(grid, float))


def test_a_table_of_two_grids_may_reach_infinity():
    lookup = ro.jit(lambda x: ro.interp2(x, 0.5, [-np.inf, 0, np.inf], [0.0, 1], [[1.0, 1], [2, 4], [7, 7]]))
    assert lookup([-np.inf, -5, 0, 5, np.inf]).tolist() == [1, 3, 3, 3, 7]


def test_a_loop_of_no_iterations_may_index_an_empty_array():
    def walk(x):
        total = ro.loop(len(x), lambda i, total: total + x[i] * x[0], 1.5)
        return total, ro.loop(len(x), lambda i, y: y.at[i].set(x[i - 1]), x), ro.grad(total, x)

    total, copied, slopes = ro.jit(walk)(np.zeros(0))
    assert (total, copied.shape, slopes.shape) == (1.5, (0,), (0,))
    with pytest.raises(IndexError, match="empty axis"):
        ro.compile(lambda x: ro.loop(1, lambda i, total: total + x[i], 0.0), np.zeros(0))


def test_a_vector_has_triangles():
    check(lambda v: (np.tril(v), np.triu(v, 1)), np.arange(1.0, 4))


@pytest.mark.parametrize("shape", [(0, 1000, 1000, 1000), (100_000, 100_000, 0), (70_000, 0, 70_000)])
def test_an_empty_array_may_have_long_axes(shape, tmp_path):
    def function(x):
        return x + 1, x.T, x.sum(), x.ravel(), np.concatenate([x, x])

    check(function, np.zeros(shape, np.float32))
    ro.compile(function, np.zeros(shape, np.float32)).save(tmp_path / "empty.img")
    assert ro.load(tmp_path / "empty.img")(np.zeros(shape, np.float32))[0].shape == shape
