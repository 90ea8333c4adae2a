"""The geometry of the chart of errors, in percent, so that it stretches and its text does not."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shunter.http.dashboard import formats
from shunter.model.failures import Category
from shunter.model.fleet import ErrorGroup

COLOURS: Mapping[str, int] = {category: number for number, category in enumerate(Category, start=1)}
"""Each category's colour in triage.css. One that only a later release knows has colour 0."""

BAR_SHARE = 0.76
"""Of the width that each bar has; the rest is the gap to its neighbours."""


@dataclass(frozen=True)
class Window:
    """A period that the chart can show."""

    label: str
    bar_hours: int
    """How long a period each bar sums."""
    bars: int
    """How many bars there are."""
    tick_hours: int
    """The time axis has a label where the hour of the day is a multiple of this."""
    tick_format: str
    """The `strftime` format of those labels."""

    def bar_starts(self, now: datetime) -> list[datetime]:
        """When each bar's period begins. The last one holds `now`."""
        bar_seconds = self.bar_hours * 3600
        last_start = datetime.fromtimestamp(now.timestamp() // bar_seconds * bar_seconds, UTC)
        return [last_start - timedelta(hours=self.bar_hours * bars_back) for bars_back in reversed(range(self.bars))]


WINDOWS = {
    "1d": Window("24 hours", bar_hours=1, bars=24, tick_hours=4, tick_format="%H:%M"),
    "7d": Window("7 days", bar_hours=6, bars=28, tick_hours=24, tick_format="%a"),
}
"""By the value that `window` takes in an address."""


@dataclass(frozen=True)
class Block:
    """One category's part of one bar. `x` and `y` are of its top left corner, from the chart's."""

    x: float
    y: float
    width: float
    height: float
    colour: int
    title: str
    """Shown when the pointer is over it."""


@dataclass(frozen=True)
class Chart:
    """All that overview/errors.html needs to draw stacked bars and their legend."""

    top: int
    """The count at the top of the axis."""
    blocks: Sequence[Block]
    ticks: Sequence[tuple[float, str]]
    """The labels of the time axis, each after its `x`."""
    totals: Mapping[str, int]
    """By category, commonest first."""

    @property
    def levels(self) -> Sequence[tuple[int, str]]:
        """The labels of the vertical axis, each after its `y`."""
        return axis_levels(self.top, formats.compact)


@dataclass(frozen=True)
class _Bar:
    start: datetime
    centre_x: float
    width: float
    counts: Counter[str]


def draw(groups: Sequence[ErrorGroup], window: Window, now: datetime) -> Chart:
    """The errors of the window that ends now, as bars stacked by category."""
    bars = _empty_bars(window, now)
    _fill_bars(bars, groups, window)
    top = axis_top(max(bar.counts.total() for bar in bars))
    totals = dict(sum((bar.counts for bar in bars), Counter[str]()).most_common())

    blocks: list[Block] = []
    ticks = []
    for bar in bars:
        blocks.extend(_stack(bar, totals, top))
        if bar.start.hour % window.tick_hours == 0:
            ticks.append((bar.centre_x, bar.start.strftime(window.tick_format)))
    return Chart(top=top, blocks=blocks, ticks=ticks, totals=totals)


def _empty_bars(window: Window, now: datetime) -> list[_Bar]:
    spacing = 100 / window.bars
    return [
        _Bar(start, centre_x=(index + 0.5) * spacing, width=BAR_SHARE * spacing, counts=Counter())
        for index, start in enumerate(window.bar_starts(now))
    ]


def _fill_bars(bars: Sequence[_Bar], groups: Sequence[ErrorGroup], window: Window) -> None:
    for group in groups:
        for hour, count in group.hourly.items():
            index = (hour - bars[0].start) // timedelta(hours=window.bar_hours)
            if index < 0:
                continue
            # Hours are on Redis's clock, which may be ahead of this one.
            index = min(index, len(bars) - 1)
            bars[index].counts[group.category] += count


def _stack(bar: _Bar, categories: Iterable[str], top: int) -> Iterator[Block]:
    """The bar's blocks, from the bottom up."""
    x = bar.centre_x - bar.width / 2
    y = 100.0
    for category in categories:
        count = bar.counts[category]
        if not count:
            continue
        height = 100 * count / top
        y -= height
        title = f"{category}: {count:,} from {bar.start:%a %H:%M} UTC"
        yield Block(x, y, bar.width, height, COLOURS.get(category, 0), title)


def axis_levels(top: int, in_words: Callable[[int], str]) -> list[tuple[int, str]]:
    """The `y` and the label of the lines at the top of the axis, halfway up, and at its foot."""
    return [(0, in_words(top)), (50, in_words(top // 2)), (100, in_words(0))]


def axis_top(tallest: int) -> int:
    """A round number that is at least `tallest`. It is even, so that the line halfway up has a whole number."""
    power_of_ten: int = 10 ** int(math.log10(max(tallest, 1)))
    round_numbers = [factor * power_of_ten for factor in (1, 2, 3, 4, 6, 8, 10)]
    return min(number for number in round_numbers if number >= tallest and number % 2 == 0)
