"""What a result says of the caps on spending."""

from shunter.model.backend_types import BACKEND_TYPES
from shunter.model.job import Attempt
from shunter_worker import policy
from shunter_worker.attempt.context import AttemptContext


def budget_warnings(context: AttemptContext) -> list[str]:
    """A cap that was passed, and dollar caps that could not be kept because a backend has no cost to count."""
    has_cost_cap = context.job.max_cost_usd or (context.build_budget and context.build_budget.max_cost_usd)
    if not (context.job.max_tokens or has_cost_cap or context.backend.daily_cost_usd):
        return []
    attempts = [*context.earlier_attempts, context.to_attempt()]
    warnings = []
    # The money is spent and the work is good, so passing a cap is only a warning now.
    overspent = policy.over_budget(context.job, attempts)
    if overspent:
        warnings.append(overspent)
    if has_cost_cap:
        warnings += [_uncounted(context, "max_cost_usd", name) for name in _unpriced_backends(attempts)]
    if context.backend.daily_cost_usd:
        warnings += [_uncounted(context, "daily_cost_usd", name) for name in _unpriced_backends(attempts[-1:])]
    return warnings


def _unpriced_backends(attempts: list[Attempt]) -> list[str]:
    """The backends on which these attempts did work that has no cost."""
    names = []
    for attempt in attempts:
        has_answered = attempt.error is None and not attempt.without_agent
        has_worked = has_answered or attempt.usage is not None
        has_cost = attempt.usage is not None and attempt.usage.cost_usd is not None
        if has_worked and not has_cost and attempt.backend not in names:
            names.append(attempt.backend)
    return names


def _uncounted(context: AttemptContext, cap: str, name: str) -> str:
    backend = context.settings.backends.get(name)
    if backend is None or backend.prices or not BACKEND_TYPES[backend.type].prints_events:
        return f"{cap} does not count what {name} spent: it reported no usage"
    return f"{cap} does not count what {name} spent: it reports no cost. Set prices under [backends.{name}]"
