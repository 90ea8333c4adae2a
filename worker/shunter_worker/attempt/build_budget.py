"""The caps that cover a whole build. They are kept with its batch, so they hold with no command running."""

from shunter.model.failures import Category
from shunter.store.connection import retry_while_unavailable
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.rejection import Rejected

_HINT = "Run the build again with a higher cap. What is done is not paid for again."


def build_budget_left(context: AttemptContext) -> tuple[int | None, float | None]:
    """The tokens and the dollars that the job's build may still spend, or None for no cap. Rejects if none are left."""
    batch_id = context.job.batch or ""
    builds = context.services.store.builds
    budget = retry_while_unavailable(lambda: builds.budget(batch_id), context.settings.lease_seconds)
    tokens_left = None
    dollars_left = None
    if budget.max_tokens:
        tokens_left = budget.max_tokens - budget.tokens
        if tokens_left <= 0:
            message = f"The build has used {budget.tokens} tokens, and its max_tokens is {budget.max_tokens}"
            raise Rejected.of(Category.LIMIT, message, hint=_HINT)
    if budget.max_cost_usd:
        dollars_left = budget.max_cost_usd - budget.cost_usd
        if dollars_left <= 0:
            message = f"The build has cost ${budget.cost_usd:.4f}, and its max_cost_usd is {budget.max_cost_usd:g}"
            raise Rejected.of(Category.LIMIT, message, hint=_HINT)
    context.has_build_cost_cap = dollars_left is not None
    return tokens_left, dollars_left
