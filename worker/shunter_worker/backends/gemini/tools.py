"""What gemini's calls of its tools, and their results, mean as steps."""

import re

from shunter_worker.backends.reading.value import Value
from shunter_worker.backends.steps import StepType

SEARCH_TOOL = "google_web_search"

_TYPE_BY_TOOL: dict[str, StepType] = {
    "write_file": "edited",
    "replace": "edited",
    "read_file": "read",
    "read_many_files": "read",
    "list_directory": "read",
    "glob": "read",
    "grep_search": "read",
    "web_fetch": "read",
    SEARCH_TOOL: "searched",
}
_TARGET_FIELDS = ("command", "file_path", "query", "pattern", "dir_path", "url", "prompt")
_DENIAL_TYPES = ("policy_violation", "tool_not_registered", "path_not_in_workspace")
_DENIAL = re.compile(r'Path not in workspace|Tool execution (?:for .* )?denied|Tool ".*" not found')


def step_type(tool: str) -> StepType:
    """The type of step that a call of the tool is."""
    return _TYPE_BY_TOOL.get(tool, "ran")


def target(arguments: Value) -> str:
    """What a call acts on: its command, path or query."""
    return arguments.first_text(*_TARGET_FIELDS)


def is_denial(error: Value) -> bool:
    """Whether a result's error says that the call was not allowed."""
    return error["type"].text in _DENIAL_TYPES or bool(_DENIAL.match(error["message"].text))


def went_to_background(result: Value) -> bool:
    """Whether the result says only that its command is still running."""
    return result["output"].text.startswith("Command moved to background")
