"""Limits on requests that are checked before pydantic looks inside a value.

Pydantic builds an error for every bad entry and every unknown key before it reports any, so a million of them would
cost a gigabyte.
"""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema, core_schema

MOST_FIELDS = 200
"""The keys of one request. It is far more than any request has, so that a few misspelt ones are still named."""

ShortText = Annotated[str, Field(max_length=256)]
"""A name that is looked up later, where an unknown one gets an error that lists the valid ones."""


def _check_instructions(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("must not be blank or hold a NUL")
    return text


Instructions = Annotated[str, Field(max_length=20_000), AfterValidator(_check_instructions)]
"""Standing words for an agent, beside its task."""


@dataclass(frozen=True)
class AtMost:
    """Limits the entries of a tuple, a list or a dict. It goes first: `Annotated[tuple[str, ...], AtMost(32)]`."""

    count: int

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        # These two describe the limit in the API, and stop an iterator, which cannot be counted beforehand.
        limited: Any = {**handler(source), "max_length": self.count, "fail_fast": True}
        return core_schema.no_info_before_validator_function(self._check, limited)

    def _check(self, value: Any) -> Any:
        if isinstance(value, Sized) and not isinstance(value, str) and len(value) > self.count:
            raise ValueError(f"should have at most {self.count} items, not {len(value):,}")
        return value


class BoundedRequest(BaseModel):
    """The base of every model that reads a caller's input. A test checks that each of their fields has a limit."""

    @model_validator(mode="before")
    @classmethod
    def _check_field_count(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and len(values) > MOST_FIELDS:
            raise ValueError(f"should have at most {MOST_FIELDS} fields, not {len(values):,}")
        return values
