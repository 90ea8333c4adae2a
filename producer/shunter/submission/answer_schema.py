"""From the schema or the model that a caller gave to what the job stores of it."""

import warnings
from typing import Any

from pydantic import BaseModel

from shunter.json_schema.vetting import check_schema
from shunter.json_schema.wrappers import CHECKS_NOTHING, checks_nothing, unwrapped
from shunter.settings.limits import Limits


def schema_fields(given: dict[str, Any], model: type[BaseModel] | None, limits: Limits) -> dict[str, Any]:
    """Fields of `Job`, by name. `model` is the one that the schema was made from, if any. Raises `InvalidInput`."""
    if model is not None:
        from shunter.json_schema.model_rules.export import rules_of  # loads most of pydantic's types

        return {"json_schema": check_schema(given, limits, "pydantic"), "pydantic_rules": rules_of(model)}

    try:
        schema = unwrapped(given)
    except RecursionError:
        schema = given  # `check_schema` refuses it, and names the limit
    schema = check_schema(schema, limits)
    if not checks_nothing(schema):
        return {"json_schema": schema}
    warnings.warn(CHECKS_NOTHING, stacklevel=1)
    return {"json_schema": schema, "warnings": [CHECKS_NOTHING]}
