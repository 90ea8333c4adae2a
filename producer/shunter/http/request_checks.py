"""What every request passes before any route sees it, the dashboard's included."""

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shunter.http.problems import Refusal
from shunter.settings.sections import KIB, Limits

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def body_limit_bytes(limits: Limits) -> int:
    """Room for the largest prompt and schema however they are escaped: JSON spells one byte in at most six."""
    return 6 * (limits.prompt_bytes + limits.schema_bytes) + 256 * KIB


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, *, loopback_only: bool, limit_bytes: int) -> None:
        self._app = app
        self._loopback_only = loopback_only
        self._limit_bytes = limit_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif refusal := self._refusal(scope["method"], Headers(scope=scope)):
            scope.setdefault("state", {})["code"] = refusal.code
            await refusal.response()(scope, receive, send)
        else:
            await self._app(scope, self._counting(receive), send)

    def _refusal(self, method: str, headers: Headers) -> Refusal | None:
        # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
        if self._loopback_only and not is_loopback(re.sub(r":\d*$", "", headers.get("host", ""))):
            message = "This server has no token, so it answers only as localhost"
            return Refusal(403, "host_not_allowed", message, "Set SHUNTER_API_TOKEN to serve under another name.")
        if method not in _SAFE_METHODS and _from_another_site(headers):
            return Refusal(403, "cross_site", "A page from another site sent this request", "Call from a server.")
        length = headers.get("content-length", "")
        return self._too_large() if length.isdecimal() and float(length) > self._limit_bytes else None

    def _counting(self, receive: Receive) -> Receive:
        """A chunked body states no length, so it is cut off as it arrives."""
        received_bytes = 0

        async def counted() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > self._limit_bytes:
                raise self._too_large()
            return message

        return counted

    def _too_large(self) -> Refusal:
        message = f"The request body is over the limit of {self._limit_bytes} bytes"
        return Refusal(413, "too_large", message, "Send less, or raise limits.prompt_bytes.")


def _from_another_site(headers: Headers) -> bool:
    """Browsers say where a request comes from, and pages cannot forge that. Other programs send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower()
