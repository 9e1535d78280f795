"""The patterns of a program's sparse results, which are constants beside its outputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

from ._native import Traced


class Values(tuple[Any]):
    """The values of a sparse matrix, as a structure of one array. Each pattern has its own subclass."""

    pattern: ClassVar[Pattern]

    @classmethod
    def _make(cls, items: Iterable[Any]) -> Any:
        """SciPy's matrix for numbers, or a list of them for each leading axis; ours for a traced array."""
        (data,) = items
        if isinstance(data, Traced):
            from ._sparse import SparseMatrix

            return SparseMatrix(data, cls.pattern)
        if not hasattr(data, "ndim"):
            return cls([data])
        if data.ndim > 1:
            return [cls._make([row]) for row in data]
        from scipy.sparse import csc_array

        return csc_array((data, cls.pattern.indices.copy(), cls.pattern.indptr.copy()), cls.pattern.shape)


class Pattern:
    """Compressed sparse columns, as in SciPy."""

    def __init__(self, shape: Sequence[int], indices: Any, indptr: Any) -> None:
        import numpy as np

        self.shape = int(shape[0]), int(shape[1])
        self.indices, self.indptr = np.asarray(indices, np.int32), np.asarray(indptr, np.int32)

    @cached_property
    def _class(self) -> type[Values]:
        return type("Values", (Values,), {"pattern": self})

    def holding(self, data: Any) -> Values:
        return self._class([data])

    def transposed(self) -> tuple[Pattern, Any]:
        """The transpose's pattern, and the position here of each of its entries."""
        import numpy as np

        columns, order = (
            np.arange(self.shape[1]).repeat(np.diff(self.indptr)),
            self.indices.argsort(stable=True),
        )
        starts = self.indices[order].searchsorted(np.arange(self.shape[0] + 1))
        return Pattern(self.shape[::-1], columns[order], starts), order

    def to_json(self) -> dict[str, Any]:
        return {"shape": self.shape, "indices": self.indices.tolist(), "indptr": self.indptr.tolist()}
