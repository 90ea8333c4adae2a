"""Every error is an RFC 9457 problem, with the `code` and `hint` that the command line also gives."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from shunter.errors import Conflict, InvalidInput, InvalidSettings, JobNotFound, ShunterError, StoreUnavailable
from shunter.text import preview, printable

MEDIA_TYPE = "application/problem+json"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
# The first match counts. Settings at fault are the server's, not the caller's.
_STATUSES = ((StoreUnavailable, 503), (InvalidSettings, 503), (JobNotFound, 404), (Conflict, 409), (InvalidInput, 422))
_MEANINGS = {
    400: "The body is not a JSON object.",
    401: "The token is missing or not valid.",
    403: "The token's role does not allow this, or a browser sent the request from another site.",
    404: "No such job or backend.",
    409: "The request contradicts what is stored: a reused idempotency key, or a job in the wrong state.",
    413: "The body, or something in it, is over a limit.",
    415: "The body is not declared as application/json.",
    422: "The request was refused, and nothing was stored.",
    503: "Redis cannot be reached or cannot take writes. Try again after `Retry-After` seconds.",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="One line that names the cause.")
    code: str = Field(description="For programs, such as `unknown_backend` or `idempotency_conflict`.")
    hint: str | None = Field(description="What to do about it.")


class Refusal(HTTPException):
    """An error that exists only in HTTP."""

    def __init__(self, status: int, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(status, message)
        self.code = code
        self.hint = hint

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        status = self.status_code
        problem = Problem(
            title=HTTPStatus(status).phrase,
            status=status,
            detail=printable(self.detail),
            code=self.code,
            hint=self.hint and printable(self.hint),
        )
        return Response(problem.model_dump_json(), status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def install(app: FastAPI) -> None:
    for kind in (ShunterError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    request.state.code = refusal.code
    return refusal.response(getattr(error, "headers", None))


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case ShunterError():
            status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
            return Refusal(413 if error.code == "too_large" else status, error.code, error.message, error.hint)
        case RequestValidationError():
            faults = [f"{preview(str(fault['loc'][-1]), 60)}: {_cause(fault)}" for fault in error.errors()[:5]]
            return Refusal(422, InvalidInput.code, "Invalid request: " + "; ".join(faults))
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return Refusal(error.status_code, code, str(error.detail), "/openapi.json lists the routes.")
    raise error


def _cause(fault: Mapping[str, Any]) -> str:
    return "unknown parameter" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
