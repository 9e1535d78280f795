"""The names of element types."""

from __future__ import annotations

from typing import Any

from ._convert import Array, as_array

COPAPYS_NAMES = {"bool": "bool", "int": "int32", "float": "float32"}

_PLAIN_NAMES = {"bool", "float32", "float64", "complex64", "complex128"}
_PLAIN_NAMES |= {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}


def dtype_name(dtype: Any) -> str:
    """NumPy's name for anything that NumPy takes as a type."""
    if isinstance(dtype, str) and dtype in _PLAIN_NAMES:
        return str(dtype)
    import numpy as np

    return str(np.dtype(dtype).name)


def is_complex(x: Array) -> bool:
    return as_array(x)._dtype.startswith("complex")


def is_inexact(x: Array) -> bool:
    return as_array(x)._dtype.startswith(("float", "complex"))


class KindName(str):
    """The type of a free `value`: NumPy's, and also equal to Copapy's 'bool', 'int' or 'float'."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str(other) in (str(self), self.rstrip("0123456789"))
        return bool(self._numpy() == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.rstrip("0123456789"))

    def _numpy(self) -> Any:
        import numpy as np

        return np.dtype(str(self))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._numpy(), name)
