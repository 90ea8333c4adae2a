"""The geometry of the chart of errors, in percent, so that it stretches and its text does not."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shunter.model.fleet import ErrorGroup

_COLOURS = 6
_OTHER = "other"


@dataclass(frozen=True)
class Window:
    label: str
    bar_hours: int
    bars: int
    tick_hours: int
    tick_format: str

    def starts(self, now: datetime) -> list[datetime]:
        """When each bar's period begins. The last one holds `now`."""
        seconds = self.bar_hours * 3600
        last = datetime.fromtimestamp(now.timestamp() // seconds * seconds, UTC)
        return [last - timedelta(seconds=seconds * back) for back in reversed(range(self.bars))]


WINDOWS = {"1d": Window("24 hours", 1, 24, 4, "%H:%M"), "7d": Window("7 days", 6, 28, 24, "%a")}


@dataclass(frozen=True)
class Block:
    x: float
    y: float
    width: float
    height: float
    colour: int
    title: str


@dataclass(frozen=True)
class Chart:
    top: int
    blocks: Sequence[Block]
    ticks: Sequence[tuple[float, str]]
    totals: Mapping[str, int]
    """By category, commonest first; the rare ones are summed as `other`."""
    colours: Mapping[str, int]
    """Numbered from 1. A category that is absent has colour 0."""


def draw(groups: Sequence[ErrorGroup], window: Window, now: datetime) -> Chart:
    starts = window.starts(now)
    by_category: Counter[str] = Counter()
    for group in groups:
        by_category[group.category] += group.count
    colours = {category: place for place, (category, _) in enumerate(by_category.most_common(_COLOURS), 1)}
    bars: list[Counter[str]] = [Counter() for _ in starts]
    for group in groups:
        for hour, count in group.hourly.items():
            # Hours are on Redis's clock, which may be ahead of this one.
            if (place := (hour - starts[0]) // timedelta(hours=window.bar_hours)) >= 0:
                bars[min(place, window.bars - 1)][group.category if group.category in colours else _OTHER] += count
    top = _round_up(max(bar.total() for bar in bars))
    step = 100 / window.bars
    sums = sum(bars, Counter[str]())
    return Chart(
        top=top,
        blocks=[b for i, bar in enumerate(bars) for b in _stack(bar, colours, top, i * step, step, starts[i])],
        ticks=[
            ((place + 0.5) * step, start.strftime(window.tick_format))
            for place, start in enumerate(starts)
            if start.hour % window.tick_hours == 0
        ],
        totals={name: sums[name] for name in (*colours, _OTHER) if sums[name]},
        colours=colours,
    )


def _stack(
    bar: Counter[str], colours: Mapping[str, int], top: int, left: float, step: float, start: datetime
) -> Iterator[Block]:
    y = 100.0
    for name in (*colours, _OTHER):
        if count := bar[name]:
            height = 100 * count / top
            y -= height
            title = f"{name}: {count:,} from {start:%a %H:%M} UTC"
            yield Block(left + 0.12 * step, y, 0.76 * step, height, colours.get(name, 0), title)


def _round_up(count: int) -> int:
    """A round number whose half is whole, for the top of the axis."""
    unit = 10 ** int(math.log10(max(count, 1)))
    return next(top for factor in (1, 2, 3, 4, 6, 8, 10) if (top := int(factor * unit)) >= count and top % 2 == 0)
