"""Plots the signals of a simulation."""

from __future__ import annotations

import os
from typing import Any

from . import _structure
from ._convert import Array
from ._native import located


def plot(signals: Any, time: Array = None, path: str | os.PathLike[str] | None = None) -> Any:
    """Plots what `simulate` gave, a panel for each named signal and a line for each element. It needs Matplotlib.

    `time` is the period of a step, or the time of each. The figure is saved to `path`, or else shown; and returned.
    """
    import numpy as np

    arrays, template = _structure.split(signals)
    series = dict(zip(_structure.names(template), map(np.asarray, arrays), strict=True))
    lengths = {x.shape[:1] for x in series.values()} | ({np.shape(time)} - {()})
    if len(lengths) != 1 or () in lengths:
        raise ValueError(
            located(f"`plot` needs signals whose first axes are one time, not {sorted(lengths)}")
        )
    times = time if np.ndim(time) else np.arange(lengths.pop()[0]) * (1 if time is None else time)
    from matplotlib import figure, pyplot

    make: Any = pyplot.figure if path is None else figure.Figure
    drawing = make(figsize=(8, 0.8 + 1.6 * len(series)), layout="constrained")
    panels = drawing.subplots(len(series), sharex=True, squeeze=False)[:, 0]
    for panel, (name, x) in zip(panels, series.items(), strict=True):
        style = "steps-post" if x.dtype.kind in "biu" else "default"
        for index in np.ndindex(x.shape[1:]):
            line, label = x[(slice(None), *index)], str(list(index) or "")
            parts = {" real": line.real, " imag": line.imag} if x.dtype.kind == "c" else {"": line}
            for suffix, part in parts.items():
                panel.plot(times, part, label=label + suffix, drawstyle=style)
        if 1 < len(panel.lines) <= 12:
            panel.legend(frameon=False, fontsize="small", ncols=4)
        panel.set_ylabel(name, parse_math=False)
    panels[-1].set_xlabel("step" if time is None else "time")
    pyplot.show() if path is None else drawing.savefig(path)
    return drawing
