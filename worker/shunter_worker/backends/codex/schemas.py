"""A schema's closed copy, in the strict subset that OpenAI takes, and the way back from an answer to that copy.

In that subset every object forbids other properties and requires all of its own. So an optional property becomes one
that may be null, and such a null is taken out of the answer again. The answer is still judged by the original.
"""

import json
from collections.abc import Mapping
from typing import Any

from shunter_worker.backends.native_schemas import COMMON_KEYWORDS, Schema, is_object_within, is_plain, subschemas
from shunter_worker.backends.reading.value import Value

_SCHEMA_BYTES = 15_000  # under every cap that OpenAI sets on names and enum values
_SCHEMA_DEPTH = 10
_DEFINITION = "#/$defs/"
# The provider may not know these, so the model is told of them in the description.
_DESCRIBED = ("default", "examples", "format", "pattern", "minLength", "maxLength", "multipleOf", "uniqueItems")
_IGNORED = ("$schema", "$comment", "discriminator", "deprecated", "readOnly", "writeOnly")
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def closed_copy(schema: Schema | None) -> Schema | None:
    """The schema as codex can be handed it. None if it has no such form, as when an object's keys are free."""
    if schema is None or "draft-03" in schema.get("$schema", ""):  # there, `required` is a property's own flag
        return None
    root = schema
    if schema.keys() == {"$ref", "$defs"}:  # pydantic's form for a model that refers to itself
        root = {**_target(schema, schema), "$defs": schema["$defs"]}
    try:
        copy: Schema = _closed(root, schema)
    except RecursionError:  # a reference that leads only to itself
        return None
    if not is_object_within(copy, _SCHEMA_BYTES):
        return None
    for node, depth in subschemas(copy):
        if depth > _SCHEMA_DEPTH or not is_plain(node, COMMON_KEYWORDS) or not _is_strict(node):
            return None
    return copy


def reopened(answer: str, schema: Schema) -> str:
    """An answer to the closed copy of `schema`, without the nulls that stand for absent properties."""
    value = Value.parse(answer).raw
    try:
        restored = _without_placeholders(value, schema, schema)
    except RecursionError:
        return answer  # for the check of the answer to refuse
    if restored == value:
        return answer
    return json.dumps(restored, ensure_ascii=False, separators=(",", ":"))


def _closed(node: Any, root: Schema) -> Any:
    """Whatever cannot be closed is left as it is, for `closed_copy` to find."""
    if not isinstance(node, Mapping):
        return node
    copy = {key: value for key, value in node.items() if key not in (*_DESCRIBED, *_IGNORED)}
    notes = [f"{key}: {json.dumps(node[key], ensure_ascii=False)}" for key in _DESCRIBED if key in node]
    if notes:
        copy["description"] = f"{node.get('description', '')} ({', '.join(notes)})".lstrip()

    if "oneOf" in copy and "anyOf" not in copy:
        copy["anyOf"] = copy.pop("oneOf")
    if len(copy.get("allOf", ())) == 1 and "anyOf" not in copy:
        copy["anyOf"] = copy.pop("allOf")
    if "$ref" in copy and len(copy) > 1 and "anyOf" not in copy:
        copy["anyOf"] = [{"$ref": copy.pop("$ref")}]  # a reference must stand alone
    if "type" not in copy:
        copy |= _type_of_choices(copy)

    if "anyOf" in copy:
        copy["anyOf"] = [_closed(branch, root) for branch in copy["anyOf"]]
    if "items" in copy:
        copy["items"] = _closed(copy["items"], root)
    if "$defs" in copy:
        copy["$defs"] = {name: _closed(definition, root) for name, definition in copy["$defs"].items()}
    if copy.get("properties"):
        copy |= _closed_object(node, root)
    return copy


def _closed_object(node: Schema, root: Schema) -> dict[str, Any]:
    properties = {}
    for name, child in node["properties"].items():
        properties[name] = _closed(child, root)
        if _null_means_absent(name, node, root):
            properties[name] = {"anyOf": [properties[name], {"type": "null"}], "description": "null leaves it out"}
    return {
        "properties": properties,
        "required": list(dict.fromkeys([*node.get("required", ()), *properties])),
        "additionalProperties": node.get("additionalProperties", False),
    }


def _type_of_choices(node: Schema) -> dict[str, Any]:
    """The `type` that an `enum` or a `const` of plain values implies."""
    choices = [node["const"]] if "const" in node else node.get("enum", [])
    if not choices or any(type(choice) not in _TYPE_NAMES for choice in choices):
        return {}
    names = sorted({_TYPE_NAMES[type(choice)] for choice in choices})
    return {"type": names[0] if len(names) == 1 else names}


def _is_strict(node: Schema) -> bool:
    """Every node is typed, every object is closed, and every property is required."""
    if "$ref" in node:
        return len(node) == 1
    types = node.get("type", [])
    if isinstance(types, str):
        types = [types]
    if "object" in types:
        if "properties" not in node or "required" not in node:
            return False
        return sorted(node["required"]) == sorted(node["properties"]) and node.get("additionalProperties") is False
    if "array" in types:
        return "items" in node
    return bool(types) or "anyOf" in node


def _without_placeholders(value: Any, node: Schema, root: Schema) -> Any:
    if not isinstance(value, dict | list):
        return value
    if "$ref" in node:
        value = _without_placeholders(value, _target(node, root), root)
    for branch in _branches(node):
        if _has_shape(value, branch, root):
            return _without_placeholders(value, branch, root)
    if isinstance(value, list):
        return [_without_placeholders(item, node.get("items", {}), root) for item in value]
    properties = node.get("properties", {})
    return {
        name: _without_placeholders(item, properties.get(name, {}), root)
        for name, item in value.items()
        if item is not None or not _null_means_absent(name, node, root)
    }


def _null_means_absent(name: str, node: Schema, root: Schema) -> bool:
    """Whether an object's property is optional, and has no null of its own."""
    if name not in node.get("properties", {}) or name in node.get("required", ()):
        return False
    return not _allows_null(node["properties"][name], root)


def _allows_null(node: Any, root: Schema) -> bool:
    if not isinstance(node, Mapping):
        return bool(node)
    if "$ref" in node:
        return _allows_null(_target(node, root), root)
    if _branches(node):
        return any(_allows_null(branch, root) for branch in _branches(node))
    if "const" in node:
        return node["const"] is None
    return None in node.get("enum", [None]) and "null" in node.get("type", "null")


def _has_shape(value: Any, node: Schema, root: Schema) -> bool:
    """Whether a value was written for this branch of a union, going by its keys and its fixed values.

    It is no validation, which would run the job's patterns in the worker's own process.
    """
    if "$ref" in node:
        return _has_shape(value, _target(node, root), root)
    if _branches(node):
        return any(_has_shape(value, branch, root) for branch in _branches(node))
    if isinstance(value, list):
        return "items" in node and all(_has_shape(item, node["items"], root) for item in value)
    if not isinstance(value, dict):
        return value == node.get("const", value) and value in node.get("enum", [value])
    properties = node.get("properties", {})
    if not properties or not value.keys() <= properties.keys():
        return False
    return all(item is None or _has_shape(item, properties[name], root) for name, item in value.items())


def _branches(node: Schema) -> list[Any]:
    return [*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())]


def _target(node: Schema, root: Schema) -> Schema:
    """What the node's `$ref` points to, or an empty schema if that is not the root or one of its definitions."""
    if node["$ref"] == "#":
        return root
    target = root.get("$defs", {}).get(node["$ref"].removeprefix(_DEFINITION))
    return target if isinstance(target, Mapping) else {}
