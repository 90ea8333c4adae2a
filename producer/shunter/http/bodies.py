"""Request bodies. They are read only once the caller is known, and the client checks what is in them."""

import codecs
import re
from collections.abc import Collection
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Header, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from shunter.errors import InvalidInput, describe
from shunter.http.dependencies import SharedClient
from shunter.http.problems import Refusal
from shunter.model.bounds import AtMost, BoundedRequest
from shunter.settings.values import Chain
from shunter.submission.request import OPTIONS, JobRequest, Line
from shunter.submission.tracker_input import MOST_CONTEXT_ENTRIES, FileTree

Model = TypeVar("Model", bound=BaseModel)

_MOST_VALUES = 1_500_000
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class SearchRequest(BoundedRequest):
    """A web search."""

    query: str = Field(description="What to find out, in 2 to 2,000 characters.")


class TrackerRequest(BoundedRequest):
    """A document to break into features and tasks."""

    prd_text: str = Field(description="The product requirements document.")
    source: Line = Field(default="PRD.md", description="The document's name, as the tracker should record it.")
    prd_hash: Line | None = Field(default=None, description="The hash to record, if not that of `prd_text`.")
    context: Annotated[dict[Line, Line], AtMost(MOST_CONTEXT_ENTRIES)] = Field(
        default={}, description="The project's `language`, `framework` and the like."
    )
    file_tree: FileTree = Field(default="", description="An outline of the repository.")


class FollowUpRequest(BoundedRequest):
    """More work in an ended job's conversation."""

    prompt: str = Field(description="What the agent is asked to do next.")


class TeamRequest(BoundedRequest):
    """Tasks for the team's agents."""

    line: str = Field(description="A team line, such as `@pm plan it -> @builder-1 build it`.")


class RetryRequest(BoundedRequest):
    """How to run an ended job again."""

    model_config = ConfigDict(extra="forbid")

    chain: Chain | None = Field(default=None, description="Other backends to run it on.")
    chain_dependents: bool = Field(default=False, description="The jobs that come after it take that chain too.")


async def _json_object(request: Request) -> dict[str, Any]:
    """The body without its nulls: a null means the default, as None does in Python."""
    raw = await request.body()
    if not raw:
        return {}
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise Refusal(415, "not_json", "The body must be JSON", "Send the header `Content-Type: application/json`.")
    # Three bytes of JSON, as in `[],`, become eighty in memory. Only a body that may have too many is searched.
    if _count_values(raw) > _MOST_VALUES and _count_values(_JSON_STRING.sub(b"", raw)) > _MOST_VALUES:
        raise InvalidInput(f"The body has over {_MOST_VALUES:,} JSON values", code="too_large")
    try:
        # Unlike `json.loads`, it refuses what could not be given back: lone surrogates, NaN, and very deep nesting.
        body = from_json(raw.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise Refusal(400, "invalid_json", f"The body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Refusal(400, "invalid_json", "The body must be a JSON object")
    return {name: value for name, value in body.items() if value is not None}


def _count_values(raw: bytes) -> int:
    """Roughly: each value follows one of these marks."""
    return sum(map(raw.count, (b",", b"[", b"{")))


Body = Annotated[dict[str, Any], Depends(_json_object)]
"""A route's JSON object, not yet checked against a model."""

_KeyHeader = Header(alias="Idempotency-Key", description="A repeat gets the first request's job, and stores nothing.")


# The header's standard writes a key as a string of RFC 8941: in quotes, with `\"` and `\\` as its only escapes.
_QUOTED_KEY = re.compile(r'"((?:[^"\\]|\\["\\])*+)"')


async def _with_key(body: Body, client: SharedClient, key: Annotated[str | None, _KeyHeader] = None) -> dict[str, Any]:
    if key is None:
        return body
    unquoted = _unquoted(key)
    if body.get("idempotency_key", key) not in (key, unquoted):
        raise InvalidInput("The Idempotency-Key header and idempotency_key in the body differ", hint="Send only one.")
    # Earlier releases kept the quotes, and a repeat of such a request must still find its job.
    if unquoted != key and await client._holds_key(key):
        return body | {"idempotency_key": key}
    return {"idempotency_key": unquoted} | body


def _unquoted(key: str) -> str:
    quoted = _QUOTED_KEY.fullmatch(key)
    if quoted is None:
        return key
    return re.sub(r"\\(.)", r"\1", quoted[1])


Submission = Annotated[dict[str, Any], Depends(_with_key)]
"""The `Body` of a route that stores jobs, with the `Idempotency-Key` header as its `idempotency_key`."""


def parse(model: type[Model], body: dict[str, Any]) -> Model:
    """The body as an instance of the model, or `InvalidInput`."""
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise InvalidInput(f"Invalid request: {describe(error)}") from None


def options(body: dict[str, Any], own: type[BaseModel]) -> dict[str, Any]:
    """What a ready-made job's body holds besides its `own` fields: arguments of `submit`, and nothing else."""
    rest = {name: value for name, value in body.items() if name not in own.model_fields}
    if "prompt" in rest:
        main_field = next(iter(own.model_fields))
        raise InvalidInput(f"Invalid request: this route takes {main_field}, not prompt")
    JobRequest.parse({**rest, "prompt": ""})  # refuses unknown keys before they become Python arguments
    return rest


def documented(model: type[BaseModel], *, with_options: bool = False, without: Collection[str] = ()) -> dict[str, Any]:
    """A route's `openapi_extra`, which describes its body. `with_options` adds every job option to the model's fields.

    Those in `without` are left out. FastAPI cannot describe these bodies by itself, because the routes read
    them through `Body`.
    """
    schema = _schema_of(model)
    if with_options:
        job_fields = _schema_of(JobRequest)["properties"]
        schema["properties"] |= {name: job_fields[name] for name in OPTIONS if name not in without}
        schema["additionalProperties"] = False
    return {"requestBody": {"required": "required" in schema, "content": {"application/json": {"schema": schema}}}}


def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    """With its nested models written out, since a reference would point to the top of the API's document."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(node: Any) -> Any:
        if isinstance(node, list):
            return [inlined(entry) for entry in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return inlined(definitions[node["$ref"].rpartition("/")[2]])
        return {key: inlined(value) for key, value in node.items()}

    return dict(inlined(schema))
