"""Logging in and out."""

import time

from fastapi import Response

from shunter.http.dashboard import sessions
from shunter.http.dashboard.endpoint import Visit


async def form(visit: Visit) -> Response:
    target = visit.fields.get("next", "/")
    if visit.operator:
        return visit.redirect(target)
    return await visit.page("login.html", target=sessions.local_path(target), refusal=None)


async def log_in(visit: Visit) -> Response:
    secret = visit.fields.get("token", "").strip()
    if not (name := sessions.operator_of(secret, visit.tokens)):
        known = secret and visit.tokens.identify(secret)
        refusal = "That is a producer's token. The dashboard needs an operator's." if known else "Unknown token."
        return await visit.page("login.html", status=403, target=visit.here, refusal=refusal)
    response = visit.redirect(visit.here)
    session = sessions.new_session(name, secret, time.time())
    visit.set_cookie(response, sessions.SESSION_COOKIE, session, seconds=sessions.SESSION_SECONDS)
    return response


async def log_out(visit: Visit) -> Response:
    response = visit.redirect("/login", "You are logged out.")
    visit.set_cookie(response, sessions.SESSION_COOKIE, "", seconds=0)
    return response
