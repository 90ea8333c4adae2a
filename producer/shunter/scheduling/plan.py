"""Which tick a schedule fires now, and which it gives up. Pure."""

from datetime import datetime, timedelta

from shunter.model.schedule import TickRules
from shunter.scheduling.ticks import Ticks, between
from shunter.store.schedules import Plan

MOST_CAUGHT_UP = 100
"""How many missed ticks `missed="all"` runs. Each is a paid job, and a weekend holds 170,000 seconds."""


def plan(ticks: Ticks, rules: TickRules, settled: datetime, now: datetime) -> Plan:
    """`settled` is the moment up to which every tick has been fired or given up."""
    dropped = 0
    last_dropped = _last_to_drop(ticks, rules, settled, now)
    if last_dropped is not None:
        dropped = ticks.count(settled, last_dropped)
        settled = last_dropped

    coming = ticks.after(settled)
    first = next(coming, None)
    if first is not None and first <= now:
        return Plan(settled, dropped, due_tick=first, next_tick=next(coming, None))
    return Plan(settled, dropped, due_tick=None, next_tick=first)


def _last_to_drop(ticks: Ticks, rules: TickRules, settled: datetime, now: datetime) -> datetime | None:
    """The newest tick that the rule for missed ticks gives up, if it gives up any."""
    missed_before = now - timedelta(seconds=rules.grace)
    oldest = next(ticks.after(settled), None)
    if oldest is None or oldest >= missed_before:
        return None

    kept = MOST_CAUGHT_UP if rules.missed == "all" else 1
    newest = _newest(ticks, settled, now, kept + 1)
    if rules.missed == "skip" and newest[-1] < missed_before:
        return newest[-1]
    if len(newest) > kept:
        return newest[0]
    return None


def _newest(ticks: Ticks, after: datetime, until: datetime, count: int) -> list[datetime]:
    """The last `count` ticks of a period. It looks back from the end, so a long outage costs no more than a short."""
    window = timedelta(seconds=1)
    while True:
        start = max(after, until - window)
        found = list(between(ticks, start, until))
        if len(found) >= count or start == after:
            return found[-count:]
        window *= 2
