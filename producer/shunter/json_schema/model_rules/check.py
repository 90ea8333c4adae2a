"""Validating a value by the rules that `export` wrote. This runs on a worker, which does not have the model."""

import json
import re
from collections import namedtuple
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import ErrorDetails, SchemaError, SchemaValidator, ValidationError

from shunter.json_schema.model_rules import stock
from shunter.json_schema.validation import MAX_FAULTS, json_path
from shunter.text import preview

# Pydantic makes a fault of a ValueError only. It lets these through, as for the fraction "1/0".
_UNCAUGHT = (ArithmeticError, TypeError, OSError, RecursionError)


def faults(value: Any, rules: str) -> list[str]:
    """Each reason why the model would refuse the value, as `path: what is wrong`; at most MAX_FAULTS."""
    validator = _validator(rules)
    if validator is None:
        return []  # `gaps` says so
    try:
        validator.validate_json(json.dumps(value))
    except ValidationError as error:
        return [_describe(details, value) for details in error.errors(include_url=False)[:MAX_FAULTS]]
    except _UNCAUGHT as error:
        return [f"$: holds a value that cannot be read: {preview(str(error))}"]
    return []


def gaps(rules: str) -> list[str]:
    """Warnings about what `faults` does not check, and `Result.parse` will."""
    if _validator(rules) is None:
        return ["The answer was checked against the JSON Schema only: this worker's pydantic is not the caller's."]
    left_out = json.loads(rules)["left_out"]
    if left_out:
        return [f"Only result.parse runs these checks of the model, so it may raise: {preview(', '.join(left_out))}"]
    return []


def _describe(details: ErrorDetails, value: Any) -> str:
    """Pydantic's location also names the branches of unions, which are no places in the value."""
    location = details["loc"]
    path = []
    for depth, part in enumerate(location, 1):
        is_key = isinstance(value, dict) and part in value
        is_index = isinstance(value, list) and isinstance(part, int) and part < len(value)
        if is_key or is_index:
            path.append(part)
            value = value[part]
        elif details["type"] == "missing" and (depth == len(location) or isinstance(value, dict)):
            path.append(part)
            value = None
    message = preview(details["msg"], 300)
    if "[key]" in location:
        message = f"this key is not valid: {message}"
    elif isinstance(details["input"], str | int | float):
        message += f" (found {preview(repr(details['input']), 60)})"
    return f"{preview(json_path(path))}: {message}"


@lru_cache(maxsize=64)
def _validator(rules: str) -> SchemaValidator | None:
    """None if the rules name a type or a function that the pydantic here does not have."""
    exported = json.loads(rules)
    try:
        importer = _Importer(exported["enums"])
        return SchemaValidator(importer.value(exported["schema"]), importer.value(exported["config"]))
    except (SchemaError, KeyError):
        return None


class _Importer:
    """Turns JSON back into a core schema. Empty classes stand in for the caller's."""

    def __init__(self, enums: dict[str, Any]) -> None:
        self._enums: dict[str, Any] = {}
        make_enum: Any = Enum
        for enum_id, enum in enums.items():
            base = stock.ENUM_BASES.get(enum["base"])
            self._enums[enum_id] = make_enum(enum["name"], self.value(enum["members"]), type=base)

    def value(self, exported: Any) -> Any:
        """Any part of a core schema."""
        if isinstance(exported, list):
            return [self.value(item) for item in exported]
        if not isinstance(exported, dict):
            return exported
        if "is" in exported:
            return self._tagged(exported["is"], self.value(exported["value"]))
        node = {key: self.value(part) for key, part in exported.items()}
        if node["type"] == "enum":
            node["cls"] = type(node["members"][0])
        return node

    def _tagged(self, kind: str, content: Any) -> Any:
        match kind:
            case "dict":
                return dict(content)
            case "tuple":
                return tuple(content)
            case "pattern":
                return re.compile(*content)
            case "member":
                enum_id, value = content
                return self._enums[enum_id](value)
            case "class":
                name, is_hashable = content
                return type(name, (), {} if is_hashable else {"__hash__": None})
            case "named-tuple":
                return namedtuple(*content, rename=True)
            case "function":
                name, keywords = content
                return _refusing_by_value_error(stock.FUNCTIONS[name], keywords)
        return TypeAdapter(stock.CONSTANT_TYPES[kind]).validate_python(content)


def _refusing_by_value_error(function: Callable[..., Any], keywords: dict[str, Any]) -> Callable[..., Any]:
    """So that every refusal gets its place in the answer."""

    def validate(*arguments: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except _UNCAUGHT as error:
            raise ValueError(str(error)) from None

    return validate
