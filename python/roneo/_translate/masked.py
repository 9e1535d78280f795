"""`x[mask]` for a traced mask. Its length is not known, but it can be computed with, reduced and stored back."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from .. import _reductions, _shapes
from .._convert import Array, ndim, shape
from .._ops import op
from .values import refusal

_REDUCTIONS = ("sum", "prod", "mean", "any", "all", "min", "max", "amin", "amax", "size")


def _elementwise(function: Callable[..., Array], is_reflected: bool = False) -> Callable[..., Masked]:
    return lambda *operands: Masked.apply(function, *(operands[::-1] if is_reflected else operands))


class Masked:
    def __init__(self, whole: Array, mask: Array) -> None:
        self.whole, self.mask = whole, mask

    def refuse(self, *_: object, **__: object) -> NoReturn:
        raise refusal(
            "the shape of `x[mask]` depends on the data; use `np.where`, or reduce it or store it back"
        )

    __len__ = __iter__ = __getitem__ = __bool__ = __float__ = __array__ = refuse

    def spread(self, operand: Any) -> Array:
        """An operand with a value for every element, picked or not."""
        if isinstance(operand, Masked):
            return operand.whole if operand.mask._node == self.mask._node else self.refuse()
        is_for_each_row = ndim(operand) <= self.whole.ndim - self.mask.ndim or shape(operand) == (1,)
        return operand if is_for_each_row else self.refuse()

    @property
    def each(self) -> Array:
        """The mask, with an axis for each of the array's."""
        return _shapes.reshape(self.mask, self.mask.shape + (1,) * (self.whole.ndim - self.mask.ndim))

    @staticmethod
    def apply(function: Callable[..., Array], *operands: Any) -> Masked:
        first, *others = (x for x in operands if isinstance(x, Masked))
        if any(x.whole.ndim != first.whole.ndim for x in others):
            first.refuse()
        return Masked(function(*map(first.spread, operands)), first.mask)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Masked:
        return (
            self.refuse()
            if method != "__call__" or options or ufunc.signature
            else Masked.apply(ufunc, *inputs)
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ in ("where", "clip") and not kwargs:
            return Masked.apply(function, *args)
        if function.__name__ not in _REDUCTIONS or len(args) > 1 or kwargs:
            self.refuse()
        return (
            self.size
            if function.__name__ == "size"
            else getattr(self, function.__name__.replace("am", "m"))()
        )

    @property
    def count(self) -> Array:
        """Its length."""
        return _reductions.count_nonzero(self.mask)

    @property
    def size(self) -> Array:
        return self.count * (self.whole.size // self.mask.size)

    def _extreme(self, reduce: Callable[..., Array]) -> Array:
        from .flow import current

        empty = ValueError("zero-size array to reduction operation which has no identity")
        current().raise_if(self.count == 0, empty)
        # The filler is an element that is picked, so that no NaN from elsewhere spoils the result.
        first = _shapes.ravel(self.whole)[
            _reductions.argmax(_shapes.broadcast_to(self.each, self.whole.shape))
        ]
        return reduce(op("where")(self.each, self.whole, first))

    def min(self) -> Array:
        return self._extreme(_reductions.amin)

    def max(self) -> Array:
        return self._extreme(_reductions.amax)

    def __getattr__(self, name: str) -> Any:
        if name in _REDUCTIONS[:5]:
            return lambda: getattr(_reductions, name)(self.whole, where=self.each)
        if name.startswith("_") or name in ("to_numpy", "typecode"):
            raise AttributeError(name)
        return self.whole.dtype if name == "dtype" else self.refuse()


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(Masked, f"__{_name}__", _elementwise(getattr(operator, f"__{_name}__")))
    setattr(Masked, f"__r{_name}__", _elementwise(getattr(operator, f"__{_name}__"), True))
for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Masked, f"__{_name}__", _elementwise(getattr(operator, _name)))
