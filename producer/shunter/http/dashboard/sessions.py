"""Who is asking, and whether a form came from one of our pages. Only logouts are kept on the server.

`RequestChecks` has already refused posts that a browser marks as cross-site and, with no token, any host but localhost.
"""

import hashlib
import re
import secrets
from dataclasses import dataclass

from fastapi import Request
from itsdangerous import Signer

from shunter.http.auth import LOCAL_CALLER, Tokens

SESSION_COOKIE = "shunter_session"
"""Holds `NAME:EXPIRES:ID:SIGNATURE`, where the name is that of the operator's token."""
CSRF_COOKIE = "shunter_csrf"
"""Holds a random seed. Each form carries the seed's signature, which a page from another site cannot know."""
SESSION_SECONDS = 12 * 3600

_SESSION = re.compile("(?P<name>.+):(?P<expires>[0-9]{1,12}):(?P<id>[0-9a-f]{32}):[A-Za-z0-9_-]+")
_LOCAL_PATH = re.compile(r"/(?!/)[\w\-./?&=%+:#~]{0,2000}", re.ASCII)


@dataclass(frozen=True)
class Session:
    """One login of one operator."""

    id: str
    """Random, so that logging out ends this login and no other."""
    operator: str
    """The name of the operator's token."""


def identify(request: Request, tokens: Tokens, session: Session | None) -> str | None:
    """The name of the operator who sent the request, by their session or else their bearer token."""
    if not tokens.required:
        return LOCAL_CALLER.name
    if session:
        return session.operator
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
    return _signer(secret, "session").sign(f"{name}:{expires}:{secrets.token_hex(16)}").decode()


def read_session(cookie: str, tokens: Tokens, now: float) -> Session | None:
    """The session in a cookie, if the cookie is genuine and unexpired, and its name is still an operator's."""
    parts = _SESSION.fullmatch(cookie)
    if not parts or int(parts["expires"]) <= now:
        return None
    secret = tokens.secret_of(parts["name"])
    if not secret or not _signer(secret, "session").validate(cookie):
        return None
    operator = operator_of(secret, tokens)
    if not operator:
        return None
    return Session(parts["id"], operator)


def csrf_token(seed: str, session: Session | None) -> str:
    """What a form carries to show that it came from one of our pages."""
    return _form_signer(session).get_signature(seed).decode()


def is_our_form(request: Request, token: str, session: Session | None) -> bool:
    """Whether `token` is what `csrf_token` gave to this browser, in that session."""
    seed = request.cookies.get(CSRF_COOKIE)
    if not seed:
        return False
    return _form_signer(session).verify_signature(seed, token)


def local_path(target: str) -> str:
    """`target` if every browser reads it as a path on this site, and else the front page."""
    if _LOCAL_PATH.fullmatch(target):
        return target
    return "/"


def _form_signer(session: Session | None) -> Signer:
    """Its key is the session, so that planting a seed cookie from a neighbouring host or port is not enough."""
    return _signer(session.id if session else "", "csrf")


def _signer(key: str, purpose: str) -> Signer:
    """The salt keeps a signature that was made for one purpose from passing for the other."""
    return Signer(
        key, salt=f"shunter dashboard {purpose}", sep=":", key_derivation="hmac", digest_method=hashlib.sha256
    )
