"""Request bodies. They are read only once the caller is known, and the client checks what is in them."""

from typing import Annotated, Any, TypeVar

from fastapi import Depends, Header, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from shunter.errors import InvalidInput, describe
from shunter.http.problems import Refusal
from shunter.settings.sections import Chain
from shunter.submission.request import JobRequest, Line

Model = TypeVar("Model", bound=BaseModel)


class SearchRequest(BaseModel):
    query: str = Field(description="What to find out, in 2 to 2,000 characters.")


class TrackerRequest(BaseModel):
    prd_text: str = Field(description="The product requirements document.")
    source: Line = Field(default="PRD.md", description="The document's name, as the tracker should record it.")
    prd_hash: Line | None = None
    context: dict[Line, Line] = Field(default={}, description="The project's `language`, `framework` and the like.")
    file_tree: str = Field(default="", description="An outline of the repository.")


class TeamRequest(BaseModel):
    line: str = Field(description="A team line, such as `@pm plan it -> @builder-1 build it`.")


class RetryRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    chain: Chain | None = Field(default=None, description="Other backends to run it on.")


async def _json_object(request: Request) -> dict[str, Any]:
    """A null means the default, as it does in Python."""
    if not (raw := await request.body()):
        return {}
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "not_json", "The body must be JSON", "Send the header `Content-Type: application/json`.")
    try:
        # Unlike `json.loads`, it refuses what could not be given back: lone surrogates, NaN, and very deep nesting.
        body = from_json(raw.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise Refusal(400, "invalid_json", f"The body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Refusal(400, "invalid_json", "The body must be a JSON object")
    return {name: value for name, value in body.items() if value is not None}


Body = Annotated[dict[str, Any], Depends(_json_object)]
_KeyHeader = Header(alias="Idempotency-Key", description="A repeat gets the first request's job, and stores nothing.")


async def _with_key(body: Body, key: Annotated[str | None, _KeyHeader] = None) -> dict[str, Any]:
    if key is None:
        return body
    if body.get("idempotency_key", key) != key:
        raise InvalidInput("The Idempotency-Key header and idempotency_key in the body differ", hint="Send only one.")
    return body | {"idempotency_key": key}


Submission = Annotated[dict[str, Any], Depends(_with_key)]


def parse(model: type[Model], body: dict[str, Any]) -> Model:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise InvalidInput(f"Invalid request: {describe(error)}") from None


def options(body: dict[str, Any], own: type[BaseModel]) -> dict[str, Any]:
    """What a ready-made job's body holds besides its `own` fields: arguments of `submit`, and nothing else."""
    rest = {name: value for name, value in body.items() if name not in own.model_fields}
    if "prompt" in rest:
        raise InvalidInput(f"Invalid request: this route takes {next(iter(own.model_fields))}, not prompt")
    JobRequest.parse({**rest, "prompt": ""})
    return rest


def documented(model: type[BaseModel], *, with_options: bool = False) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    schema = model.model_json_schema()
    if with_options:
        shared = JobRequest.model_json_schema()["properties"]
        schema["properties"] |= {name: field for name, field in shared.items() if name != "prompt"}
        schema["additionalProperties"] = False
    return {"requestBody": {"required": "required" in schema, "content": {"application/json": {"schema": schema}}}}
