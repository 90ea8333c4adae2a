"""What claude's calls of its tools, and their results, mean as steps."""

import re

from shunter.model.job import Source
from shunter_worker.backends.reading.value import Value
from shunter_worker.backends.steps import StepType

ANSWER_TOOL = "StructuredOutput"
"""Calling it is how the model answers under a schema."""

_TYPE_BY_TOOL: dict[str, StepType] = {
    "Edit": "edited",
    "MultiEdit": "edited",
    "NotebookEdit": "edited",
    "Write": "edited",
    "Read": "read",
    "Grep": "read",
    "Glob": "read",
    "WebFetch": "read",
    "WebSearch": "searched",
}
_TARGET_FIELDS = ("command", "file_path", "notebook_path", "url", "query", "pattern", "path", "description")
_EXIT_CODE = re.compile(r"Exit code ([0-9]{1,3})(?:\n|$)")
_SEARCH_LINKS = re.compile(r"^Links: (\[.*\])$", re.MULTILINE)
_SEARCH_ERROR = re.compile(r"^(?:Web search error|API Error).*", re.MULTILINE)


def step_type(tool: str) -> StepType:
    """The type of step that a call of the tool is."""
    return _TYPE_BY_TOOL.get(tool, "ran")


def target(arguments: Value) -> str:
    """What a call acts on: its command, path, address or query."""
    return arguments.first_text(*_TARGET_FIELDS)


def joined_text(blocks: Value) -> str:
    """The text of a message's or a result's blocks."""
    return "".join(block["text"].text for block in blocks)


def split_exit_code(error: str) -> tuple[int | None, str]:
    """The exit code with which a failed command's result begins, and what the command printed."""
    found = _EXIT_CODE.match(error)
    if not found:
        return None, error
    return int(found[1]), error[found.end() :]


def search_sources(result: str) -> tuple[Source, ...]:
    """The pages that a search's result lists."""
    links = [link for listed in _SEARCH_LINKS.findall(result) for link in Value.parse(listed)]
    return tuple(Source(title=link["title"].text, url=link["url"].text) for link in links)


def search_error(result: str) -> str | None:
    """The provider's error, which can come as the text of a result that is not marked as one."""
    error_line = _SEARCH_ERROR.search(result)
    if error_line and not search_sources(result):
        return error_line[0]
    return None
