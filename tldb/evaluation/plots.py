"""Line charts as inline SVG, with both axes on one scale so that the diagonal is the reference."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape

COLOURS = ("#2563a8", "#c2571a", "#2e8560", "#8a4fa8", "#a88b12", "#b03a62")

_LEFT, _TOP, _WIDTH, _HEIGHT = 68, 12, 340, 270


def chart(
    lines: Mapping[str, Sequence[tuple[float, float]]],
    axes: tuple[str, str],
    diagonal: str,
    *,
    shares: bool,
    dots: bool = False,
) -> str:
    """The first few lines, and a legend. `axes` and `diagonal` are labels, and `shares` are shown in percent."""
    drawn = list(zip(lines.items(), COLOURS))
    values = [value for (_, points), _ in drawn for point in points for value in point]
    ticks = _ticks(0, max(*values, 1e-4)) if shares else _ticks(min(values), max(values))

    def x(value: float) -> float:
        return round(_LEFT + _WIDTH * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    def y(value: float) -> float:
        return round(_TOP + _HEIGHT * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 1)

    parts = _frame(ticks, x, y, axes, shares)
    for (_, points), colour in drawn:
        path = " ".join(f"{x(a)},{y(b)}" for a, b in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x(a)}" cy="{y(b)}" r="3.5" fill="{colour}"/>' for a, b in points if dots]
    legend = [f'<span><i style="border-color:{colour}"></i>{escape(name)}</span>' for (name, _), colour in drawn]
    return (
        f'<svg viewBox="0 0 {_LEFT + _WIDTH + 24} {_TOP + _HEIGHT + 46}" role="img" '
        f'aria-label="{axes[1]} against {axes[0]}">{"".join(parts)}</svg>'
        f'<div class="legend">{"".join(legend)}<span><i class="dashed"></i>{diagonal}</span></div>'
    )


def _frame(
    ticks: Sequence[float], x: Callable[[float], float], y: Callable[[float], float], axes: Sequence[str], shares: bool
) -> list[str]:
    right, bottom = _LEFT + _WIDTH, _TOP + _HEIGHT
    parts = []
    for tick in ticks:
        label = f"{100 * tick:.6g}%" if shares else _short(tick)
        parts += [
            f'<path class="grid" d="M{x(tick)} {_TOP}V{bottom}M{_LEFT} {y(tick)}H{right}"/>',
            f'<text x="{x(tick)}" y="{bottom + 17}" text-anchor="middle">{label}</text>',
            f'<text x="{_LEFT - 7}" y="{y(tick) + 4}" text-anchor="end">{label}</text>',
        ]
    return [
        *parts,
        f'<path class="diagonal" d="M{_LEFT} {bottom}L{right} {_TOP}"/>',
        f'<text class="axis" x="{_LEFT + _WIDTH / 2}" y="{bottom + 38}">{axes[0]}</text>',
        f'<text class="axis" transform="translate(14 {_TOP + _HEIGHT / 2}) rotate(-90)">{axes[1]}</text>',
    ]


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that span a range.

    >>> _ticks(3, 94)
    [0, 20, 40, 60, 80, 100]
    """
    if high - low <= 1e-9 * abs(high):
        low, high = low - 1 - abs(low) / 10, high + 1 + abs(high) / 10
    unit = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= (high - low) / 6)
    return [k * step for k in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]


def _short(value: float) -> str:
    size, suffix = next((unit for unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= unit[0]), (1, ""))
    return f"{value / size:.6g}{suffix}"
