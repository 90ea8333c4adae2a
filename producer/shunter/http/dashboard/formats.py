"""Numbers and times, as a person reads them."""

import json
import re
from datetime import datetime

from shunter.model.fleet import UsageRow
from shunter.model.spending import BackendStats, qualified_cost
from shunter.text import span

_WEB_ADDRESS = re.compile(r"https?://[^\s/\\]\S*", re.IGNORECASE | re.ASCII)


def relative(moment: datetime, now: datetime) -> str:
    """Such as `in 2h 59m` or `2h ago`. The past is rougher, since nobody waits for it."""
    seconds = int((moment - now).total_seconds())
    if seconds == 0:
        return "now"
    if seconds > 0:
        return f"in {span(seconds)}"
    largest_unit = span(-seconds).split()[0]
    return f"{largest_unit} ago"


def compact(count: int) -> str:
    """Such as `950`, `1.2k` or `3.4M`."""
    for suffix, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count / size:.1f}{suffix}"
    return str(count)


def dollars(amount: float) -> str:
    """To the cent, or finer for an amount so small that cents would hide it."""
    if 0 < amount < 0.1:
        return f"${amount:.4f}"
    return f"${amount:,.2f}"


def cost(amount: float | None, figures: UsageRow | BackendStats) -> str:
    """An amount that comes from the figures' cost, such as `at least $3.00`, `unpriced` or `none`."""
    return qualified_cost(None if amount is None else dollars(amount), figures) or "none"


def plain_value(value: object) -> str:
    """A JSON value whose meaning is not known: text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def is_web_address(url: str) -> bool:
    """Whether an address that an agent gave is safe to link to, as `javascript:` is not."""
    return url.isprintable() and bool(_WEB_ADDRESS.fullmatch(url))
