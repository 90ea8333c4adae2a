"""What a tracker job is given besides its PRD, and the limits on it."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from shunter.errors import InvalidInput, describe
from shunter.model.bounds import AtMost, BoundedRequest, ShortText

MOST_CONTEXT_ENTRIES = 256
_MOST_CONTEXT_CHARS = 256 * 1024

FileTree = Annotated[str, Field(max_length=2_000_000)]
"""An outline of a repository. It goes into the prompt, and no model reads much more than this."""


def _check_context(context: dict[str, Any]) -> dict[str, Any]:
    try:
        text = json.dumps(context, ensure_ascii=False)
        if len(text) <= _MOST_CONTEXT_CHARS:
            from_json(text)  # refuses what could not be read back from the store, such as very deep nesting
            return context
    except (TypeError, ValueError, RecursionError):
        raise ValueError("should be JSON, nested at most 200 deep") from None
    raise ValueError(f"should have at most {_MOST_CONTEXT_CHARS:,} characters as JSON")


class TrackerInput(BoundedRequest):
    """The arguments of `Client.submit_tracker` that are no job options."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    source: Annotated[str, Field(max_length=4096)]
    prd_hash: ShortText
    context: Annotated[dict[ShortText, Any], AtMost(MOST_CONTEXT_ENTRIES), AfterValidator(_check_context)]
    file_tree: FileTree


def tracker_input(source: str, prd_hash: str, context: Mapping[str, Any] | None, file_tree: str) -> dict[str, Any]:
    """The job's `input`, or `InvalidInput`."""
    given = {"source": source, "prd_hash": prd_hash, "context": context or {}, "file_tree": file_tree or ""}
    try:
        checked = TrackerInput.model_validate(given)
    except ValidationError as error:
        raise InvalidInput(f"Invalid tracker request: {describe(error)}") from None
    return {
        "prd_source": checked.source,
        "prd_hash": checked.prd_hash,
        "project_context": checked.context,
        "file_tree": file_tree,
    }
