"""The JSON answer in an agent's reply, or the reason why there is none.

In doubt there is none: a retry costs less than a wrong value. `scan` lists the candidates in a reply, `choose` picks
one by its place and the `wording` around it, and `answer` validates it.
"""

from collections.abc import Mapping
from typing import Any

from shunter_worker.extract.answer import find, find_valid
from shunter_worker.extract.in_subprocess import find_valid_in_subprocess, may_be_slow
from shunter_worker.extract.scan import visible
from shunter_worker.rejection import Rejected

__all__ = ["Rejected", "extract", "find", "visible"]


def extract(reply: str, schema: Mapping[str, Any], pydantic_rules: str | None = None) -> Any:
    """The answer, valid under the schema and the rules of the model that it came from. Raises Rejected."""
    if may_be_slow(schema, pydantic_rules):
        return find_valid_in_subprocess(reply, schema, pydantic_rules)
    return find_valid(reply, schema, pydantic_rules)
