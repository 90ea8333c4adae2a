"""Numbers, times and patches, as a person reads them."""

import re
from collections.abc import Iterator
from datetime import datetime

from shunter.text import span


def relative(moment: datetime, now: datetime) -> str:
    seconds = int((moment - now).total_seconds())
    if seconds > 0:
        return f"in {span(seconds)}"
    return f"{span(-seconds).split()[0]} ago" if seconds else "now"


def compact(count: int) -> str:
    for suffix, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count / size:.1f}{suffix}"
    return str(count)


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def is_web_address(url: str) -> bool:
    return url.isprintable() and bool(re.fullmatch(r"https?://[^\s/\\]\S*", url, re.IGNORECASE | re.ASCII))


def patch_lines(patch: str) -> Iterator[tuple[str, str]]:
    """Each line with its role. Inside a hunk, `--- x` is a removed line and not a file's header."""
    in_hunk = False
    for line in patch.removesuffix("\n").split("\n"):
        if line.startswith("diff "):
            in_hunk = False
            yield "file", line
        elif line.startswith("@@"):
            in_hunk = True
            yield "hunk", line
        else:
            yield {"+": "added", "-": "removed"}.get(line[:1], "context") if in_hunk else "header", line
