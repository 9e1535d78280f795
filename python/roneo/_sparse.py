"""Matrices with a fixed sparse pattern: sparse derivatives, and SciPy's as constants."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

from ._convert import Array, as_array, ndim, shape, to_numpy
from ._native import build, located
from ._patterns import Pattern, Values
from ._shapes import take, transpose


class SparseMatrix:
    """A traced matrix in compressed sparse columns. As a result of a program, it is a `scipy.sparse.csc_array`.

    `data` is traced; `indices`, `indptr` and `shape` are constant. It multiplies by `@` in time that follows its
    entries. Any other function takes it as a dense matrix.
    """

    ndim = 2
    # NumPy's arrays then leave `@` to ours.
    __array_ufunc__ = None

    def __init__(self, data: Array, pattern: Pattern) -> None:
        self.data, self._pattern = data, pattern
        self.shape, self.indices, self.indptr = pattern.shape, pattern.indices, pattern.indptr
        self.nnz = len(pattern.indices)

    @classmethod
    def of(cls, matrix: Any) -> SparseMatrix:
        """Ours for one of SciPy's."""
        if isinstance(matrix, cls):
            return matrix
        columns = matrix.tocsc(copy=True)
        columns.sum_duplicates()
        return cls(columns.data, Pattern(columns.shape, columns.indices, columns.indptr))

    def _as_tuple(self) -> Values:
        return self._pattern.holding(self.data)

    def _build(self, name: str, *others: Array) -> Array:
        pattern = self.shape[0], self.indptr.tolist(), self.indices.tolist()
        return build(f"sparse.{name}", [self.data, *others], *pattern)[0]

    def toarray(self) -> Array:
        """The same matrix with its zeros."""
        return self._build("to_dense")

    _as_array = todense = toarray

    @cached_property
    def T(self) -> SparseMatrix:
        """The transpose."""
        pattern, order = self._pattern.transposed()
        return SparseMatrix(take(self.data, order), pattern)

    def __matmul__(self, other: Array) -> Array:
        return self._build("matmul", SparseMatrix.of(other).toarray() if is_sparse(other) else other)

    dot = __matmul__

    def __rmatmul__(self, other: Array) -> Array:
        return SparseMatrix.of(other) @ self if is_sparse(other) else transpose(self.T @ transpose(other))

    def __mul__(self, factor: Array) -> SparseMatrix:
        if ndim(factor):
            raise TypeError(located("a sparse matrix is scaled by a number; use `@`, or `toarray()` first"))
        return SparseMatrix(as_array(self.data) * factor, self._pattern)

    __rmul__ = __mul__

    def __neg__(self) -> SparseMatrix:
        return self * -1

    def __repr__(self) -> str:
        return f"<SparseMatrix of shape {self.shape} with {self.nnz} entries>"


def is_sparse(x: object) -> bool:
    """Whether it is a sparse matrix of ours or of SciPy's."""
    return isinstance(x, SparseMatrix) or type(x).__module__.startswith("scipy.sparse")


def product(a: Array, b: Array) -> Array:
    """`a @ b`, where either is sparse."""
    return SparseMatrix.of(a) @ b if is_sparse(a) else SparseMatrix.of(b).__rmatmul__(a)


def derivative(name: str, y: Array, x: Array) -> SparseMatrix:
    """The Jacobian or the Hessian, by the flattened `x`."""
    data, starts, indices = build(f"sparse.{name}", [y, x])
    columns = math.prod(shape(x))
    rows = columns if name == "hessian" else math.prod(shape(y))
    return SparseMatrix(data, Pattern((rows, columns), to_numpy(indices), to_numpy(starts)))
