"""The caps that cover a whole build. They are kept with its batch, so they hold with no command running."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from shunter.model.failures import Category, Failure
from shunter.store.builds import Budget
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.backends.base import Reader
from shunter_worker.background.periodic import Periodic
from shunter_worker.rejection import Rejected

_WATCH_SECONDS = 1.0


def build_budget_left(context: AttemptContext) -> tuple[int | None, float | None]:
    """The tokens and the dollars that the job's build may still spend, or None for no cap. Rejects if none are left."""
    budget = context.patiently(lambda: _read(context))
    reached = _reached_cap(budget)
    if reached:
        raise Rejected(reached)
    context.build_budget = budget
    tokens_left = budget.max_tokens - budget.tokens if budget.max_tokens else None
    dollars_left = budget.max_cost_usd - budget.cost_usd if budget.max_cost_usd else None
    return tokens_left, dollars_left


@contextmanager
def sharing_build_budget(context: AttemptContext, reader: Reader) -> Iterator[None]:
    """Stops the agent if the build's other agents use up what was left for it. Its reader minds its own spending."""
    at_start = context.build_budget
    if at_start is None or not (at_start.max_tokens or at_start.max_cost_usd):
        yield
        return

    def look() -> None:
        budget = _read(context)
        reached = _reached_cap(budget.after(context.running.progress.fields.get("usage")))
        if reached and budget != at_start and not reader.answered and not ended.is_set():
            context.running.stop(reached)

    ended = threading.Event()
    Periodic("build-budget", _WATCH_SECONDS, look, ended).start()
    try:
        yield
    finally:
        ended.set()


def _read(context: AttemptContext) -> Budget:
    return context.services.store.builds.budget(context.job.batch or "", context.job.id)


def _reached_cap(budget: Budget) -> Failure | None:
    if budget.max_tokens and budget.tokens >= budget.max_tokens:
        message = f"The build has used {budget.tokens} tokens, and its max_tokens is {budget.max_tokens}"
    elif budget.max_cost_usd and budget.cost_usd >= budget.max_cost_usd:
        message = f"The build has cost ${budget.cost_usd:.4f}, and its max_cost_usd is {budget.max_cost_usd:g}"
    else:
        return None
    hint = "Run the build again with a higher cap. What is done is not paid for again."
    return Failure.of(Category.LIMIT, message, hint=hint)
