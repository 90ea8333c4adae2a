"""The server's log, in the worker's form. It holds no header, query or body, and so no token or prompt."""

import logging
import sys
import time
import traceback

import structlog
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.typing import Processor

from shunter.http.problems import Refusal
from shunter.settings.sections import Settings
from shunter.text import preview

log = structlog.get_logger()

_CRASHED = Refusal(500, "internal_error", "The server failed on this request", "Its log has the traceback.")


def configure(settings: Settings) -> None:
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    steps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    plain = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback)
    render: Processor = structlog.processors.JSONRenderer() if as_json else plain
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    structlog.configure(
        processors=[*steps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("shunter"),
    )
    handler = logging.StreamHandler()  # it drops a line that it cannot write, and the request goes on
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=steps))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("shunter").setLevel(level)
    logging.captureWarnings(True)


class RequestLog:
    """Logs each request, and answers for a route that crashes. A read that succeeds is logged at debug level."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.monotonic(), 0

        async def noting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).setdefault("X-Content-Type-Options", "nosniff")
            await send(message)

        try:
            await self._app(scope, receive, noting)
        except ClientDisconnect:
            return
        except Exception as error:
            # An exception's text may quote the request, so only its type and frames are kept.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("request_crashed", error=type(error).__name__, exception=frames)
            if not status:
                await _CRASHED.response()(scope, receive, noting)
        _record(scope, status, time.monotonic() - started)


def _record(scope: Scope, status: int, seconds: float) -> None:
    routine = scope["method"] in ("GET", "HEAD") and status < 400
    level = logging.DEBUG if routine else logging.WARNING if status >= 500 else logging.INFO
    known = {name: value for name, value in scope.get("state", {}).items() if name in ("caller", "job_id", "code")}
    # The path of a request that failed is whatever the caller typed, which may be a misplaced token.
    path = preview(scope["path"]) if status < 300 else getattr(scope.get("route"), "path", None)
    log.log(level, "request", method=scope["method"], path=path, status=status, seconds=round(seconds, 3), **known)
