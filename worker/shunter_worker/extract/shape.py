"""What a schema's answer looks like from a distance: enough to tell an attempt at it from other JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


@dataclass(frozen=True)
class Shape:
    """The outside of the values that a schema describes."""

    types: frozenset[str]
    """The JSON types that the answer may have, with integers as numbers. Empty if the schema does not say."""
    keys: frozenset[str]
    """The names of the properties that the schema mentions at its root."""

    @classmethod
    def of(cls, schema: Mapping[str, Any]) -> Self:
        """The shape of the schema's answers."""
        types: set[str] = set()
        keys: set[str] = set()
        for rule in _root_rules(schema):
            types.update(_types_in(rule))
            keys.update(rule.get("properties", ()))
            if isinstance(rule.get("required"), list):
                keys.update(rule["required"])
        if keys and not types:
            types.add("object")
        if "integer" in types:
            types.remove("integer")
            types.add("number")
        return cls(frozenset(types), frozenset(keys))

    def admits(self, type_: str) -> bool:
        """Whether the answer may have this type. Unless the schema asks for one, a bare scalar is taken for prose."""
        return type_ in (self.types or ("object", "array"))


def _types_in(rule: Mapping[str, Any]) -> list[str]:
    """The types that a rule names, and those of its constants."""
    named = rule.get("type", [])
    if not isinstance(named, list):
        named = [named]
    constants = list(rule.get("enum", ()))
    if "const" in rule:
        constants.append(rule["const"])
    return [str(name) for name in named] + [_JSON_TYPES.get(type(constant), "null") for constant in constants]


def _root_rules(schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The schema, and the subschemas that describe the same value."""
    rules: dict[int, Mapping[str, Any]] = {}  # by identity, as references may form a cycle
    pending: list[Any] = [schema]
    while pending:
        rule = pending.pop()
        if isinstance(rule, Mapping) and id(rule) not in rules:
            rules[id(rule)] = rule
            for keyword in ("allOf", "anyOf", "oneOf"):
                pending.extend(rule.get(keyword, ()))
            pending.append(_target(rule.get("$ref", ""), schema))
    return list(rules.values())


def _target(reference: str, schema: Mapping[str, Any]) -> Any:
    """What a reference within the schema points to, or None."""
    if not reference.startswith("#/"):
        return None
    node: Any = schema
    for step in reference[2:].split("/"):
        if not isinstance(node, Mapping):
            return None
        node = node.get(step.replace("~1", "/").replace("~0", "~"))
    return node
