"""Traces numeric Python and compiles it to native code in microseconds, for this machine or a microcontroller.

    def control(error):
        integral = roneo.state("integral", 0.0)
        integral.next = integral + 0.01 * error
        return roneo.clamp(roneo.param("gain", 2.0) * error + integral, -1, 1)

    controller = roneo.compile(control, 0.0).instance()
    controller.step(0.1)

NumPy's functions work on traced values, and each is also here under NumPy's name. So is every op of the
catalogue: `dir(roneo)` lists them, and `help(roneo.sin)` describes one.
"""

import os as _os
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _api, _convert, _native, _ops, filters, linalg
from ._api import *

__version__: str = _native.VERSION

_native.register(
    {
        "tensor": _api.tensor,
        "vector": _api.vector,
        "value": _api.value,
        "quaternion": _api.quaternion,
        "coerce": _convert.coerce,
        "to_numpy": _convert.to_numpy,
        "is_library": _convert.is_library,
    }
)


def use_catalogue(directory: str | _os.PathLike[str] | None) -> None:
    """Adds the ops and targets in a folder to the built-in ones, for all that is traced from now on.

    None goes back to the built-in ones. The variable `RONEO_CATALOGUE` names a folder to start with.
    """
    for name in [name for name, item in globals().items() if isinstance(item, _ops.Op)]:
        del globals()[name]
    _ops.select_catalogue(directory)


use_catalogue(_os.environ.get("RONEO_CATALOGUE") or None)


def __dir__() -> list[str]:
    return sorted({"__version__", *(name for name in globals() if name[0] != "_"), *_ops.op_names()})


if _TYPE_CHECKING:

    def __getattr__(name: str) -> _ops.Op: ...

else:
    # Ops are read from the archive, so they are looked up on first use.
    def __getattr__(name):
        if name == "__all__":
            return __dir__()
        if name.startswith("_") or name not in _ops.op_names():
            raise AttributeError(f"module 'roneo' has no attribute {name!r}")
        return globals().setdefault(name, _ops.op(name))
