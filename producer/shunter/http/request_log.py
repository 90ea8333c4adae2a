"""A line in the log for each request. It holds no header, query or body, and so no token or prompt."""

import logging
import time
import traceback

import structlog
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shunter.http.problems import Refusal
from shunter.text import preview

log = structlog.get_logger()

_CRASHED = Refusal(500, "internal_error", "The server failed on this request", "Its log has the traceback.")
_LOGGED_STATE = ("caller", "job_id", "code")
"""What routes and checks may put in `request.state` to have it logged."""


class RequestLog:
    """Middleware that logs each request, and answers for a route that crashes."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.monotonic()
        status = 0  # until the answer begins

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                # Every answer passes here, and no browser may take a user's text in one for a page.
                MutableHeaders(scope=message).setdefault("X-Content-Type-Options", "nosniff")
            await send(message)

        try:
            await self._app(scope, receive, send_and_note_status)
        except ClientDisconnect:
            return
        except Exception as error:
            _log_crash(error)
            if not status:
                response = _CRASHED.response()
                await response(scope, receive, send_and_note_status)
        _log_request(scope, status, time.monotonic() - started)


def _log_crash(error: Exception) -> None:
    """An exception's text may quote the request, so only its type and frames are kept."""
    if isinstance(error, ExceptionGroup):  # an event stream runs in a task group, whose own frames say nothing
        for cause in error.exceptions:
            _log_crash(cause)
        return
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("request_crashed", error=type(error).__name__, exception=frames)


def _log_request(scope: Scope, status: int, seconds: float) -> None:
    method = scope["method"]
    state = {name: value for name, value in scope.get("state", {}).items() if name in _LOGGED_STATE}
    path = _loggable_path(scope, status)
    log.log(
        _level(method, status), "request", method=method, path=path, status=status, seconds=round(seconds, 3), **state
    )


def _level(method: str, status: int) -> int:
    if status >= 500:
        return logging.WARNING
    if method in ("GET", "HEAD") and status < 400:  # polling and scraping would fill the log
        return logging.DEBUG
    return logging.INFO


def _loggable_path(scope: Scope, status: int) -> str | None:
    if status < 300:
        return preview(scope["path"])
    # This path is whatever the caller typed, which may be a misplaced token. The route's pattern is safe.
    return getattr(scope.get("route"), "path", None)
