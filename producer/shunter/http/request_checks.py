"""What every request passes before any route sees it, the dashboard's included."""

import re

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from shunter.http.addresses import is_loopback
from shunter.http.problems import Refusal, body_too_large
from shunter.settings.limits import Limits
from shunter.settings.values import KIB

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
_PORT = re.compile(r":\d*$")
_MOST_JSON_BYTES_PER_BYTE = 6  # a control character is spelled like \u0001
_OTHER_FIELDS_BYTES = 256 * KIB


def body_limit_bytes(limits: Limits) -> int:
    """The largest body that the server reads: room for the largest prompt and schema, however they are escaped,
    and for the most files in base64.
    """
    texts_bytes = _MOST_JSON_BYTES_PER_BYTE * (limits.prompt_bytes + limits.schema_bytes)
    return texts_bytes + limits.files_bytes * 4 // 3 + _OTHER_FIELDS_BYTES


class RequestChecks:
    """Middleware that refuses a request for the wrong host, a change asked for by another site, and a large body.

    `loopback_only` is for a server without tokens, which must answer only its own machine.
    """

    def __init__(self, app: ASGIApp, *, loopback_only: bool, limit_bytes: int) -> None:
        # Starlette counts a chunked body as it arrives, and `problems` words the error that it raises.
        self._app = RequestBodyLimitMiddleware(app, max_body_size=limit_bytes)
        self._loopback_only = loopback_only
        self._limit_bytes = limit_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            refusal = self._refusal(scope["method"], Headers(scope=scope))
        if refusal is None:
            await self._app(scope, receive, send)
            return
        scope.setdefault("state", {})["code"] = refusal.code  # for the request log
        response = refusal.response()
        await response(scope, receive, send)

    def _refusal(self, method: str, headers: Headers) -> Refusal | None:
        # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
        host = _PORT.sub("", headers.get("host", ""))
        if self._loopback_only and not is_loopback(host):
            message = "This server has no token, so it answers only as localhost"
            return Refusal(403, "host_not_allowed", message, "Set SHUNTER_API_TOKEN to serve under another name.")

        if method not in _READING_METHODS and _from_another_site(headers):
            return Refusal(403, "cross_site", "A page from another site sent this request", "Call from a server.")

        # Starlette would refuse a stated length too, but in plain text that no handler can replace with a problem.
        # It is read as a float because `int` raises on thousands of digits.
        stated_length = headers.get("content-length", "")
        if stated_length.isdecimal() and float(stated_length) > self._limit_bytes:
            return body_too_large(self._limit_bytes)
        return None


def _from_another_site(headers: Headers) -> bool:
    """Browsers say where a request comes from, and pages cannot forge that. Other programs send neither header."""
    site = headers.get("sec-fetch-site")
    if site:
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    if origin is None:
        return False
    _, _, origin_host = origin.partition("://")
    return origin_host.lower() != headers.get("host", "").lower()
