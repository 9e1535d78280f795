"""Other people's arrays, ufuncs and classes."""

import copy
import dataclasses
import gc
import pickle
import weakref

import numpy as np
import pytest
import roneo as ro
import scipy.special


class Tagged(np.ndarray):
    """Adds nothing to the arithmetic."""


class Kilo(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return ufunc(*(1000 * np.asarray(x) if isinstance(x, Kilo) else x for x in inputs))


class Length:
    """Not NumPy's, and keeps its unit out of what it gives as an array."""

    __array_ufunc__ = None

    def __array__(self, dtype=None, copy=None):
        return np.ones(2)

    def __rmul__(self, other):
        return other * 1000


SQUARE = np.float32([[1, 2], [3, 4]])
with pytest.warns(PendingDeprecationWarning):
    MATRIX = np.matrix(SQUARE)


@pytest.mark.parametrize(
    "function, example",
    [
        (lambda x: MATRIX * x, SQUARE),
        (lambda x: x * MATRIX, SQUARE),
        (lambda x: ro.multiply(x, MATRIX), SQUARE),
        (lambda x: np.concatenate([x, SQUARE.view(Kilo)]), SQUARE),
        (lambda x: ro.dot(x, Length()), SQUARE),
        (lambda x: x * x, MATRIX),
        (lambda x: x, SQUARE.view(Kilo)),
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_an_array_with_its_own_arithmetic_is_refused(function, example):
    with pytest.raises(TypeError, match="own arithmetic.*numpy.asarray"):
        ro.jit(function)(example)


def test_another_type_may_answer_for_itself():
    results = ro.jit(
        lambda x: (np.add(x, SQUARE.view(Kilo)), x * Length(), x * SQUARE.view(Tagged), x * ro.array(MATRIX))
    )(SQUARE)
    np.testing.assert_array_equal(results, [1001 * SQUARE, 1000 * SQUARE, SQUARE**2, SQUARE**2])


def test_a_ufunc_is_known_by_what_it_is_and_not_by_its_name():
    for ufunc in scipy.special.gamma, scipy.special.round:
        with pytest.raises(TypeError, match="another library's ufunc"):
            ro.compile(ufunc, 0.5)

    class Impostor:
        __name__ = "add"

        def __call__(self, a, b):
            return a.__array_ufunc__(self, "__call__", a, b)

    with pytest.raises(TypeError, match="another library's ufunc `add`"):
        ro.compile(Impostor(), 1.0, 2.0)
    for ufunc in scipy.special.erf, scipy.special.expit:
        assert ro.jit(lambda x, ufunc=ufunc: ufunc(x))(np.float64(0.5)) == pytest.approx(ufunc(0.5))


class Base:
    __slots__ = ("gain",)

    def __init__(self, gain):
        self.gain = gain

    @ro.jit
    def apply(self, x):
        return self.gain * x

    double = ro.jit(lambda self, x: 2 * x)
    triple = ro.jit(lambda self, x: 3 * x)


class Weak(Base):
    __slots__ = ("__weakref__",)


class Derived(Base):
    @ro.jit
    def apply(self, x):
        return super().apply(x) + 1


@dataclasses.dataclass(frozen=True)
class Frozen:
    gain: float
    apply, double, triple = Base.apply, Base.double, Base.triple


@pytest.mark.parametrize("kind, offset", [(Base, 0), (Weak, 0), (Derived, 1), (Frozen, 0)])
def test_each_jit_method_of_each_object_is_its_own(kind, offset):
    one, other = kind(5.0), kind(7.0)
    for _ in "compiled", "found again":
        assert (one.double(1.0), one.triple(1.0), one.apply(1.0), other.apply(x=1.0)) == (
            2,
            3,
            5 + offset,
            7 + offset,
        )
    assert kind.apply(one, 1.0) == 5 + offset
    assert len(one.apply.programs) == 1 and kind(9.0).apply(1.0) == 9 + offset
    for twin in copy.copy(one), copy.deepcopy(one), pickle.loads(pickle.dumps(one)):
        object.__setattr__(twin, "gain", 6.0)
        assert (twin.apply(1.0), one.apply(1.0)) == (6 + offset, 5 + offset)
    assert pickle.loads(pickle.dumps(one.apply))(1.0) == 5 + offset
    assert pickle.loads(pickle.dumps(Base.apply)) is Base.apply


@pytest.mark.parametrize("kind", [Weak, Derived])
def test_a_jit_method_does_not_keep_its_object(kind):
    owner = kind(1.0)
    owner.apply(1.0)
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None
