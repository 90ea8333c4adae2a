"""What only gemini's session files have: usage as it grows, that of its sub-agents, and a search's sources."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from shunter.model.attempt import Usage
from shunter.model.job import Source
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.gemini.files import find_session_file
from shunter_worker.backends.gemini.tools import SEARCH_TOOL
from shunter_worker.backends.reading.session_file import SessionFile, predates
from shunter_worker.backends.reading.value import Value

_SOURCE = re.compile(r"^\[\d+\] (.*) \((https?://\S+)\)$", re.MULTILINE)


class Chats:
    """Follows the files of one run: the session's own, and one for each sub-agent."""

    def __init__(self, request: AgentRequest, started_at: datetime) -> None:
        self._request = request
        self._started_at = started_at
        self._main_path: Path | None = None
        self._files: dict[Path, SessionFile] = {}

    def new_messages(self, session_id: str) -> Iterator[Value]:
        """This run's messages that were written since the last call. One is written again whenever it changes."""
        if self._main_path is None:
            self._main_path = find_session_file(self._request.env, self._request.seen_cwd, session_id)
        if self._main_path is None:
            return
        paths = [self._main_path]
        with suppress(OSError):
            paths += (self._main_path.parent / session_id).rglob("*.jsonl")
        for path in paths:
            if path not in self._files:
                self._files[path] = SessionFile(path, b'"')
            for record in self._files[path].new_records():
                if not predates(record, self._started_at):
                    yield record


def sources_in(message: Value) -> Iterator[Source]:
    """The pages that the message's searches returned."""
    searches = [call for call in message["toolCalls"] if call["name"].text == SEARCH_TOOL]
    for search in searches:
        for part in search["result"]:
            _, heading, listed = part["functionResponse"]["response"]["output"].text.rpartition("\nSources:\n")
            if heading:
                yield from (Source(title=title, url=url) for title, url in _SOURCE.findall(listed))


def usage_of(reports: list[Value], input_field: str = "input", output_field: str = "output") -> Usage:
    """A session file and gemini's JSON document have the same counts, two of them under different names."""
    return Usage(
        input_tokens=sum(report[input_field].count + report["tool"].count for report in reports),
        output_tokens=sum(report[output_field].count + report["thoughts"].count for report in reports),
        cached_tokens=sum(report["cached"].count for report in reports),
    )
