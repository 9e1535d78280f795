"""Refuses the options of NumPy's and SciPy's functions that Roneo does not have."""

from __future__ import annotations

from ._native import located


def refuse(function: str, /, **asked: object) -> None:
    """Raises for the first option that is asked for."""
    for option, is_asked in asked.items():
        if is_asked:
            raise TypeError(located(f"`{function}` with `{option}` is not supported on traced values"))
