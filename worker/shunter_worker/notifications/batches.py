"""Telling of batches that have ended, however many end at once. Pure."""

from collections.abc import Sequence

from shunter.model.batch import BatchSummary
from shunter.model.record import StoredRecord
from shunter.text import counted, preview
from shunter_worker.notifications.messages import Notice

_GATHER_SECONDS = 60
_MOST_NAMED = 5


class EndedBatches(StoredRecord):
    """The batches that have ended since the last message about any."""

    named: tuple[Notice, ...] = ()
    """A few of them, those that did not succeed first."""
    count: int = 0
    """How many there are in all."""
    unsuccessful: int = 0
    """How many of them have a job that did not succeed."""
    tell_at: float = 0
    """The earliest time for the next message, on Redis's clock."""


def gather(gathered: EndedBatches, ended: Sequence[BatchSummary], now: float) -> tuple[EndedBatches, list[Notice]]:
    """The first is told at once. Those that end within a minute of a message are told together in the next."""
    named = sorted([*gathered.named, *map(_notice, ended)], key=lambda notice: notice.level == "success")[:_MOST_NAMED]
    count = gathered.count + len(ended)
    unsuccessful = gathered.unsuccessful + sum(not batch.succeeded for batch in ended)
    if not count or now < gathered.tell_at:
        return EndedBatches(named=tuple(named), count=count, unsuccessful=unsuccessful, tell_at=gathered.tell_at), []

    if count > len(named):
        detail = f"{count - unsuccessful:,} succeeded and {unsuccessful:,} did not. `shunter batch` lists them."
        title = f"{count:,} batches have ended"
        named.insert(0, Notice(level=named[0].level, title=title, detail=detail, page="/batches"))
    return EndedBatches(tell_at=now + _GATHER_SECONDS), named


def _notice(batch: BatchSummary) -> Notice:
    outcomes = ", ".join(f"{count:,} {state}" for state, count in batch.counts.items() if count)
    detail = f"Its {counted(batch.total, 'job')} used {batch.usage.input_tokens + batch.usage.output_tokens:,} tokens"
    if batch.usage.cost_usd is not None:
        detail += f" and cost ${batch.usage.cost_usd:,.2f}"
    return Notice(
        level="success" if batch.succeeded else "warning",
        title=f"The batch {preview(batch.name or batch.id, 60)} has ended: {outcomes}",
        detail=f"{detail}. See `shunter batch {batch.id}`.",
        page=f"/batches/{batch.id}",
    )
