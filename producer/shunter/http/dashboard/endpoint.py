"""What every request goes through: the login and forgery checks, and errors turned into pages."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from shunter.client.aio import AsyncClient
from shunter.errors import (
    ArchiveDamaged,
    ArchiveUnavailable,
    Conflict,
    Forbidden,
    InvalidSettings,
    JobNotFound,
    ShunterError,
    StoreUnavailable,
)
from shunter.http.auth import Tokens
from shunter.http.dashboard import rendering, sessions
from shunter.text import preview

_NOTICE_COOKIE = "shunter_notice"  # carries the outcome of an action across the redirect, to be shown once
_NOTICE_SECONDS = 60
_NOTICE_CHARS = 300
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

# Each error's status and title. The first match counts.
_ERROR_PAGES: tuple[tuple[type[ShunterError], int, str], ...] = (
    (ArchiveUnavailable, 503, "The archive is unavailable"),
    (ArchiveDamaged, 500, "The archive is damaged"),
    (StoreUnavailable, 503, "Redis is unavailable"),
    (InvalidSettings, 503, "Shunter is misconfigured"),
    (JobNotFound, 404, "Not found"),
    (Forbidden, 403, "Not allowed"),
    (Conflict, 409, "Nothing was changed"),
)


@dataclass(frozen=True)
class PageRequest:
    """One request to the dashboard, and the ways to answer it. Templates know it as `request`."""

    http: Request
    client: AsyncClient
    """Narrowed to the operator's tenant, if there is one."""
    tokens: Tokens
    fields: Mapping[str, str]
    """The query of a GET, or the form of a POST. A field that was left empty is absent."""
    session: sessions.Session | None
    """The browser's login, if it has one."""

    @property
    def operator(self) -> str | None:
        """The name of the operator who is logged in, if one is."""
        return sessions.identify(self.http, self.tokens, self.session)

    @property
    def tenant(self) -> str | None:
        """The tenant whose jobs alone that operator sees, if any."""
        return self.tokens.tenant_of(self.operator or "")

    @property
    def is_post(self) -> bool:
        """Whether a form was sent."""
        return self.http.method == "POST"

    @property
    def path_params(self) -> Mapping[str, str]:
        """The parts of the path that the route names, such as `id`."""
        return self.http.path_params

    @property
    def return_path(self) -> str:
        """The page to come back to: this one, or for a form, the one that it was on."""
        if self.is_post:
            return sessions.local_path(self.fields.get("next", "/"))
        path = quote(self.http.scope["path"])
        if self.fields:
            return f"{path}?{urlencode(self.fields)}"
        return path

    async def render(self, template: str, *, status: int = 200, **values: Any) -> Response:
        """Answers with a page. Besides `values`, the template gets `request`, `csrf` and `notice`."""
        stored_seed = self.http.cookies.get(sessions.CSRF_COOKIE)
        seed = stored_seed or secrets.token_urlsafe(24)
        notice = self._pending_notice()
        values.update(request=self, csrf=sessions.csrf_token(seed, self.session), notice=notice)
        html = await asyncio.to_thread(rendering.render, template, values)  # a large page would stall other requests
        response = HTMLResponse(html, status)
        if not stored_seed:
            self.set_cookie(response, sessions.CSRF_COOKIE, seed)
        if notice:
            self.delete_cookie(response, _NOTICE_COOKIE)
        return response

    def redirect(self, target: str, notice: str = "") -> Response:
        """Sends the browser to a page of this site, which shows `notice` at its top."""
        response = RedirectResponse(sessions.local_path(target), 303)
        if notice:
            value = quote(preview(notice, _NOTICE_CHARS), safe="")
            self.set_cookie(response, _NOTICE_COOKIE, value, seconds=_NOTICE_SECONDS)
        return response

    def set_cookie(self, response: Response, name: str, value: str, *, seconds: int | None = None) -> None:
        """Sets a cookie that no script can read. Without `seconds`, it lasts until the browser closes."""
        # Believing X-Forwarded-Proto can only make a cookie stricter.
        over_https = self.http.scope["scheme"] == "https" or self.http.headers.get("x-forwarded-proto") == "https"
        # Lax, so that a link in an alert opens logged in.
        response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="lax", secure=over_https)

    def delete_cookie(self, response: Response, name: str) -> None:
        """Removes a cookie that `set_cookie` set."""
        self.set_cookie(response, name, "", seconds=0)

    def _pending_notice(self) -> str:
        if "x-refresh" in self.http.headers:  # a live refresh, perhaps of another tab, must not use it up
            return ""
        return unquote(self.http.cookies.get(_NOTICE_COOKIE, ""))


View = Callable[[PageRequest], Awaitable[Response]]
"""A page or an action. It may raise any of the client's errors."""


def endpoint(
    view: View, client: AsyncClient, tokens: Tokens, *, public: bool
) -> Callable[[Request], Awaitable[Response]]:
    """The view as a route's handler. Unless it is `public`, only an operator reaches it."""

    async def handle(http: Request) -> Response:
        session = sessions.read_session(http.cookies.get(sessions.SESSION_COOKIE, ""), tokens, time.time())
        request = PageRequest(http, client, tokens, await _read_fields(http), session)
        try:
            if session and await client._is_session_ended(session.id):
                request = replace(request, session=None)
            request = replace(request, client=client._for_tenant(request.tenant))
            response = await _check_and_call(view, request, public=public)
        except ShunterError as error:
            response = await _error_page(request, error)
        response.headers.update(_SECURITY_HEADERS)
        return response

    return handle


async def _read_fields(http: Request) -> dict[str, str]:
    if http.method == "POST":
        body = await http.body()
        return dict(parse_qsl(body.decode(errors="replace")))
    return {name: value for name, value in http.query_params.items() if value}


async def _check_and_call(view: View, request: PageRequest, *, public: bool) -> Response:
    if not public and not request.operator:
        login_page = "/login?" + urlencode({"next": request.return_path})
        if request.is_post:
            return request.redirect(login_page, "Your session had ended, so nothing was done.")
        return request.redirect(login_page)
    if request.is_post and not _is_our_form(request):
        raise Forbidden(
            "The form is out of date or came from another site, so nothing was done",
            hint="Go back and try again. The dashboard needs cookies.",
        )
    return await view(request)


def _is_our_form(request: PageRequest) -> bool:
    token = request.fields.get("csrf", "")
    if sessions.is_our_form(request.http, token, request.session):
        return True
    # A login page has no session when it is shown, and another tab may have logged in before it is sent.
    return request.http.url.path == "/login" and sessions.is_our_form(request.http, token, None)


async def _error_page(request: PageRequest, error: ShunterError) -> Response:
    status, title = _status_and_title(error)
    return await request.render("error.html", status=status, title=title, error=error, outage=status == 503)


def _status_and_title(error: ShunterError) -> tuple[int, str]:
    for error_type, status, title in _ERROR_PAGES:
        if isinstance(error, error_type):
            return status, title
    return 400, "That did not work"
