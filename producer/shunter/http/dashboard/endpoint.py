"""What every request goes through: the login and forgery checks, and errors turned into pages."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from shunter.client.aio import AsyncClient
from shunter.errors import Conflict, InvalidSettings, JobNotFound, ShunterError, StoreUnavailable
from shunter.http.auth import Tokens
from shunter.http.dashboard import rendering, sessions
from shunter.text import preview

_NOTICE_COOKIE = "shunter_notice"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Forbidden(ShunterError):
    code = "forbidden"


_ERROR_PAGES: tuple[tuple[type[ShunterError], int, str], ...] = (
    (StoreUnavailable, 503, "Redis is unavailable"),
    (InvalidSettings, 503, "Shunter is misconfigured"),
    (JobNotFound, 404, "Not found"),
    (Forbidden, 403, "Not allowed"),
    (Conflict, 409, "Nothing was changed"),
    (ShunterError, 400, "That did not work"),
)


@dataclass(frozen=True)
class Visit:
    """One request, and the ways to answer it."""

    request: Request
    client: AsyncClient
    tokens: Tokens
    operator: str | None
    fields: Mapping[str, str]
    """The query of a GET, or the form of a POST."""

    @property
    def here(self) -> str:
        """The page to come back to."""
        if self.request.method == "POST":
            return sessions.local_path(self.fields.get("next", "/"))
        query = urlencode(self.fields)
        return quote(self.request.scope["path"]) + (f"?{query}" if query else "")

    async def page(self, template: str, *, status: int = 200, **values: Any) -> Response:
        cookies = self.request.cookies
        seed = cookies.get(sessions.CSRF_COOKIE) or secrets.token_urlsafe(24)
        notice = "" if "x-refresh" in self.request.headers else unquote(cookies.get(_NOTICE_COOKIE, ""))
        values |= {"visit": self, "csrf": sessions.csrf_token(self.request, seed), "notice": notice}
        response = HTMLResponse(await asyncio.to_thread(rendering.render, template, values), status)
        if seed != cookies.get(sessions.CSRF_COOKIE):
            self.set_cookie(response, sessions.CSRF_COOKIE, seed)
        if notice:
            self.set_cookie(response, _NOTICE_COOKIE, "", seconds=0)
        return response

    def redirect(self, target: str, notice: str = "") -> Response:
        response = RedirectResponse(sessions.local_path(target), 303)
        if notice:
            self.set_cookie(response, _NOTICE_COOKIE, quote(preview(notice, 300), safe=""), seconds=60)
        return response

    def set_cookie(self, response: Response, name: str, value: str, *, seconds: int | None = None) -> None:
        # Lax, so that a link in an alert opens logged in. Believing X-Forwarded-Proto can only make a cookie stricter.
        secure = "https" in (self.request.scope["scheme"], self.request.headers.get("x-forwarded-proto"))
        response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="lax", secure=secure)


View = Callable[[Visit], Awaitable[Response]]


def endpoint(
    view: View, client: AsyncClient, tokens: Tokens, *, public: bool
) -> Callable[[Request], Awaitable[Response]]:
    async def handle(request: Request) -> Response:
        visit = Visit(request, client, tokens, sessions.identify(request, tokens, time.time()), await _fields(request))
        try:
            response = await _guarded(view, visit, public=public)
        except ShunterError as error:
            status, title = next((status, title) for kind, status, title in _ERROR_PAGES if isinstance(error, kind))
            response = await visit.page("error.html", status=status, title=title, error=error, outage=status == 503)
        response.headers.update(_HEADERS)
        return response

    return handle


async def _fields(request: Request) -> dict[str, str]:
    if request.method == "POST":
        return dict(parse_qsl((await request.body()).decode(errors="replace")))
    return {name: value for name, value in request.query_params.items() if value}


async def _guarded(view: View, visit: Visit, *, public: bool) -> Response:
    posted = visit.request.method == "POST"
    if not (public or visit.operator):
        notice = "Your session had ended, so nothing was done." if posted else ""
        return visit.redirect(f"/login?{urlencode({'next': visit.here})}", notice)
    if posted and not sessions.is_our_form(visit.request, visit.fields.get("csrf", "")):
        raise Forbidden(
            "The form is out of date or came from another site, so nothing was done",
            hint="Go back and try again. The dashboard needs cookies.",
        )
    return await view(visit)
