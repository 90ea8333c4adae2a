"""What claude spends. It states totals and a cost only when a turn ends, so until then its messages are counted."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from shunter.model.attempt import Usage
from shunter.settings.backends import Prices
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.cli_files import home
from shunter_worker.backends.reading.session_file import SessionFile, predates
from shunter_worker.backends.reading.spending import Spending, added, priced
from shunter_worker.backends.reading.value import Value

# For a run that is cut off before claude states its cost, on a backend without `prices`. They need only be near.
_DEAREST = Prices(input=5, cached=0.5, output=25)
_ROUGH_PRICES = {"haiku": Prices(input=1, cached=0.1, output=5), "sonnet": Prices(input=3, cached=0.3, output=15)}
_CHARS_PER_TOKEN = 4
_ID_CHARS = 200


class ClaudeUsage:
    """Counts into `spending` from the stream, from results, and from the files of sub-agents."""

    def __init__(self, request: AgentRequest, spending: Spending, started_at: datetime) -> None:
        self._request = request
        self._spending = spending
        self._started_at = started_at
        self._results_total = Usage()
        self._streaming = Value()  # the message that is being written, as it began
        self._streamed_chars = 0
        self._subagents_folder: Path | None = None
        self._subagent_files: dict[Path, SessionFile] = {}

    def on_message(self, message: Value) -> None:
        """Takes a message's usage. Until the message has ended, that has the input and only one token of output."""
        prices = self._request.backend.prices or _rough_prices(message["model"].text)
        self._spending.count(message["id"].text[:_ID_CHARS], priced(_usage([message["usage"]]), prices))

    def on_message_start(self, message: Value) -> None:
        """Takes the opening of a streamed message."""
        self.count_broken_message()
        self._streaming = message
        self.on_message(message)

    def on_piece(self, piece: str) -> None:
        """Takes more of that message's text, thinking or arguments."""
        self._streamed_chars += len(piece)

    def on_message_end(self, usage: Value) -> None:
        """Takes that message's final counts. Those that it leaves out are as they were at the start."""
        final = {name: count for name, count in usage.fields.items() if count}
        usage_fields = self._streaming["usage"].fields | final
        self.on_message(Value(self._streaming.fields | {"usage": usage_fields}))
        self._streaming = Value()
        self._streamed_chars = 0

    def count_broken_message(self) -> None:
        """Estimates from its length the output of a message that will never end."""
        if self._streaming:
            self.on_message_end(Value({"output_tokens": self._streamed_chars // _CHARS_PER_TOKEN}))

    def on_result(self, result: Value) -> None:
        """Takes claude's own totals, which cover sub-agents and side calls."""
        self._streaming = Value()
        self._streamed_chars = 0
        # `modelUsage` and `total_cost_usd` also cover the earlier runs of a resumed session.
        since_last_result = list(result["model_usage_since_last_result"])
        reports = list(result["modelUsage"]) or [result["usage"]]
        if since_last_result:
            cost_usd = sum(report["costUSD"].number or 0 for report in since_last_result)
            self._results_total = added(self._results_total, _usage(since_last_result, cost_usd))
        elif result["model_usage_since_last_result"].raw is None:
            if not any(reports) and not result["total_cost_usd"]:
                return
            self._results_total = _usage(reports, result["total_cost_usd"].number)
        elif self._results_total.cost_usd is None:
            self._results_total = Usage(cost_usd=0)
        self._spending.settle(self._results_total)

    def read_subagent_files(self, session_id: str) -> None:
        """The stream never has the output of a sub-agent's messages."""
        for path in self._subagent_paths(session_id):
            if path not in self._subagent_files:
                self._subagent_files[path] = SessionFile(path, b'"usage"')
            for record in self._subagent_files[path].new_records():
                if not predates(record, self._started_at):
                    self.on_message(record["message"])

    def _subagent_paths(self, session_id: str) -> list[Path]:
        if not session_id.replace("-", "").isalnum():  # it comes from the CLI's output, and goes into a glob
            return []
        projects = home(self._request.env, "CLAUDE_CONFIG_DIR", ".claude") / "projects"
        with suppress(OSError):
            if self._subagents_folder is None:
                self._subagents_folder = next(projects.glob(f"*/{session_id}/subagents"), None)
            if self._subagents_folder:
                return list(self._subagents_folder.rglob("agent-*.jsonl"))
        return []


def _rough_prices(model: str) -> Prices:
    for family, prices in _ROUGH_PRICES.items():
        if family in model:
            return prices
    return _DEAREST


def _usage(reports: list[Value], cost_usd: float | None = None) -> Usage:
    """The sum of the reports. Those of a message are in snake case, and those of a model in camel case."""

    def total(*spellings: str) -> int:
        return sum(report[name].count for report in reports for name in spellings)

    cached = total("cache_read_input_tokens", "cacheReadInputTokens")
    fresh = total("input_tokens", "inputTokens", "cache_creation_input_tokens", "cacheCreationInputTokens")
    output = total("output_tokens", "outputTokens")
    return Usage(input_tokens=fresh + cached, output_tokens=output, cached_tokens=cached, cost_usd=cost_usd)
