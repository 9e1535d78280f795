"""The filters of `scipy.signal`. Design them with SciPy itself, or compute their coefficients in the program."""

from __future__ import annotations

from typing import Any

from .._convert import Array
from .._native import build
from .._options import refuse
from .._reductions import mean
from .._shapes import atleast_2d

__all__ = ["lfilter", "resample_poly", "sosfilt"]


def _filtered(name: str, operands: list[Array], axis: int, state: Array) -> Any:
    if state is None:
        return build(name, operands, axis)[0]
    return tuple(build(name, [*operands, state], axis))


def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    """Filters by the ratio of the polynomials `b` and `a`. Given a first state `zi`, it also gives the last."""
    return _filtered("signal.lfilter", [b, a, x], axis, zi)


def sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    """Filters by second-order sections. Given a first state `zi`, it also gives the last."""
    return _filtered("signal.sosfilt", [atleast_2d(sos), x], axis, zi)


def resample_poly(
    x: Array,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: Array = None,
) -> Array:
    """Resamples by the ratio `up / down`. `window` is `("kaiser", beta)`, or the filter's coefficients."""
    is_named = isinstance(window, str | tuple)
    unknown = {
        f"window={window!r}": is_named and window[:1] != ("kaiser",),
        f"padtype={padtype!r}": padtype not in ("constant", "mean"),
    }
    refuse("resample_poly", **unknown)
    if padtype == "mean":
        level = mean(x, axis, keepdims=True)
        return resample_poly(x - level, up, down, axis, window) + level
    operands = [x, 0.0 if cval is None else cval] + ([] if is_named else [window])
    return build("signal.resample_poly", operands, up, down, axis, float(window[1]) if is_named else 0.0)[0]
