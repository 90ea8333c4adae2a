"""The geometry of the chart of spending: a bar for each day, stacked by backend. It is in percent, as in chart.py."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import cycle

from shunter.http.dashboard import formats
from shunter.http.dashboard.drawing.chart import BAR_SHARE, Block, axis_levels, axis_top
from shunter.model.fleet import UsageRow

MEASURES = {"cost": "Cost", "tokens": "Tokens"}
"""The label of each value that `measure` takes in an address."""

_COLOURS = (3, 2, 10, 8, 12, 1, 5, 17, 4, 14)  # those of triage.css that differ most
_MOST_TICKS = 4  # as many as a phone has room for


@dataclass(frozen=True)
class SpendingChart:
    """All that spending.html needs to draw it."""

    blocks: Sequence[Block]
    levels: Sequence[tuple[int, str]]
    """The labels of the vertical axis, each after its `y`."""
    ticks: Sequence[tuple[float, str]]
    """The labels of the time axis, each after its `x`."""
    colours: Mapping[str, int]
    """By backend."""


def draw(rows: Sequence[UsageRow], measure: str, first_day: date, days: int) -> SpendingChart:
    """`rows` are by day and backend."""
    colours = dict(zip(sorted({row.backend or "" for row in rows}), cycle(_COLOURS)))
    bars: dict[date | None, list[UsageRow]] = defaultdict(list)
    for row in rows:
        if _size(row, measure):
            bars[row.day].append(row)
    tallest = max((sum(_size(row, measure) for row in bar) for bar in bars.values()), default=0)
    top = axis_top(math.ceil(tallest))

    spacing = 100 / days
    width = BAR_SHARE * spacing
    days_between_ticks = math.ceil(days / _MOST_TICKS)
    blocks = []
    ticks = []
    for place in range(days):
        day = first_day + timedelta(days=place)
        centre_x = (place + 0.5) * spacing
        if (days - 1 - place) % days_between_ticks == 0:
            ticks.append((centre_x, f"{day:%b} {day.day}"))
        y = 100.0
        for row in bars[day]:
            height = 100 * _size(row, measure) / top
            y -= height
            title = f"{row.backend}, {day:%a %b} {day.day}: {_in_words(row, measure)}"
            blocks.append(Block(centre_x - width / 2, y, width, height, colours[row.backend or ""], title))
    levels = axis_levels(top, lambda size: _level(size, measure))
    return SpendingChart(blocks, levels, ticks, colours)


def _size(row: UsageRow, measure: str) -> float:
    """In cents or in tokens."""
    if measure == "cost":
        return 100 * (row.cost_usd or 0)
    return row.total_tokens


def _level(size: int, measure: str) -> str:
    if measure == "tokens":
        return formats.compact(size)
    if size % 100:
        return f"${size / 100:.2f}"
    return f"${formats.compact(size // 100)}"


def _in_words(row: UsageRow, measure: str) -> str:
    if measure == "cost":
        return formats.cost(row.cost_usd, row)
    return f"{row.total_tokens:,} tokens"
