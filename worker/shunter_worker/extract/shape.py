"""What a schema's answer looks like from a distance: enough to tell an attempt at it from other JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


@dataclass(frozen=True)
class Shape:
    types: frozenset[str]
    """Empty if the schema does not say."""
    keys: frozenset[str]

    @classmethod
    def of(cls, schema: Mapping[str, Any]) -> Self:
        types: set[str] = set()
        keys: set[str] = set()
        for rule in _root_rules(schema):
            named = rule.get("type", [])
            types.update(map(str, named) if isinstance(named, list) else [named])
            constants = [*rule.get("enum", ()), *([rule["const"]] if "const" in rule else ())]
            types.update(_TYPES.get(type(constant), "null") for constant in constants)
            keys.update(
                rule.get("properties", ()), required if isinstance(required := rule.get("required"), list) else ()
            )
        if keys and not types:
            types.add("object")
        return cls(frozenset("number" if name == "integer" else name for name in types), frozenset(keys))

    def admits(self, type_: str) -> bool:
        return type_ in (self.types or ("object", "array"))


def _root_rules(schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The schema, and the subschemas that describe the same value."""
    rules: dict[int, Mapping[str, Any]] = {}
    pending: list[Any] = [schema]
    while pending:
        rule = pending.pop()
        if isinstance(rule, Mapping) and id(rule) not in rules:
            rules[id(rule)] = rule
            pending += [each for keyword in ("allOf", "anyOf", "oneOf") for each in rule.get(keyword, ())]
            pending.append(_target(rule.get("$ref", ""), schema))
    return list(rules.values())


def _target(reference: str, root: Any) -> Any:
    if not reference.startswith("#/"):
        return None
    for step in reference[2:].split("/"):
        root = root.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(root, Mapping) else None
    return root
