"""Who is asking, and whether a form came from one of our pages. Nothing is kept on the server.

`Guard` has already refused posts that a browser marks as cross-site and, with no token, any host but localhost.
"""

import hmac
import re

from fastapi import Request

from shunter.http.auth import LOCAL_CALLER, Tokens

SESSION_COOKIE = "shunter_session"
CSRF_COOKIE = "shunter_csrf"
SESSION_SECONDS = 12 * 3600


def operator_of(secret: str | None, tokens: Tokens) -> str | None:
    caller = tokens.identify(secret) if secret else None
    return caller.name if caller and caller.role == "operator" else None


def new_session(name: str, secret: str, now: float) -> str:
    """Signed with the operator's own token: every replica can check it, and changing the token ends it."""
    claim = f"{name}:{int(now) + SESSION_SECONDS}"
    return f"{claim}:{_sign(secret, 'session', claim)}"


def session_operator(session: str, tokens: Tokens, now: float) -> str | None:
    if not (parts := re.fullmatch("((.+):([0-9]{1,12})):([0-9a-f]{64})", session)):
        return None
    claim, name, expires, signature = parts.groups()
    secret = tokens.secret_of(name)
    if not secret or int(expires) <= now or not hmac.compare_digest(signature, _sign(secret, "session", claim)):
        return None
    return name if operator_of(secret, tokens) else None


def identify(request: Request, tokens: Tokens, now: float) -> str | None:
    if not tokens.required:
        return LOCAL_CALLER.name
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    bearer = operator_of(secret.strip(), tokens) if scheme.lower() == "bearer" else None
    return session_operator(request.cookies.get(SESSION_COOKIE, ""), tokens, now) or bearer


def csrf_token(request: Request, seed: str) -> str:
    """Bound to the session, so that planting a seed cookie from a neighbouring host or port is not enough."""
    return _sign(request.cookies.get(SESSION_COOKIE, ""), "csrf", seed)


def is_our_form(request: Request, token: str) -> bool:
    seed = request.cookies.get(CSRF_COOKIE)
    if not seed:
        return False
    return hmac.compare_digest(token.encode(errors="replace"), csrf_token(request, seed).encode())


def local_path(target: str) -> str:
    """`target` if every browser reads it as a path on this site, and else the front page."""
    return target if re.fullmatch(r"/(?!/)[\w\-./?&=%+:#~]{0,2000}", target, re.ASCII) else "/"


def _sign(key: str, purpose: str, text: str) -> str:
    message = f"shunter dashboard {purpose}\n{text}"
    return hmac.new(key.encode(errors="replace"), message.encode(errors="replace"), "sha256").hexdigest()
