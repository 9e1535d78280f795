"""What a benchmark measures, and the ratios that it is judged by."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from .race import Row

Rows = dict[str, Row]


@dataclass(frozen=True)
class Ratio:
    """A column of ratios, summed up by its geometric mean."""

    heading: str
    claim: str
    """What it compares, for the summary."""
    pairs: Sequence[tuple[str, str]]
    """Columns to divide. Of several pairs, the least quotient counts: that of the best peer."""
    at_least: float | None = None
    at_most: float | None = None
    each: bool = False
    """Whether every row must meet the target, and not only the mean."""

    def of(self, row: Row) -> float | None:
        return min((row[a] / row[b] for a, b in self.pairs if a in row and b in row), default=None)

    def values(self, rows: Rows) -> dict[str, float]:
        return {name: value for name, row in rows.items() if (value := self.of(row)) is not None}

    def mean(self, rows: Rows) -> float:
        return geometric_mean(self.values(rows).values())

    def worst(self, rows: Rows) -> tuple[str, float]:
        return (max if self.at_most else min)(self.values(rows).items(), key=lambda item: item[1])

    def is_met(self, rows: Rows) -> bool:
        judged = self.worst(rows)[1] if self.each else self.mean(rows)
        return (self.at_least or 0) <= judged <= (self.at_most or math.inf)

    def is_lost(self, value: float) -> bool:
        return value > self.at_most if self.at_most else value < 1

    def text(self, value: float) -> str:
        """Three digits, rounded against Roneo."""
        decimals = 2 - math.floor(math.log10(value))
        rounded = (math.ceil if self.at_most else math.floor)(round(value * 10**decimals, 9)) / 10**decimals
        return f"{rounded:,.{max(decimals, 0)}f}"


def speedup(
    heading: str, claim: str, peers: Sequence[str], at_least: float | None = None, ours: str = "Roneo"
) -> Ratio:
    """The best peer's time over Roneo's in the same precision."""
    pairs = [(peer, ours + " (f64)" * peer.endswith("(f64)")) for peer in peers]
    return Ratio(heading, claim, pairs, at_least)


@dataclass(frozen=True)
class Table:
    title: str
    method: str
    unit: str
    """That of the cells; a unit of time scales them from seconds."""
    names: Callable[[], Sequence[str]]
    """The rows' names."""
    measure: Callable[[str], Row]
    """One row. A column whose name starts with `_` only serves a ratio, and is not shown."""
    ratios: Sequence[Ratio]
    counts: Sequence[str] = ()
    """Columns of whole numbers, which the unit does not apply to."""
