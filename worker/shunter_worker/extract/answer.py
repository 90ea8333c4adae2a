"""Finding a reply's answer, and validating it, in this process."""

from collections.abc import Mapping
from typing import Any

from shunter.json_schema.dialect import Dialect
from shunter.json_schema.model_rules import check
from shunter.json_schema.validation import faults
from shunter.model.failures import Category
from shunter_worker.extract.choose import choose
from shunter_worker.extract.scan import scan, visible
from shunter_worker.rejection import Rejected


def find(reply: str, schema: Mapping[str, Any], dialect: Dialect = "ecma") -> Any:
    """The value that the agent gave as its answer. The schema helps to recognise it, but is not enforced."""
    text = visible(reply)
    if not text:
        raise Rejected.of(Category.EMPTY_OUTPUT, "Empty response", "Your reply was empty. Reply with the JSON.")
    return choose(scan(text), text, schema, dialect)


def find_valid(reply: str, schema: Mapping[str, Any], pydantic_rules: str | None) -> Any:
    """The answer, if it is valid under the schema and any rules. Raises Rejected."""
    dialect: Dialect = "pydantic" if pydantic_rules else "ecma"
    value = find(reply, schema, dialect)
    found = faults(value, schema, dialect)
    if pydantic_rules and not found:
        found = check.faults(value, pydantic_rules)
    if found:
        raise Rejected.listing("The answer does not match the schema", found)
    return value
