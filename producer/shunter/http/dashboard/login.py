"""Logging in and out."""

import time

from fastapi import Response

from shunter.http.dashboard import access
from shunter.http.dashboard.visits import Visit


async def form(visit: Visit) -> Response:
    target = visit.fields.get("next", "/")
    if visit.operator:
        return visit.redirect(target)
    return await visit.page("login.html", target=access.local_path(target), refusal=None)


async def log_in(visit: Visit) -> Response:
    secret = visit.fields.get("token", "").strip()
    if not (name := access.operator_of(secret, visit.tokens)):
        known = secret and visit.tokens.identify(secret)
        refusal = "That is a producer's token. The dashboard needs an operator's." if known else "Unknown token."
        return await visit.page("login.html", status=403, target=visit.here, refusal=refusal)
    response = visit.redirect(visit.here)
    session = access.new_session(name, secret, time.time())
    visit.set_cookie(response, access.SESSION_COOKIE, session, seconds=access.SESSION_SECONDS)
    return response


async def log_out(visit: Visit) -> Response:
    response = visit.redirect("/login", "You are logged out.")
    visit.set_cookie(response, access.SESSION_COOKIE, "", seconds=0)
    return response
