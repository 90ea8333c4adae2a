"""Summing usage rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from shunter.errors import unknown_name
from shunter.model.fleet import UsageRow

_DIMENSIONS = ("day", "backend", "tag")


def summed(rows: Iterable[UsageRow], by: Sequence[str]) -> list[UsageRow]:
    """A job counts once under each of its tags, so sums by tag leave out untagged jobs and may overlap."""
    by = [by] if isinstance(by, str) else by
    for name in set(by) - set(_DIMENSIONS):
        raise unknown_name("grouping", name, _DIMENSIONS)
    groups: dict[tuple[Any, ...], list[UsageRow]] = defaultdict(list)
    for row in rows:
        if (row.tag is not None) == ("tag" in by):
            groups[tuple(getattr(row, name) for name in by)].append(row)
    return [_total(dict(zip(by, key, strict=True)), group) for key, group in sorted(groups.items())]


def _total(dimensions: dict[str, Any], rows: Sequence[UsageRow]) -> UsageRow:
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    return UsageRow(
        **dimensions,
        attempts=sum(row.attempts for row in rows),
        input_tokens=sum(row.input_tokens for row in rows),
        output_tokens=sum(row.output_tokens for row in rows),
        cost_usd=round(sum(costs), 6) if costs else None,
    )
