"""Draws each speed target as a line of dots on a logarithmic axis."""

import math
from collections.abc import Iterable
from html import escape

from .table import Rows, Table

WIDTH, LEFT, RIGHT, TOP, LINE = 940, 410, 875, 58, 24
GREEN, ORANGE, GREY = "#1a7f64", "#c2500f", "#8b949e"


def _text(x: float, y: float, text: str, anchor: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}"{style}>{escape(text)}</text>'


def _line(x: float, top: float, bottom: float, colour: str, width: float = 1) -> str:
    return f'<path d="M{x:.1f} {top:.1f}V{bottom:.1f}" stroke="{colour}" stroke-width="{width}"/>'


def _dot(x: float, y: float, radius: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{colour}"/>'


def draw(measured: Iterable[tuple[Table, Rows]]) -> str:
    lines = [(ratio, rows) for table, rows in measured for ratio in table.ratios if ratio.at_least]
    values = [value for ratio, rows in lines for value in (*ratio.values(rows).values(), ratio.at_least or 1)]
    low, high = min([0.5, *values]) / 1.2, max([2, *values]) * 1.2
    bottom = TOP + LINE * len(lines)

    def place(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(value / low) / math.log(high / low)

    parts = [_text(16, 22, "How many times as fast Roneo is", "start", ' font-weight="bold" font-size="15"')]
    parts += [_dot(LEFT, 22, 2.5, GREY), _text(LEFT + 10, 22, "one row", "start")]
    for x, colour, label in (
        (LEFT + 85, GREEN, "mean, target met"),
        (LEFT + 225, ORANGE, "mean, target missed"),
    ):
        parts += [_dot(x, 22, 5.5, colour), _text(x + 10, 22, label, "start")]
    parts += [_line(LEFT + 385, 14, 30, "#000", 2), _text(LEFT + 395, 22, "target", "start")]
    for tick in (digit * 10.0**power for power in range(-2, 5) for digit in (1, 3)):
        if low <= tick <= high:
            parts.append(
                _line(place(tick), TOP - LINE / 2, bottom - LINE / 2, GREY if tick == 1 else "#e4e7eb")
            )
            parts.append(_text(place(tick), bottom, f"{tick:g}×", "middle"))
    for number, (ratio, rows) in enumerate(lines):
        y, mean = TOP + LINE * number, ratio.mean(rows)
        parts.append(_text(LEFT - 12, y, ratio.claim, "end"))
        parts.append(_line(place(ratio.at_least or 1), y - 8, y + 8, "#000", 2))
        parts += [_dot(place(value), y, 2.5, GREY) for value in ratio.values(rows).values()]
        parts.append(_dot(place(mean), y, 5.5, GREEN if ratio.is_met(rows) else ORANGE))
        parts.append(_text(WIDTH - 12, y, ratio.text(mean) + "×", "end", ' font-weight="bold"'))
    size = f'width="{WIDTH}" height="{bottom + 20}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
