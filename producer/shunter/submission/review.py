"""The option `review`, in each of the ways in which a caller may write it."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from shunter.model.bounds import BoundedRequest, Instructions
from shunter.model.job import Review
from shunter.settings.values import Chain


class ReviewRequest(BoundedRequest):
    """How a second agent is to review the patch."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    chain: Chain | None = Field(default=None, description="The reviewer's backends. By default, the job's others.")
    rounds: int = Field(
        default=Review.model_fields["rounds"].default, ge=1, le=10, description="The most reviews; 2 by default."
    )
    instructions: Instructions | None = Field(default=None, description="What the reviewer is to look for.")


class ReviewOptions(TypedDict, total=False):
    """The same, for type checkers."""

    chain: str | list[str] | tuple[str, ...] | None
    rounds: int | None
    instructions: str | None


def _as_table(value: Any) -> Any:
    """True is a review with the defaults, and false is none."""
    if isinstance(value, BaseModel):  # a follow-up inherits the stored one
        value = value.model_dump(include=set(ReviewRequest.model_fields))
    if isinstance(value, Mapping):
        return {name: entry for name, entry in value.items() if entry is not None}
    if value is None:
        return None
    try:
        is_wanted = TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError("must be true, false, or a table of chain, rounds and instructions") from None
    return {} if is_wanted else None


AskedReview = Annotated[
    ReviewRequest | None, BeforeValidator(_as_table, json_schema_input_type=ReviewRequest | bool | None)
]
"""The type of the option."""
