"""How Python and NumPy use our arrays: operators, conversions and dispatch. Arithmetic is in the native class."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from . import _numerics, _ops
from ._aliases import in_place
from ._convert import Array, to_numpy, unknown
from ._native import Traced, located


class Protocols(Traced):
    __slots__ = ()

    @property
    def values(self) -> tuple[Array, ...]:
        """The elements, row-major: a number for each constant, and a `value` for each of the others."""
        return getattr(self, "_items", None) or tuple(self._elements())

    __iadd__ = in_place(operator.__add__)
    __isub__ = in_place(operator.__sub__)
    __imul__ = in_place(operator.__mul__)
    __itruediv__ = in_place(operator.__truediv__)
    __ifloordiv__ = in_place(operator.__floordiv__)
    __imod__ = in_place(operator.__mod__)
    __ipow__ = in_place(operator.__pow__)
    __ilshift__ = in_place(operator.__lshift__)
    __irshift__ = in_place(operator.__rshift__)
    __iand__ = in_place(operator.__and__)
    __ior__ = in_place(operator.__or__)
    __ixor__ = in_place(operator.__xor__)
    __imatmul__ = in_place(operator.__matmul__)

    def __matmul__(self, other: Array) -> Array:
        return _numerics.matmul(self, other)

    def __rmatmul__(self, other: Array) -> Array:
        return _numerics.matmul(other, self)

    def __divmod__(self, other: Array) -> Array:
        return _ops.op("divmod")(self, other)

    def __rdivmod__(self, other: Array) -> Array:
        return _ops.op("divmod")(other, self)

    def __bool__(self) -> bool:
        numbers = self._numbers()
        if numbers is None:
            raise unknown("a bool", "compare it in your own Python code, or pick with `where`")
        return all(numbers)

    def _number(self, wanted: str, advice: str) -> Any:
        numbers = self._numbers()
        if numbers is None:
            raise unknown(wanted, advice)
        if len(numbers) != 1:
            raise TypeError(located(f"an array of shape {self.shape} cannot become {wanted}"))
        return numbers[0]

    def __float__(self) -> float:
        return float(self._number("a Python float", "use `astype`, and NumPy's functions"))

    def __int__(self) -> int:
        return int(self._number("a Python int", "use `astype`"))

    def __complex__(self) -> complex:
        return complex(self._number("a Python complex", "use `astype`"))

    def __index__(self) -> int:
        advice = "keep lengths and slices constant, and write `x[i + np.arange(n)]` for `x[i : i + n]`"
        number = self._number("a Python index", advice)
        if self.shape:
            raise TypeError(located(f"an array of shape {self.shape} is no integer"))
        return operator.index(number)

    def __round__(self, ndigits: int = 0) -> Array:
        return _ops.round(self, ndigits)

    def __floor__(self) -> Array:
        return _ops.op("floor")(self)

    def __ceil__(self) -> Array:
        return _ops.op("ceil")(self)

    def __trunc__(self) -> Array:
        return _ops.op("trunc")(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy as np

        if self._bytes() is not None or (dtype is not None and np.dtype(dtype) != object):
            return np.asarray(to_numpy(self), dtype)
        # What `numpy.array([x, y])` gives, and `roneo` takes again.
        return np.fromiter(self.values, object).reshape(self.shape)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Array, **kwargs: Any) -> Array:
        from ._dispatch import call_ufunc

        return call_ufunc(ufunc, method, inputs, kwargs, has_source=False)

    def __array_function__(
        self, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Array:
        from ._dispatch import call_function

        return call_function(func, args, kwargs, has_source=False)

    def __getattr__(self, name: str) -> Callable[..., Array]:
        # NumPy computes `sin` of an array of objects by calling each one's `sin`.
        if name.startswith("_") or name not in _ops.op_names():
            return object.__getattribute__(self, name)  # type: ignore[no-any-return]
        return lambda *others: _ops.op(name)(self, *others)
