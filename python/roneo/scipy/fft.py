"""`scipy.fft`. The options `overwrite_x` and `workers` are taken, and change nothing."""

from __future__ import annotations

from collections.abc import Callable

from .. import fft as _numpys
from .._convert import Array
from .._options import refuse
from ..fft import fftfreq, fftshift, ifftshift, rfftfreq

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


def _with_scipys_options(function: Callable[..., Array]) -> Callable[..., Array]:
    def transform(
        x: Array,
        *args: object,
        overwrite_x: bool = False,
        workers: object = None,
        plan: object = None,
        **named: object,
    ) -> Array:
        refuse(function.__name__, plan=plan is not None)
        return function(x, *args[:3], **named)

    transform.__name__, transform.__doc__ = function.__name__, function.__doc__
    return transform


for _name in sorted(set(_numpys.__all__) - set(__all__)):
    globals()[_name] = _with_scipys_options(getattr(_numpys, _name))
    __all__ += [_name]  # noqa: PLE0604 - one for each of NumPy's transforms
