"""Every error is an RFC 9457 problem, with the `code` and `hint` that the command line also gives."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY

from shunter.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    InvalidSettings,
    JobNotFound,
    ShunterError,
    StoreUnavailable,
)
from shunter.text import preview, printable

MEDIA_TYPE = "application/problem+json"
_MOST_FAULTS_NAMED = 5
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
# The first match counts.
_STATUS_BY_ERROR = (
    (StoreUnavailable, 503),
    (InvalidSettings, 503),  # the settings are the server's, so the caller is not at fault
    (Forbidden, 403),
    (JobNotFound, 404),
    (Conflict, 409),
    (InvalidInput, 422),
)
_MEANINGS = {
    400: "The body is not a JSON object.",
    401: "The token is missing or not valid.",
    403: "The token's role or tenant does not allow this, or a browser sent the request from another site.",
    404: "No such job, backend or schedule.",
    409: "The request contradicts what is stored: a reused idempotency key, or a job in the wrong state.",
    413: "The body, or something in it, is over a limit.",
    415: "The body is not declared as application/json.",
    422: "The request was refused, and nothing was stored.",
    503: "Redis or the archive cannot be used. Try again after `Retry-After` seconds.",
}


class Problem(BaseModel):
    """The body of every error."""

    type: str = Field(default="about:blank", description="Always `about:blank`; `code` tells problems apart.")
    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    detail: str = Field(description="One line that names the cause.")
    code: str = Field(description="For programs, such as `unknown_backend` or `idempotency_conflict`.")
    hint: str | None = Field(description="What to do about it.")


class Refusal(HTTPException):
    """An error with its HTTP status. Routes raise one for what exists only in HTTP."""

    def __init__(self, status: int, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(status, message)
        self.code = code
        self.hint = hint

    def response(self, extra_headers: Mapping[str, str] | None = None) -> Response:
        """The answer, with a `Problem` as its body."""
        status = self.status_code
        hint = self.hint
        if hint:
            hint = printable(hint)
        problem = Problem(
            title=HTTPStatus(status).phrase, status=status, detail=printable(self.detail), code=self.code, hint=hint
        )
        headers = dict(_HEADERS_BY_STATUS.get(status, {}))
        headers.update(extra_headers or {})
        return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)


def body_too_large(limit_bytes: int) -> Refusal:
    """The refusal of a request whose body is over the server's limit."""
    message = f"The request body is over the limit of {limit_bytes} bytes"
    return Refusal(413, "too_large", message, "Send less, or raise limits.prompt_bytes.")


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, which tell OpenAPI that it may answer with a problem of each status."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def install(app: FastAPI) -> None:
    """Makes the application answer the client's errors, and FastAPI's own, with problems."""
    for error_type in (ShunterError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 204:  # no error: a dependency has answered early
        return Response(status_code=204)
    refusal = _as_refusal(request, error)
    request.state.code = refusal.code  # for the request log
    return refusal.response(getattr(error, "headers", None))


def _as_refusal(request: Request, error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case ShunterError():
            return Refusal(_status_of(error), error.code, error.message, error.hint)
        case RequestValidationError():
            faults = [_describe(fault) for fault in error.errors()[:_MOST_FAULTS_NAMED]]
            return Refusal(422, InvalidInput.code, "Invalid request: " + "; ".join(faults))
        case HTTPException(status_code=413):  # from Starlette's body limit
            return body_too_large(request.scope[MAX_BODY_SIZE_SCOPE_KEY])
        case HTTPException():  # from the router: an unknown path or method
            code = HTTPStatus(error.status_code).name.lower()
            return Refusal(error.status_code, code, str(error.detail), "/openapi.json lists the routes.")
    raise error


def _status_of(error: ShunterError) -> int:
    if error.code == "too_large":
        return 413
    for error_type, status in _STATUS_BY_ERROR:
        if isinstance(error, error_type):
            return status
    return 500


def _describe(fault: Mapping[str, Any]) -> str:
    """One of pydantic's complaints about a parameter, as `name: cause`."""
    name = preview(str(fault["loc"][-1]), 60)
    if fault["type"] == "extra_forbidden":
        return f"{name}: unknown parameter"
    cause = fault["msg"].removeprefix("Value error, ")
    return f"{name}: {cause}"
