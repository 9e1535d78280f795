"""Discrete Fourier transforms of any length, as in `numpy.fft`."""

from __future__ import annotations

from collections.abc import Sequence

from ._convert import Array, Axes, ndim, shape
from ._create import arange
from ._native import build, located
from ._ops import op
from ._shapes import listed, roll

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Lengths = Sequence[int] | None

_REVERSED = {None: "forward", "backward": "forward", "forward": "backward"}


def _transform(kind: str, a: Array, n: int | None, axis: int, norm: str | None) -> Array:
    return build("signal.fft", [a], kind, n, axis, norm or "backward")[0]


def fft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The transform along an axis, which is first cut or padded to length `n`."""
    return _transform("fft", a, n, axis, norm)


def ifft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `fft`."""
    return _transform("ifft", a, n, axis, norm)


def rfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The transform of a real signal, up to half of its rate."""
    return _transform("rfft", a, n, axis, norm)


def irfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The real signal of length `n` whose `rfft` this is."""
    return _transform("irfft", a, n, axis, norm)


def hfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The real transform of a Hermitian signal, from its first half."""
    return irfft(op("conjugate")(a), n, axis, _REVERSED.get(norm, norm))


def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `hfft`."""
    return op("conjugate")(rfft(a, n, axis, _REVERSED.get(norm, norm)))


def _over_axes(last: str, others: str, a: Array, s: Lengths, axes: Lengths, norm: str | None) -> Array:
    axes = range(-(ndim(a) if s is None else len(s)), 0) if axes is None else listed(axes)
    lengths = [None] * len(axes) if s is None else listed(s)
    if len(lengths) != len(axes):
        raise ValueError(located(f"{len(lengths)} lengths do not fit {len(axes)} axes"))
    steps = list(zip([others] * (len(axes) - 1) + [last], lengths, axes, strict=False))
    for kind, n, axis in steps if last == "irfft" else steps[::-1]:
        a = _transform(kind, a, shape(a)[axis] if n == -1 else n, axis, norm)
    return a


def fftn(a: Array, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Array:
    """The transform along several axes, by default all."""
    return _over_axes("fft", "fft", a, s, axes, norm)


def ifftn(a: Array, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Array:
    """The inverse of `fftn`."""
    return _over_axes("ifft", "ifft", a, s, axes, norm)


def rfftn(a: Array, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Array:
    """The same for a real array: half of the last axis is left out."""
    return _over_axes("rfft", "fft", a, s, axes, norm)


def irfftn(a: Array, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Array:
    """The inverse of `rfftn`."""
    return _over_axes("irfft", "ifft", a, s, axes, norm)


def fft2(a: Array, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None) -> Array:
    """`fftn` over the last two axes."""
    return fftn(a, s, axes, norm)


def ifft2(a: Array, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None) -> Array:
    """`ifftn` over the last two axes."""
    return ifftn(a, s, axes, norm)


def rfft2(a: Array, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None) -> Array:
    """`rfftn` over the last two axes."""
    return rfftn(a, s, axes, norm)


def irfft2(a: Array, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None) -> Array:
    """`irfftn` over the last two axes."""
    return irfftn(a, s, axes, norm)


def _shifted(x: Array, axes: Axes, sign: int) -> Array:
    for axis in range(ndim(x)) if axes is None else listed(axes):
        x = roll(x, sign * (shape(x)[axis] // 2), axis)
    return x


def fftshift(x: Array, axes: Axes = None) -> Array:
    """Moves the frequency zero to the middle."""
    return _shifted(x, axes, 1)


def ifftshift(x: Array, axes: Axes = None) -> Array:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)


def fftfreq(n: int, d: Array = 1.0) -> Array:
    """The frequency of each result of `fft`, for samples that are `d` apart."""
    return ifftshift(arange(-(n // 2), (n + 1) // 2)) * (1.0 / (n * d))


def rfftfreq(n: int, d: Array = 1.0) -> Array:
    """The frequency of each result of `rfft`."""
    return arange(n // 2 + 1) * (1.0 / (n * d))
