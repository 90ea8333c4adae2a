"""The tracker as JSON Schema: for other programs, and for the agent."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from shunter.tracker.models import Tracker


class _WithoutNulls(GenerateJsonSchema):
    """The format has no nulls: a field that is None in Python is absent in the file. Titles would only cost tokens."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default"):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """The shape of a tracker file. Unique ids, dependencies and totals are beyond it: `faults` checks those too."""
    schema = Tracker.model_json_schema(schema_generator=_WithoutNulls)
    return {"$schema": _WithoutNulls.schema_dialect, **schema}


def plan_schema() -> dict[str, Any]:
    """What the agent is asked for: a tracker without the parts that `complete` sets.

    The agent may send those all the same, so that a CLI which enforces the schema spends no turn on them.
    """
    parts = json_schema()["$defs"]
    summary = parts.pop("ValidationSummary")["properties"]
    del parts["Metadata"], parts["ProjectContext"]
    return {
        "type": "object",
        "properties": {
            "features": {"type": "array", "items": {"$ref": "#/$defs/Feature"}, "minItems": 1},
            "validation_summary": {
                "type": "object",
                "properties": {key: summary[key] for key in ("estimated_complexity", "critical_path")},
                "required": ["estimated_complexity"],
            },
        },
        "required": ["features", "validation_summary"],
        "$defs": parts,
    }
