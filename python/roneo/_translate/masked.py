"""`x[mask]` for a traced mask, and `x[i:j]` for traced bounds. Its length is not known, but it can be computed with, reduced and stored back."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn

from .. import _reductions, _shapes
from .._convert import Array, ndim, shape
from .._create import arange
from .._native import Traced, located
from .._ops import op
from .values import refusal

if TYPE_CHECKING:
    from .flow import Flow

_REDUCTIONS = ("sum", "prod", "mean", "any", "all", "min", "max", "amin", "amax", "size")


def _is_data(x: Any) -> bool:
    return isinstance(x, Traced) and not x._is_constant


def _elementwise(function: Callable[..., Array], is_reflected: bool = False) -> Callable[..., Masked]:
    return lambda *operands: Masked.apply(function, *(operands[::-1] if is_reflected else operands))


class Masked:
    def __init__(self, whole: Array, mask: Array, *, is_positions: bool = False) -> None:
        """If it `is_positions`, it is what `np.nonzero` gives for the mask, and serves as that in a subscript."""
        self.whole, self.mask, self.is_positions = whole, mask, is_positions

    @staticmethod
    def of(flow: Flow, x: Array, key: Any) -> Masked | None:
        """A view of an array and the mask that picks from it, if a key's first part picks by the data."""
        first, *rest = key if type(key) is tuple and key else (key,)
        if type(first) is Masked:
            others = [part for part in rest if type(part) is Masked and part.is_positions]
            is_whole = first.is_positions and len(others) + 1 == first.mask.ndim
            first, rest = first.mask if is_whole else first.refuse(), rest[len(others) :]
        elif type(first) is slice and first.step is None and any(map(_is_data, (first.start, first.stop))):
            # A loop that can be unrolled knows its bounds then.
            flow.irreversible()
            count, places = len(x), arange(len(x))
            start, stop = (
                op("where")(end < 0, end + count, end)
                for end in (
                    first.start if first.start is not None else 0,
                    first.stop if first.stop is not None else count,
                )
            )
            first = (places >= start) & (places < stop)
        if (
            not _is_data(first)
            or first._dtype != "bool"
            or any(shape(part) for part in rest if not isinstance(part, slice | EllipsisType | None))
        ):
            return None
        if first.shape != x.shape[: first.ndim]:
            raise IndexError(
                located(f"a mask of shape {first.shape} does not fit an array of shape {x.shape}")
            )
        whole = x[(*[slice(None)] * first.ndim, *rest)] if rest else x
        return Masked(whole, first.copy())

    @staticmethod
    def positions(mask: Array) -> tuple[Masked, ...]:
        """`np.nonzero(mask)`."""
        mask = _shapes.astype(_shapes.atleast_1d(mask), "bool")
        grids = _shapes.meshgrid(*(arange(length, dtype="int64") for length in mask.shape), indexing="ij")
        return tuple(Masked(grid, mask, is_positions=True) for grid in grids)

    def __getitem__(self, key: Any) -> Any:
        from .flow import current

        first, *rest = key if type(key) is tuple else (key,)
        if type(first) is int and first in (0, -1) and not rest and self.mask.ndim == 1:
            current().raise_if(self.count == 0, IndexError("no element is picked"))
            at = _reductions.argmax(self.mask[:: first or 1])
            return self.whole[~at if first else at]
        takes_all_rows = first is ... and rest or (type(first) is slice and first == slice(None))
        if not takes_all_rows or any(type(part) is Masked for part in rest):
            self.refuse()
        return Masked(
            self.whole[
                (*[first if first is ... else slice(None)] * (1 if first is ... else self.mask.ndim), *rest)
            ],
            self.mask,
        )

    def refuse(self, *_: object, **__: object) -> NoReturn:
        raise refusal(
            "the shape of `x[mask]` or `x[i:j]` depends on the data; use `np.where`, or reduce it or store it back"
        )

    __len__ = __iter__ = __bool__ = __float__ = __array__ = refuse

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
        axis = kwargs.get("axis", args[1] if len(args) == 2 else None)
        if (
            type(axis) is int
            and axis % (self.whole.ndim - self.mask.ndim + 1) > 0
            and len(args) + len(kwargs) <= 3
        ):
            # Along another axis, each row is by itself.
            others = {key: item for key, item in kwargs.items() if key != "axis"}
            if function.__name__ in (*_REDUCTIONS, "norm") and (
                len(args) == 1 or function.__name__ != "norm"
            ):
                return Masked(
                    function(self.whole, axis=axis if axis < 0 else axis + self.mask.ndim - 1, **others),
                    self.mask,
                )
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
