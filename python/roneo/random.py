"""Random numbers that a compiled program draws afresh at each step, as in `numpy.random`.

They come from a counter-based generator, so they are not NumPy's own numbers. They follow from the seed of NumPy's
generator as it is while tracing, and from the program's parameters `random.seed` and `random.stream`.
"""

from __future__ import annotations

import hashlib
import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from ._context import current
from ._convert import Array, Shape, ndim, shape
from ._dtypes import dtype_name
from ._native import Trace, build, located
from ._ops import op
from ._reductions import sum as total
from ._shapes import astype, listed, take

Size = Shape | None

# The trace that drew last, and by the id of each generator: the generator, its seed and how often it has drawn.
_DRAWN: ContextVar[tuple[Trace, dict[int, list[Any]]] | None] = ContextVar("roneo.drawn", default=None)


def _seed_of(source: Any) -> int:
    state = source.get_state(legacy=False) if hasattr(source, "get_state") else source.bit_generator.state
    with np.printoptions(threshold=1 << 20, formatter={"int": str}, linewidth=1 << 20):
        return int.from_bytes(hashlib.sha256(repr(state["state"]).encode()).digest()[:7], "little")


def _shape(size: Size, *parameters: Array) -> tuple[int, ...]:
    shapes = [shape(parameter) for parameter in parameters]
    wanted = np.broadcast_shapes(*shapes) if size is None else tuple(map(operator.index, listed(size)))
    ends = [zip(own[::-1], wanted[::-1], strict=False) for own in shapes]
    if any(len(own) > len(wanted) for own in shapes) or any(a not in (1, b) for end in ends for a, b in end):
        raise ValueError(located(f"parameters of shapes {shapes} do not fit the size {wanted}"))
    return wanted


class Generator:
    """The methods of NumPy's `Generator` and `RandomState`, for a function that is being compiled."""

    def __init__(self, source: Any) -> None:
        self._source = source

    @classmethod
    def of(cls, source: Any) -> Any:
        """What draws in place of NumPy's generator: outside a compiled function, that one itself."""
        return source if current() is None else cls(source)

    def _draw(self, name: str, operands: list[Array], lengths: tuple[int, ...], *settings: Any) -> Array:
        trace, drawn = current(), _DRAWN.get()
        if trace is None:
            raise RuntimeError(located("this generator belongs in a function that `roneo.compile` is given"))
        if drawn is None or not drawn[0].same_as(trace):
            _DRAWN.set(drawn := (trace, {}))
        if id(self._source) not in drawn[1]:
            drawn[1][id(self._source)] = [self._source, _seed_of(self._source), 0]
        record = drawn[1][id(self._source)]
        record[2] += 1
        return build(f"random.{name}", [trace.variable(False), *operands], *record[1:], lengths, *settings)[0]

    def _floats(self, distribution: str, size: Size, *parameters: Array, dtype: Any = "float64") -> Array:
        return self._draw("floats", [], _shape(size, *parameters), distribution, dtype_name(dtype))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._source, name):
            raise AttributeError(f"a generator has no attribute {name!r}")
        raise TypeError(located(f"the random function `{name}` is not supported in a compiled function"))

    def random(self, size: Size = None, dtype: Any = "float64") -> Array:
        """Uniform floats from zero up to one."""
        return self._floats("uniform", size, dtype=dtype)

    random_sample = random

    def rand(self, *lengths: int) -> Array:
        """Uniform floats from zero up to one, in this shape."""
        return self.random(lengths)

    def uniform(self, low: Array = 0.0, high: Array = 1.0, size: Size = None) -> Array:
        """Uniform floats from `low` up to `high`."""
        return self._floats("uniform", size, low, high) * op("subtract")(high, low) + low

    def standard_normal(self, size: Size = None, dtype: Any = "float64") -> Array:
        """Normal floats of mean zero and deviation one."""
        return self._floats("normal", size, dtype=dtype)

    def randn(self, *lengths: int) -> Array:
        """Normal floats of mean zero and deviation one, in this shape."""
        return self.standard_normal(lengths)

    def normal(self, loc: Array = 0.0, scale: Array = 1.0, size: Size = None) -> Array:
        """Normal floats."""
        return self._floats("normal", size, loc, scale) * scale + loc

    def lognormal(self, mean: Array = 0.0, sigma: Array = 1.0, size: Size = None) -> Array:
        """The exponentials of normal floats."""
        return op("exp")(self.normal(mean, sigma, size))

    def multivariate_normal(
        self,
        mean: Array,
        cov: Array,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        """Normal vectors. Negative eigenvalues of `cov` count as zero."""
        return self._draw(
            "multivariate_normal", [astype(mean, "float64"), astype(cov, "float64")], _shape(size)
        )

    def standard_exponential(self, size: Size = None, dtype: Any = "float64") -> Array:
        """Exponential floats of mean one."""
        return self._floats("exponential", size, dtype=dtype)

    def exponential(self, scale: Array = 1.0, size: Size = None) -> Array:
        """Exponential floats of mean `scale`."""
        return self._floats("exponential", size, scale) * scale

    def rayleigh(self, scale: Array = 1.0, size: Size = None) -> Array:
        """The lengths of normal vectors in the plane."""
        return self._floats("rayleigh", size, scale) * scale

    def weibull(self, a: Array, size: Size = None) -> Array:
        """Weibull floats of shape `a`."""
        return self._floats("exponential", size, a) ** op("divide")(1.0, a)

    def laplace(self, loc: Array = 0.0, scale: Array = 1.0, size: Size = None) -> Array:
        """Floats from the double exponential distribution."""
        return self._floats("laplace", size, loc, scale) * scale + loc

    def logistic(self, loc: Array = 0.0, scale: Array = 1.0, size: Size = None) -> Array:
        """Floats from the logistic distribution."""
        return self._floats("logistic", size, loc, scale) * scale + loc

    def gumbel(self, loc: Array = 0.0, scale: Array = 1.0, size: Size = None) -> Array:
        """Floats from Gumbel's distribution."""
        return self._floats("gumbel", size, loc, scale) * scale + loc

    def standard_cauchy(self, size: Size = None) -> Array:
        """Floats from Cauchy's distribution."""
        return self._floats("cauchy", size)

    def binomial(self, n: int, p: Array, size: Size = None) -> Array:
        """How many of `n` trials succeed. `n` is a constant, and each trial is drawn."""
        return total(self.random((operator.index(n), *_shape(size, p))) < p, 0)

    def integers(
        self, low: Array, high: Array = None, size: Size = None, dtype: Any = "int64", endpoint: bool = False
    ) -> Array:
        """Uniform integers from `low` up to `high`, or from zero up to `low`."""
        low, high = (astype(end, "int64") for end in ((0, low) if high is None else (low, high)))
        return astype(self._draw("integers", [low, high + int(endpoint)], _shape(size, low, high)), dtype)

    def randint(self, low: Array, high: Array = None, size: Size = None, dtype: Any = "int64") -> Array:
        """The same as `integers`."""
        return self.integers(low, high, size, dtype)

    def permutation(self, x: Array, axis: int = 0) -> Array:
        """The items of an axis, or the integers up to `x`, in a random order."""
        if not ndim(x):
            return self._draw("order", [], (operator.index(x),))
        return take(x, self.permutation(shape(x)[axis]), axis)

    def choice(
        self,
        a: Array,
        size: Size = None,
        replace: bool = True,
        p: Array = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        """Items of an axis, or integers up to `a`, with the probabilities `p` or evenly."""
        count, lengths = shape(a)[axis] if ndim(a) else operator.index(a), _shape(size)
        if p is not None and shape(p) != (count,):
            raise ValueError(located(f"probabilities of shape {shape(p)} do not fit {count} items"))
        if p is None and (replace or math.prod(lengths) == 1):
            places = self.integers(count, size=lengths)
        else:
            places = self._draw("choice", [np.ones(count) if p is None else p], lengths, bool(replace))
        return take(a, places, axis) if ndim(a) else places


def default_rng(seed: Any = None) -> Any:
    """A generator with this seed."""
    return Generator.of(np.random.default_rng(seed))


def __getattr__(name: str) -> Callable[..., Array]:
    """Each method of `Generator` is also a function, which draws in place of `numpy.random`'s own generator."""
    if name.startswith("_") or not hasattr(np.random, name):
        raise AttributeError(f"module 'roneo.random' has no attribute {name!r}")
    if name in ("seed", "get_state", "set_state") or not hasattr(np.random.RandomState, name):
        return getattr(np.random, name)  # type: ignore[no-any-return]

    def draw(*args: Any, **kwargs: Any) -> Array:
        return getattr(Generator.of(np.random), name)(*args, **kwargs)

    draw.__name__, draw.__doc__ = name, getattr(Generator, name, Generator).__doc__
    return draw
