"""The gist of the CLIs' events in a log from release 7963fd4, whose workers stored no steps.

The workers' readers do this in full, but a producer does not have them.
"""

import json
from typing import Any

from shunter.model.steps import StepType

Gist = tuple[StepType, str]
"""A step's type and text. With no text, the event is not worth a step."""

_NOTHING: Gist = ("said", "")
_TOOLS: dict[StepType, tuple[str, ...]] = {
    "edited": ("Edit", "MultiEdit", "Write", "write_file", "replace"),
    "read": ("Read", "Grep", "Glob", "WebFetch", "read_file", "list_directory", "glob", "grep_search", "web_fetch"),
    "searched": ("WebSearch", "google_web_search"),
}
_TARGET_FIELDS = ("command", "file_path", "query", "pattern", "url")


def read_event(line: str) -> Gist | None:
    """None if the line is no event of codex, claude or gemini."""
    if not line.startswith('{"'):
        return None
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    gist = _codex(event) or _claude(event) or _gemini(event)
    if gist is None:
        return None
    step_type, text = gist
    return step_type, text.encode(errors="replace").decode()  # JSON can spell half a character


def _codex(event: Any) -> Gist | None:
    match event:
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            return "said", text
        case {"type": "item.started", "item": {"command": str(command)}}:
            return "ran", command
        case {"type": "item.completed", "item": {"changes": list(changes)}}:
            return "edited", ", ".join(str(change.get("path")) for change in changes if isinstance(change, dict))
        case {"type": "item.completed", "item": {"query": str(query)}}:
            return "searched", query
        case {"type": "turn.failed", "error": {"message": str(message)}}:
            return "error", message
        case {"type": str(name)} if name.startswith(("thread.", "turn.", "item.")):
            return _NOTHING
    return None


def _claude(event: Any) -> Gist | None:
    match event:
        case {"type": "assistant", "message": {"content": [*_, {"name": str(tool), "input": dict(arguments)}]}}:
            return _call(tool, arguments)
        case {"type": "assistant", "message": {"content": [*_, {"text": str(text)}]}}:
            return "said", text
        case {"type": "result", "is_error": True, "result": str(message)}:
            return "error", message
        case {"type": "system" | "assistant" | "user" | "result" | "rate_limit_event", "session_id": _}:
            return _NOTHING
    return None


def _gemini(event: Any) -> Gist | None:
    match event:
        case {"type": "message", "timestamp": _, "role": "assistant", "content": str(text)}:
            return "said", text
        case {"type": "tool_use", "tool_name": str(tool), "parameters": dict(arguments)}:
            return _call(tool, arguments)
        case {"type": "result", "timestamp": _, "error": {"message": str(message)}}:
            return "error", message
        case {"type": "init" | "message" | "tool_result" | "result", "timestamp": _}:
            return _NOTHING
    return None


def _call(tool: str, arguments: dict[str, Any]) -> Gist:
    target = next((str(arguments[name]) for name in _TARGET_FIELDS if name in arguments), tool)
    for step_type, tools in _TOOLS.items():
        if tool in tools:
            return step_type, target
    return "ran", target
