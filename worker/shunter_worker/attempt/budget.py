"""What a job says of the caps on spending."""

from shunter.model.attempt import Attempt
from shunter.model.spending import is_unpriced
from shunter_worker import policy
from shunter_worker.attempt.context import AttemptContext


def budget_warnings(context: AttemptContext) -> list[str]:
    """For a result: a cap that was passed, and the dollar caps that could not be kept."""
    warnings = uncounted_spending(context)
    if context.job.max_tokens or context.job.max_cost_usd:
        # The money is spent and the work is good, so passing a cap is only a warning now.
        overspent = policy.over_budget(context.job, [*context.earlier_attempts, context.to_attempt()])
        if overspent:
            warnings.insert(0, overspent)
    return warnings


def uncounted_spending(context: AttemptContext) -> list[str]:
    """The dollar caps that could not be kept because a backend has no cost to count, however the attempt ended."""
    has_cost_cap = context.job.max_cost_usd or (context.build_budget and context.build_budget.max_cost_usd)
    backend = context.services.backends.get(context.backend_name)
    has_daily_cap = backend and backend.daily_cost_usd
    warnings = []
    if has_cost_cap:
        warnings += _uncounted("max_cost_usd", [*context.earlier_attempts, context.to_attempt()])
    if has_daily_cap:
        warnings += _uncounted("daily_cost_usd", [context.to_attempt()])
    return warnings


def _uncounted(cap: str, attempts: list[Attempt]) -> list[str]:
    """A warning for each backend on which these attempts did work that has no cost."""
    reasons = {}
    for attempt in filter(is_unpriced, attempts):
        if attempt.usage:
            reasons[attempt.backend] = f"it reports no cost. Set prices under [backends.{attempt.backend}]"
        else:
            reasons.setdefault(attempt.backend, "it reported no usage")
    return [f"{cap} does not count what {name} spent: {reason}" for name, reason in reasons.items()]
