"""What a run has spent so far: counted call by call, and corrected by the CLI's own totals when those come."""

from shunter.model.attempt import Usage
from shunter.settings.backends import Prices

_MOST_REPORTS = 10_000  # how many are remembered, so that a repeat is not counted again
_TOKENS_PRICED = 1_000_000


def added(*usages: Usage) -> Usage:
    """The sum. It has a cost if any of them has."""
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return Usage(
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cached_tokens=sum(usage.cached_tokens for usage in usages),
        cost_usd=sum(costs) if costs else None,
    )


def growth(before: Usage, after: Usage) -> Usage:
    """What a count has gained between two reports of it."""
    cost_usd = None
    if after.cost_usd is not None:
        cost_usd = max(0, after.cost_usd - (before.cost_usd or 0))
    return Usage(
        input_tokens=max(0, after.input_tokens - before.input_tokens),
        output_tokens=max(0, after.output_tokens - before.output_tokens),
        cached_tokens=max(0, after.cached_tokens - before.cached_tokens),
        cost_usd=cost_usd,
    )


def priced(usage: Usage, prices: Prices | None) -> Usage:
    """The usage with a cost at these prices, unless it has one already."""
    if prices is None or usage.cost_usd is not None:
        return usage
    cached_price = prices.input if prices.cached is None else prices.cached
    fresh_tokens = max(0, usage.input_tokens - usage.cached_tokens)
    cost = fresh_tokens * prices.input + usage.cached_tokens * cached_price + usage.output_tokens * prices.output
    return usage.model_copy(update={"cost_usd": cost / _TOKENS_PRICED})


class Spending:
    """Only this run counts: what a resumed session had spent before it is never given to this class."""

    def __init__(self, prices: Prices | None) -> None:
        self._prices = prices
        self._reports: dict[str, Usage] = {}
        self._settled: Usage | None = None  # the CLI's own latest total
        self._counted: Usage | None = None  # since then

    def count(self, key: str, usage: Usage) -> None:
        """Takes a report on one model call or one thread. Its key may be reported again, with a count that grew."""
        before = self._reports.get(key, Usage())
        if usage.total_tokens <= before.total_tokens:
            return
        self._reports[key] = usage
        if len(self._reports) > _MOST_REPORTS:
            del self._reports[next(iter(self._reports))]
        self._counted = added(self._counted or Usage(), growth(before, usage))

    def settle(self, total: Usage) -> None:
        """Takes the CLI's own total for the run so far, in place of all that was counted."""
        self._settled = total
        self._counted = None

    @property
    def total(self) -> Usage | None:
        """None if nothing has been reported."""
        parts = [priced(part, self._prices) for part in (self._settled, self._counted) if part]
        if not parts:
            return None
        return added(*parts).model_copy(update={"estimated": self._counted is not None})
