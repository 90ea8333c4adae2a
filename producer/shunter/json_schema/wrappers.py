"""What callers give as a schema although it is none: a provider's wrapper around one, or a sample answer. Pure."""

from collections.abc import Mapping
from typing import Any

from shunter.json_schema.validation import FORMATS, draft_of

CHECKS_NOTHING = (
    "The schema checks nothing, so any JSON answer passes. "
    'If it is a sample answer, describe that with "type", "properties" and "required".'
)
"""The warning for a schema under which every value is valid."""

# The keys under which providers keep a schema, or the next layer around one.
_WRAPPER_KEYS = (
    *("schema", "json_schema", "response_format", "text", "format", "output_format", "output_config"),
    *("tools", "function", "functions", "parameters", "input_schema", "inputSchema", "toolSpec", "json"),
    *("generationConfig", "responseSchema", "responseJsonSchema", "response_schema", "response_json_schema"),
    *("functionDeclarations", "function_declarations", "parametersJsonSchema"),
)
_WRAPPER_TYPES = ("json_schema", "function", "custom")

# Keywords that check only as much as what they hold does: one subschema, a list of them, or one for each name.
_HOLD_ONE = ("items", "additionalProperties", "unevaluatedItems", "unevaluatedProperties", "propertyNames")
_HOLD_MANY = ("allOf", "anyOf", "prefixItems")
_HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas")


def unwrapped(given: dict[str, Any]) -> dict[str, Any]:
    """The schema inside a response format or a tool's definition. Anything else is returned as it is."""
    return _schema_in(given, draft_of(given)) or given


def _schema_in(layer: Any, draft: Any) -> dict[str, Any] | None:
    if isinstance(layer, list) and len(layer) == 1:  # a list of tools; of several, nobody can say which is meant
        layer = layer[0]
    if not isinstance(layer, dict):
        return None
    if layer.get("type") not in _WRAPPER_TYPES and _checks(layer, draft):
        return layer
    for key in _WRAPPER_KEYS:
        schema = _schema_in(layer.get(key), draft)
        if schema:
            return schema
    return None


def checks_nothing(schema: Mapping[str, Any]) -> bool:
    """Whether no keyword of the schema could refuse a value. JSON Schema ignores the keys that it does not know."""
    return not _checks(schema, draft_of(schema))


def _checks(schema: Any, draft: Any) -> bool:
    if not isinstance(schema, Mapping):
        return schema is not True
    return any(_keyword_checks(key, rule, draft) for key, rule in schema.items() if key in draft.VALIDATORS)


def _keyword_checks(keyword: str, rule: Any, draft: Any) -> bool:
    if keyword in _HOLD_ONE:
        return _checks(rule, draft)
    if keyword in _HOLD_MANY and isinstance(rule, list):
        return any(_checks(subschema, draft) for subschema in rule)
    if keyword in _HOLD_NAMED and isinstance(rule, Mapping):
        return any(_checks(subschema, draft) for subschema in rule.values())
    if keyword == "format":
        return rule in FORMATS
    if keyword in ("required", "uniqueItems", "minItems", "minLength", "minProperties"):
        return bool(rule)
    return True
