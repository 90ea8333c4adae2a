"""Summing usage rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from shunter.errors import unknown_name
from shunter.model.fleet import UsageRow

_DIMENSIONS = ("day", "backend", "tag")


def summed(rows: Iterable[UsageRow], by: Sequence[str]) -> list[UsageRow]:
    """One row for each combination of the dimensions in `by`.

    A job counts once under each of its tags, so sums by tag leave out untagged jobs and may overlap.
    """
    if isinstance(by, str):
        by = [by]
    for name in by:
        if name not in _DIMENSIONS:
            raise unknown_name("grouping", name, _DIMENSIONS)

    # The store counts each attempt in a row with no tag, and again in a row for each tag. Only one set may be summed.
    if "tag" in by:
        rows = [row for row in rows if row.tag is not None]
    else:
        rows = [row for row in rows if row.tag is None]

    groups: dict[tuple[Any, ...], list[UsageRow]] = defaultdict(list)
    for row in rows:
        key = tuple(getattr(row, name) for name in by)
        groups[key].append(row)
    return [_total(dict(zip(by, key, strict=True)), groups[key]) for key in sorted(groups)]


def _total(dimensions: dict[str, Any], rows: Sequence[UsageRow]) -> UsageRow:
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    return UsageRow(
        **dimensions,
        attempts=sum(row.attempts for row in rows),
        input_tokens=sum(row.input_tokens for row in rows),
        output_tokens=sum(row.output_tokens for row in rows),
        cost_usd=round(sum(costs), 6) if costs else None,
    )
