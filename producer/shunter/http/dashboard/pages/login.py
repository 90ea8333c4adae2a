"""Logging in and out."""

import time

from fastapi import Response

from shunter.http.dashboard import sessions
from shunter.http.dashboard.endpoint import PageRequest


async def form(request: PageRequest) -> Response:
    """The login page. An operator who is already logged in goes straight on."""
    target = request.fields.get("next", "/")
    if request.operator:
        return request.redirect(target)
    return await request.render("login.html", target=sessions.local_path(target), refusal=None)


async def log_in(request: PageRequest) -> Response:
    """Trades an operator's token for a session, and goes on to the page that was asked for."""
    secret = request.fields.get("token", "").strip()
    caller = request.tokens.identify(secret)
    if caller is None:
        return await _refuse(request, "Unknown token.")
    if caller.role != "operator":
        return await _refuse(request, "That is a producer's token. The dashboard needs an operator's.")
    response = request.redirect(request.return_path)
    if request.session and request.session.operator == caller.name:
        return response  # a new session would outdate the forms in the tab that logged in first
    await _end_session(request)
    session = sessions.new_session(caller.name, secret, time.time())
    request.set_cookie(response, sessions.SESSION_COOKIE, session, seconds=sessions.SESSION_SECONDS)
    return response


async def log_out(request: PageRequest) -> Response:
    """Ends the session, also for any copy of its cookie."""
    await _end_session(request)
    response = request.redirect("/login", "You are logged out.")
    request.delete_cookie(response, sessions.SESSION_COOKIE)
    return response


async def _end_session(request: PageRequest) -> None:
    if request.session:
        await request.client._end_session(request.session.id, sessions.SESSION_SECONDS)


async def _refuse(request: PageRequest, refusal: str) -> Response:
    return await request.render("login.html", status=403, target=request.return_path, refusal=refusal)
