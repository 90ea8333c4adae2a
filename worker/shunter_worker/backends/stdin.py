"""What goes to a CLI's stdin, and which schemas a CLI can be handed instead."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from shunter_worker.backends.reading.buffers import well_formed

Schema = Mapping[str, Any]

_SHARED = {"type", "properties", "required", "additionalProperties", "items", "enum", "const", "anyOf", "$ref"}
_SHARED |= {"$defs", "title", "description", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_SHARED |= {"minItems", "maxItems"}
_CLAUDE = _SHARED | {"default", "examples", "minLength", "maxLength", "uniqueItems"}
_CLAUDE_SCHEMA_BYTES = 64 * 1024  # it goes in one argument, which Linux caps at 128 KiB
_CODEX_SCHEMA_BYTES = 15_000  # under every cap that OpenAI sets on names and enum values
_CODEX_DEPTH = 5


def with_schema(prompt: str, schema: Schema | None) -> str:
    if schema is None:
        return prompt
    return (
        f"{prompt}\n\nYour final answer must be one JSON value that is valid under this JSON Schema, "
        f"with nothing before or after it:\n{json.dumps(schema, ensure_ascii=False)}\n"
    )


def with_pointer(prompt: str, folder: Path, *names: str) -> str:
    """For a CLI that skips a repository's instructions when it is told to skip the repository's settings."""
    found = " and ".join(name for name in names if (folder / name).is_file())
    return f"{prompt}\n\nRead {found} first, for this repository's instructions to you." if found else prompt


def not_a_command(prompt: str) -> str:
    """claude and gemini would run a prompt that starts with a slash as one of their own commands."""
    return f"Task:\n{prompt}" if prompt.lstrip("\ufeff \t\r\n").startswith("/") else prompt


def encode(prompt: str) -> bytes:
    return well_formed(prompt).encode()


def codex_takes(schema: Schema) -> bool:
    """OpenAI's strict subset: every node typed, every object closed, every property required."""
    return _object_within(schema, _CODEX_SCHEMA_BYTES) and all(
        depth <= _CODEX_DEPTH and _plain(node, _SHARED) and _strict(node) for node, depth in _nodes(schema)
    )


def claude_takes(schema: Schema) -> bool:
    """The schema becomes a tool's input, so it must be an object; only keywords that all drafts read alike pass."""
    return (
        _object_within(schema, _CLAUDE_SCHEMA_BYTES)
        and all(_plain(node, _CLAUDE) for node, _ in _nodes(schema))
        and all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in schema.get("properties", {}))
    )


def _object_within(schema: Schema, limit_bytes: int) -> bool:
    is_object = schema.get("type") == "object" and not schema.keys() & {"anyOf", "enum", "$ref"}
    return is_object and len(json.dumps(schema)) <= limit_bytes


def _nodes(node: Any, depth: int = 0) -> Iterator[tuple[Any, int]]:
    yield node, depth
    if isinstance(node, Mapping):
        children = [*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
        children += [node["items"]] if "items" in node else []
        children += [extra] if isinstance(extra := node.get("additionalProperties"), Mapping) else []
        for child in children:
            yield from _nodes(child, depth + 1)


def _plain(node: Any, keywords: set[str]) -> bool:
    return (
        isinstance(node, Mapping)
        and node.keys() <= keywords
        and re.fullmatch(r"#(/\$defs/[\w.-]+)?", str(node.get("$ref", "#"))) is not None
        and not any(isinstance(node.get(bound), bool) for bound in ("exclusiveMinimum", "exclusiveMaximum"))
    )


def _strict(node: Schema) -> bool:
    if "$ref" in node:
        return len(node) == 1
    types = [node["type"]] if isinstance(node.get("type"), str) else node.get("type", [])
    if "object" in types:
        complete = "properties" in node and sorted(node.get("required", ["?"])) == sorted(node["properties"])
        return complete and node.get("additionalProperties") is False
    return "items" in node if "array" in types else bool(types) or "anyOf" in node
