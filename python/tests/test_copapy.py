"""Programs in Copapy's style run, and its bugs are gone."""

import copy
import math

import numpy as np
import pytest
import roneo as cp
from pytest import approx
from roneo import filters, quaternion, tensor, value, vector


def run(*results):
    target = cp.Target()
    target.compile(*results)
    target.run()
    numbers = target.read_value(results)
    return numbers[0] if len(results) == 1 else numbers


def test_a_target_reads_and_writes():
    a, n = value(0.25), value(2.9, "int")
    v = vector([a, n, 2.0])
    results = {"sum": a + n, "scaled": v * 2, "flag": a > 1}
    target = cp.Target()
    target.compile(results)
    target.run()
    assert target.read_value(results) == {"sum": 2.25, "scaled": vector([0.5, 4, 4]), "flag": False}
    target.write_value([a, n], np.array([3, 4]))
    target.run()
    assert [type(x) for x in target.read_value([a, n, results["flag"], 5])] == [float, int, bool, int]
    assert target.read_value(results["scaled"][1]) == 8 and target.read_value(v).values == (3, 4, 2)
    assert (a.dtype, n.dtype, (a > 1).dtype) == ("float", "int", "bool") and a.dtype == np.float32


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copied_target_is_independent(duplicate):
    x = value(1.0)
    target = cp.Target()
    target.compile(y := x * 2)
    target.run()
    twin = duplicate(target)
    assert twin.read_value(y) == 2
    twin.write_value(x, 5.0)
    twin.run()
    target.run()
    assert (target.read_value(y), twin.read_value(y)) == (2, 10)


def test_a_tensor_of_inputs_is_written_whole():
    t = tensor([[value(1.0), value(2.0)], [value(3.0), value(4.0)]])
    target = cp.Target()
    target.compile(product := t @ vector([1, 1]))
    target.write_value(t, [[5, 6], [7, 8]])
    target.run()
    assert target.read_value(product).values == (11, 15)


def test_architecture_names():
    for name in "arm64", "x86", "armv6", "armv7", "armv7thumb", "armv7mthumb":
        target = cp.Target(name)
        target.compile(value(1.0) + 1)
        assert target.program.target in cp.targets()


def test_constant_arrays():
    t = tensor([[1, 2, 3], [4, 5, 6]])
    assert (t.shape, t.ndim, t.size, t.size()) == ((2, 3), 2, 6, 6)
    assert t[1, 2].values[0] == t.get_scalar(1, 2) == 6 and t[1, 2] == approx(6) and t[0] == (1, 2, 3)
    assert t[0] == approx([1, 2, 3]) and t.T[0].values == (1, 4) and t[:0].shape == (0, 3)
    assert not any([t[0] == (9, 9, 9), t[0, 0] == 99, vector([1, 2]) == vector([1, 3])])
    assert t.sum() == 21 and t.sum((0, 1), True).shape == (1, 1) and t.mean(0).values == (2.5, 3.5, 4.5)
    assert (10 - tensor([1.0])).values == (9,) and (2 ** tensor([3])).values == (8,)
    assert (tensor(2) + 1).shape == () and tensor(2).map(lambda x: x + 1).values == (3,)
    assert tensor([vector([1, 2]), tensor([3, 4])]) == tensor(np.array([[1, 2], [3, 4]]))
    assert cp.diagonal(tensor([1, 2])).values == (1, 0, 0, 2) and cp.eye(2, 3).values == (1, 0, 0, 0, 1, 0)
    assert cp.arange(1, 7, 2).values == (1, 3, 5) and cp.identity(2).trace() == 2
    assert repr(vector(range(1, 3))) == "vector((1, 2))" and vector[float] is not None
    assert type(cp.concat([vector([1]), vector([2])])) is vector
    assert type(cp.concat([vector([1]), tensor([2])])) is tensor
    assert vector([3.0, 0.1]).magnitude() == approx(math.hypot(3, 0.1), rel=1e-15)
    with pytest.raises(ValueError):
        tensor([1, 2, 3], (2, 2))


def test_scalar_functions_have_no_copapy_bugs():
    x, inf = value(-1.0), value(math.inf)
    assert cp.acos(0.5) == approx(math.acos(0.5)) and cp.abs(-math.inf) == math.inf
    assert run(cp.iif(x > 0, cp.sqrt(x), 0.0), cp.clamp(inf, -1, 1), cp.relu(-inf)) == [0, 1, 0]
    assert run(value(7) // value(0), value(7) % 0, value(-7) % 3, value(3) * 1.0) == [0, 0, 2, 3.0]
    assert run(x + vector([1, 2]), x * tensor([[3]])) == [vector([0, 1]), tensor([[-3]])]
    assert cp.sigmoid(tensor([0.0])).values == (0.5,) and cp.clamp(tensor([[5]]), 0, 1).values == (1,)
    assert math.isnan(run(value(math.nan) * 0)) and (x == None) is False
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        cp.minimum(vector([1, 2]), vector([1, 2, 3]))


def test_gradients():
    x, y, unused = value(3.0), value(4.0), value(1.0)
    assert run(cp.grad(-x, x), cp.grad(x, x), cp.grad(x * y, unused)) == [-1, 1, 0]
    assert run(cp.grad(cp.atan2(x, y), [x, y])) == approx([4 / 25, -3 / 25])
    assert run(cp.grad(cp.iif(x > 0, x * x, y) + cp.maximum(x, y) + cp.sign(x), [x, y])) == [6, 1]
    assert run(cp.grad(value(7.0) % x, x), cp.grad(cp.grad(x**3, x), x)) == [-2, 18]
    v = vector([x, y, 2.0])
    assert run(cp.grad(v.dot(v) + x, v)).values == (7, 8, 0)
    t = tensor([[x, y]])
    assert run(cp.grad((t * t).sum(), t)) == tensor([[6, 8]])
    q = quaternion(x, y, 0, 0)
    assert run(cp.grad(q.norm(), q)).values == approx((0.6, 0.8, 0, 0))
    assert run(cp.hessian(x * x * y, [x, y])) == tensor([[8, 6], [6, 0]])


@pytest.mark.parametrize("wrap", [float, value])
def test_quaternions_and_geometry(wrap):
    from scipy.spatial.transform import Rotation

    finish = run if wrap is value else lambda x: x
    angles, point = [0.3, -0.4, 1.1], vector(map(wrap, [1.0, 2.0, 3.0]))
    q, expected = quaternion.from_euler(*map(wrap, angles)), Rotation.from_euler("xyz", angles)
    assert finish(q.rotate_vector(point)).values == approx(expected.apply([1, 2, 3]), abs=1e-5)
    assert finish(q.toEulerAngles()).values == approx(angles, abs=1e-5)
    assert finish(q.toRotationMatrix()[:3, :3]).values == approx(expected.as_matrix().ravel(), abs=1e-5)
    assert finish(q.toAxisAngle()[1]) == approx(expected.magnitude(), abs=1e-5)
    assert finish(wrap(2) * (q @ q.inverse()) - 1).values == approx((1, -1, -1, -1), abs=1e-5)
    assert finish(cp.angle_between(point, vector([1, 0, 0]))) == approx(math.acos(14**-0.5))
    assert finish(cp.rotate_vector(point, vector([0, 0, 2]), math.pi / 2)).values == approx((-2, 1, 3))


def test_filters():
    v = vector(map(value, [3, 1, 2, 1]))
    assert run(filters.argsort(v), filters.median(v), filters.mean(v)) == [vector([1, 3, 2, 0]), 1.5, 1.75]
    assert all(isinstance(x, value) for x in filters.homogenize_vector([value(1.0), 2.0]))


def test_jit_compiles_for_each_type_and_length():
    double, total = cp.jit(lambda x, unused=0: x * 2), cp.jit(lambda items: sum(items))
    assert [double(1), double(1.5), double(1, 2), double(1, 3), double(x=4)] == [2, 3.0, 2, 2, 8]
    assert [total([1, 2]), total((1, 2, 3)), total(vector([5]))] == [3, 6, 5]
    offset = value(10.0)
    assert cp.jit(lambda x: x + offset * 2)(1.0) == 21 and run(double(offset)) == 20


def test_a_value_that_was_not_passed_to_compile_can_be_read():
    angle = value(0.5)
    tip = vector([cp.cos(angle), cp.sin(angle)]) * 2
    error = ((tip - vector([0.0, 2.0])) ** 2).sum()
    target = cp.Target()
    target.compile(slope := cp.grad(error, angle))
    for radians in 0.25, 1.0:
        target.write_value(angle, radians)
        target.run()
        # What is written after a run does not reach its results.
        target.write_value(angle, 9.0)
        assert list(target.read_value(tip)) == pytest.approx([2 * np.cos(radians), 2 * np.sin(radians)])
        assert target.read_value([error, slope]) == pytest.approx(
            [8 - 8 * np.sin(radians), -8 * np.cos(radians)]
        )
