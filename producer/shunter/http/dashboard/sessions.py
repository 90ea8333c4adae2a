"""Who is asking, and whether a form came from one of our pages. Nothing is kept on the server.

`RequestChecks` has already refused posts that a browser marks as cross-site and, with no token, any host but localhost.
"""

import hashlib
import re

from fastapi import Request
from itsdangerous import Signer

from shunter.http.auth import LOCAL_CALLER, Tokens

SESSION_COOKIE = "shunter_session"
"""Holds `NAME:EXPIRES:SIGNATURE`, where the name is that of the operator's token."""
CSRF_COOKIE = "shunter_csrf"
"""Holds a random seed. Each form carries the seed's signature, which a page from another site cannot know."""
SESSION_SECONDS = 12 * 3600

_SESSION = re.compile("(?P<name>.+):(?P<expires>[0-9]{1,12}):[A-Za-z0-9_-]+")
_LOCAL_PATH = re.compile(r"/(?!/)[\w\-./?&=%+:#~]{0,2000}", re.ASCII)


def identify(request: Request, tokens: Tokens, now: float) -> str | None:
    """The name of the operator who sent the request, by their session or else their bearer token."""
    if not tokens.required:
        return LOCAL_CALLER.name
    name = session_operator(request.cookies.get(SESSION_COOKIE, ""), tokens, now)
    if name:
        return name
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return operator_of(secret.strip(), tokens)
    return None


def operator_of(secret: str, tokens: Tokens) -> str | None:
    """The token's name, if it is an operator's."""
    caller = tokens.identify(secret)
    if caller and caller.role == "operator":
        return caller.name
    return None


def new_session(name: str, secret: str, now: float) -> str:
    """A session cookie, signed with the operator's token: every replica can check it, and a new token ends it."""
    expires = int(now) + SESSION_SECONDS
    return _signer(secret, "session").sign(f"{name}:{expires}").decode()


def session_operator(session: str, tokens: Tokens, now: float) -> str | None:
    """The name in a session cookie, if the cookie is genuine and unexpired, and the name is still an operator's."""
    parts = _SESSION.fullmatch(session)
    if not parts or int(parts["expires"]) <= now:
        return None
    secret = tokens.secret_of(parts["name"])
    if not secret or not _signer(secret, "session").validate(session):
        return None
    return operator_of(secret, tokens)


def csrf_token(request: Request, seed: str) -> str:
    """What a form carries to show that it came from one of our pages."""
    return _form_signer(request).get_signature(seed).decode()


def is_our_form(request: Request, token: str) -> bool:
    """Whether `token` is what `csrf_token` gave to this browser, in this session."""
    seed = request.cookies.get(CSRF_COOKIE)
    if not seed:
        return False
    return _form_signer(request).verify_signature(seed, token)


def local_path(target: str) -> str:
    """`target` if every browser reads it as a path on this site, and else the front page."""
    if _LOCAL_PATH.fullmatch(target):
        return target
    return "/"


def _form_signer(request: Request) -> Signer:
    """Its key is the session, so that planting a seed cookie from a neighbouring host or port is not enough."""
    return _signer(request.cookies.get(SESSION_COOKIE, ""), "csrf")


def _signer(key: str, purpose: str) -> Signer:
    """The salt keeps a signature that was made for one purpose from passing for the other."""
    return Signer(
        key, salt=f"shunter dashboard {purpose}", sep=":", key_derivation="hmac", digest_method=hashlib.sha256
    )
