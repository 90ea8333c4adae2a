"""`shunter usage` and `shunter stats`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from shunter.cli import output
from shunter.cli.commands.fleet import Since
from shunter.cli.durations import time_or_duration
from shunter.cli.options import AsJson
from shunter.client.sync import Client
from shunter.model.fleet import UsageRow
from shunter.model.spending import BackendStats, DailyLimit, cost_doubts, qualified_cost
from shunter.text import counted, span

Tenant = Annotated[str | None, typer.Option(metavar="NAME", help="Count only this tenant's jobs.")]

_OWNERS = ("tenant", "repo")
_CAUSES_SHOWN = 3


def usage(
    by: Annotated[str, typer.Option(help="Any of day, backend, tenant, repo and tag, with commas.")] = "day,backend",
    since: Since = "7d",
    tenant: Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Sum tokens and cost by day, backend, tenant, repository or tag. Failed attempts count too."""
    dimensions = [name.strip() for name in by.split(",")]
    with Client() as client:
        rows = client.usage(since=time_or_duration(since) or 0, by=dimensions, tenant=tenant)
        if as_json:
            output.print_json(rows)
            return
        limits = client.daily_limits(tenant=tenant)
    if not rows:
        output.note("No usage.")
        return

    # A program may read the table of the groupings that release 7963fd4 had, so its costs stay bare numbers.
    bare = not sys.stdout.isatty() and not set(dimensions) & set(_OWNERS)
    headers = (*dimensions, "attempts", "tokens in", "tokens out", "cost")
    output.table(headers, [(*_labels(row, dimensions), *_amounts(row, bare=bare)) for row in rows])
    _note_doubts(rows)
    if any(row.unattributed for row in rows):
        output.note("(unattributed): counted by release 7963fd4, which recorded no tenant or repository.")
    for limit in limits:
        output.note(_limit_text(limit))


def _labels(row: UsageRow, dimensions: Sequence[str]) -> list[object]:
    return ["(unattributed)" if row.unattributed and name in _OWNERS else getattr(row, name) for name in dimensions]


def _amounts(row: UsageRow, *, bare: bool) -> tuple[object, ...]:
    cost = _dollars(row.cost_usd)
    if not bare:
        cost = qualified_cost(cost, row)
    return row.attempts, f"{row.input_tokens:,}", f"{row.output_tokens:,}", cost


def _limit_text(limit: DailyLimit) -> str:
    today = limit.today
    parts = []
    if limit.daily_cost_usd:
        spent = qualified_cost(_dollars(today.cost_usd or 0), today)
        parts.append(f"{spent} of ${limit.daily_cost_usd:,.2f}")
    if limit.daily_tokens:
        parts.append(f"{today.total_tokens:,} of {limit.daily_tokens:,} tokens")
    return f"Today's limit of {limit.scope} {limit.name}: {' and '.join(parts)}."


def stats(since: Since = "7d", tenant: Tenant = None, as_json: AsJson = False) -> None:
    """Compare backends by success, and by time and cost for each success."""
    with Client() as client:
        compared = client.stats(since=time_or_duration(since) or 0, tenant=tenant)
    if as_json:
        output.print_json(compared)
        return
    if not compared:
        output.note("No attempts.")
        return

    headers = ("backend", "success", "ok", "failed", "excluded", "time/success", "cost/success", "commonest failures")
    output.table(headers, map(_stats_row, compared))
    output.note(
        "Success is ok out of ok and failed. Excluded attempts are not the backend's fault: cancelled, drained, or "
        "ended by a lost worker, a sick host or a failed set-up. So are merges that needed no agent. "
        "Time and cost include failed and excluded attempts."
    )
    _note_doubts(compared)
    for each in compared:
        if each.reviews:
            output.note(f"Left out for {each.backend}: {counted(each.reviews, 'attempt')} as a reviewer.")
        if each.unattributed_attempts:
            attempts = counted(each.unattributed_attempts, "attempt")
            output.note(f"Left out for {each.backend}: {attempts} that release 7963fd4 counted, with no outcome.")


def _stats_row(each: BackendStats) -> tuple[object, ...]:
    rate = None if each.success_rate is None else f"{each.success_rate:.1%}"
    time = None if each.seconds_per_success is None else span(each.seconds_per_success)
    cost = qualified_cost(_dollars(each.cost_per_success_usd), each)
    causes = [f"{cause} {count:,}" for cause, count in each.failures.items()][:_CAUSES_SHOWN]
    return each.backend, rate, each.succeeded, each.failed, sum(each.excluded.values()), time, cost, ", ".join(causes)


def _note_doubts(rows: Sequence[UsageRow] | Sequence[BackendStats]) -> None:
    total = UsageRow(
        unpriced_attempts=sum(row.unpriced_attempts for row in rows),
        estimated_attempts=sum(row.estimated_attempts for row in rows),
    )
    if cost_doubts(total):
        output.note(f"The cost is not exact. Attempts: {cost_doubts(total)}.")


def _dollars(amount: float | None) -> str | None:
    if amount is None:
        return None
    return f"${amount:,.4f}"
