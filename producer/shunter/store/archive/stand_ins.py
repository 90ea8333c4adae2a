"""What stays in a job's hash in place of its bulk. Pure.

A stand-in has the shape of what it replaces, and says so in words, because the first release shows it as it is.
Later ones put the archived field back before they read the hash.
"""

import json
from typing import Any

from shunter.store.records import PREVIEW_CHARS, Fields
from shunter.store.search_words import kept_words
from shunter.text import preview

SMALL_BYTES = 1024
"""A value of up to this size stays in Redis. Keep it equal to SMALL_BYTES in `lua/lib/parts.lua`."""

NOTE = "[Moved to the archive. Upgrade Shunter to read it.]"

# For each JSON field of the hash, the keys that may be large. Errors are not among them, so they always stay.
_BULKY_KEYS = {
    "spec": ("instructions", "files", "metadata", "json_schema", "input", "pydantic_rules"),
    "result": ("text", "data", "patch", "changed_files", "artifacts", "sources"),
    "outcome": ("stderr_tail", "stdout_tail", "patch", "feedback", "warnings"),
}


def stand_ins(fields: Fields) -> dict[str, str]:
    """For each of these fields that holds bulk, what is to stay in Redis."""
    replacements = {}
    for name, value in fields.items():
        replacement = _for_prompt(value) if name == "prompt" else _for_json(name, value)
        if replacement is not None:
            replacements[name] = replacement
    return replacements


def _for_prompt(prompt: str) -> str | None:
    if len(prompt.encode()) <= SMALL_BYTES:
        return None
    return f"{preview(prompt, PREVIEW_CHARS)}\n{kept_words(prompt)} {NOTE}"  # searches read the words


def _for_json(name: str, stored: str) -> str | None:
    family, _, _number = name.partition(":")
    value = json.loads(stored)
    large = [key for key in _BULKY_KEYS[family] if len(json.dumps(value.get(key))) > SMALL_BYTES]
    if not large:
        return None
    for key in large:
        value[key] = _in_place_of(key, value[key])
    if family == "result":
        value["warnings"] = [*value.get("warnings", ()), f"{', '.join(large)}: {NOTE}"]
    return json.dumps(value, separators=(",", ":"))


def _in_place_of(key: str, value: Any) -> Any:
    if key == "data":  # it may be of any type, and an empty list would pass for an answer
        return NOTE
    if isinstance(value, dict):
        return {"archived": NOTE}
    if isinstance(value, list):
        return []
    return NOTE
