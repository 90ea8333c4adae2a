"""The parts from which an adapter decides whether its CLI can be handed a schema.

A provider rejects the whole request over one keyword that it does not know. So only plain schemas go natively, and
the rest go in the prompt. Shunter validates the answer either way.
"""

import json
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

Schema = Mapping[str, Any]

COMMON_KEYWORDS = frozenset(
    {"type", "enum", "const", "anyOf", "$ref", "$defs", "title", "description"}
    | {"properties", "required", "additionalProperties"}
    | {"items", "minItems", "maxItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
)
"""The keywords that every CLI with native schemas takes."""

_SIMPLE_REFERENCE = re.compile(r"#(/\$defs/[\w.-]+)?")


def is_object_within(schema: Schema, limit_bytes: int) -> bool:
    """Whether the schema describes just an object at its root, and is small enough."""
    if schema.get("type") != "object" or schema.keys() & {"anyOf", "enum", "$ref"}:
        return False
    return len(json.dumps(schema)) <= limit_bytes


def subschemas(node: Any, depth: int = 0) -> Iterator[tuple[Any, int]]:
    """The schema and all that its common keywords hold, each with its depth."""
    yield node, depth
    if not isinstance(node, Mapping):
        return
    children = [*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
    if "items" in node:
        children.append(node["items"])
    if isinstance(node.get("additionalProperties"), Mapping):
        children.append(node["additionalProperties"])
    for child in children:
        yield from subschemas(child, depth + 1)


def is_plain(node: Any, keywords: Set[str]) -> bool:
    """Whether a subschema uses only these keywords, and only in the ways that all drafts read alike."""
    if not isinstance(node, Mapping) or not node.keys() <= keywords:
        return False
    if not _SIMPLE_REFERENCE.fullmatch(str(node.get("$ref", "#"))):
        return False
    # In draft 4 these are flags; later they are numbers.
    return not any(isinstance(node.get(bound), bool) for bound in ("exclusiveMinimum", "exclusiveMaximum"))
