"""Finding a reply's answer, and validating it, in this process."""

from collections.abc import Mapping
from typing import Any

from shunter.json_schema.validation import faults
from shunter.model.failures import Category
from shunter_worker.extract.choose import choose
from shunter_worker.extract.scan import scan, visible
from shunter_worker.rejection import Rejected


def find(reply: str, schema: Mapping[str, Any]) -> Any:
    """The value that the agent gave as its answer. The schema helps to recognise it, but is not enforced."""
    text = visible(reply)
    if not text:
        raise Rejected.of(Category.EMPTY_OUTPUT, "Empty response", "Your reply was empty. Reply with the JSON.")
    return choose(scan(text), text, schema)


def find_valid(reply: str, schema: Mapping[str, Any]) -> Any:
    """The answer, if it is valid under the schema. Raises Rejected."""
    value = find(reply, schema)
    found = faults(value, schema)
    if found:
        raise Rejected.listing("The answer does not match the schema", found)
    return value
