"""Who is calling, and what they may do."""

import hashlib
import hmac
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from shunter.errors import InvalidSettings
from shunter.http.problems import Refusal
from shunter.settings.callers import TokenSettings
from shunter.settings.sections import Settings

_PRINTABLE_ASCII = re.compile("[ -~]+")


@dataclass(frozen=True)
class Caller:
    """The holder of a token."""

    name: str
    """The token's name in the settings. The log and a job's history record it."""
    role: Literal["producer", "operator"]
    """A producer submits, reads and cancels. An operator may also retry, pause, resume and use the dashboard."""
    tenant: str | None = None
    """The tenant whose jobs alone it sees; None if it sees every job."""


LOCAL_CALLER = Caller("localhost", "operator")
"""Whoever calls a server that has no tokens, and so serves only its own machine."""


class Tokens:
    """The server's tokens. Refuses settings with one that could not be sent, or told from another."""

    required: bool
    """Whether callers must show a token, which they must as soon as there is one."""

    def __init__(self, settings: Settings) -> None:
        self._secrets_by_name: dict[str, str] = {}
        self._callers_by_digest: dict[bytes, Caller] = {}
        for name, entry in _tokens_by_name(settings).items():
            self._add(name, entry)
        self.required = bool(self._secrets_by_name)

    def identify(self, secret: str) -> Caller | None:
        """Whose token this is, if anyone's.

        Compares digests, and every one of them, so that the time taken tells nothing about any token.
        """
        given = _digest(secret)
        holder = None
        for digest, caller in self._callers_by_digest.items():
            if hmac.compare_digest(digest, given):
                holder = caller
        return holder

    def secret_of(self, name: str) -> str | None:
        """The token of that name, with which the dashboard signs its holder's session."""
        return self._secrets_by_name.get(name)

    def tenant_of(self, name: str) -> str | None:
        """The tenant of the token of that name, if it has one."""
        for caller in self._callers_by_digest.values():
            if caller.name == name:
                return caller.tenant
        return None

    def _add(self, name: str, entry: TokenSettings) -> None:
        # A secret that was read from a file often ends in a newline, which no header can carry.
        secret = entry.token.get_secret_value().strip()
        if not _PRINTABLE_ASCII.fullmatch(secret):
            raise InvalidSettings(f"The token '{name}' must be printable ASCII, and not blank")
        other = self.identify(secret)
        if other:
            raise InvalidSettings(f"The tokens '{other.name}' and '{name}' are the same; give each its own")
        self._secrets_by_name[name] = secret
        self._callers_by_digest[_digest(secret)] = Caller(name, entry.role, entry.tenant)


def _tokens_by_name(settings: Settings) -> dict[str, TokenSettings]:
    tokens = dict(settings.tokens)
    if settings.api_token:
        if "default" in tokens:
            raise InvalidSettings("api_token is the token named 'default', so tokens.default cannot also be set")
        tokens["default"] = TokenSettings(token=settings.api_token, role="operator")
    return tokens


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).digest()


_bearer = HTTPBearer(auto_error=False, scheme_name="token", description="SHUNTER_API_TOKEN, or one of [tokens].")


async def require_caller(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    """A route's dependency: the caller, whatever their role. Without a valid token the answer is 401."""
    caller = _authenticate(request.app.state.tokens, bearer)
    request.state.caller = caller.name  # for the request log
    return caller


def _authenticate(tokens: Tokens, bearer: HTTPAuthorizationCredentials | None) -> Caller:
    if not tokens.required:
        return LOCAL_CALLER
    hint = "Send the header `Authorization: Bearer TOKEN`."
    if bearer is None:
        raise Refusal(401, "unauthorized", "This route needs a token", hint)
    caller = tokens.identify(bearer.credentials)
    if caller is None:
        raise Refusal(401, "unauthorized", "The token is not valid", hint)
    return caller


AnyCaller = Annotated[Caller, Depends(require_caller)]


async def require_operator(caller: AnyCaller) -> Caller:
    """A route's dependency: the caller, who is an operator. For a producer the answer is 403."""
    if caller.role != "operator":
        message = f"This route needs an operator's token, and '{caller.name}' is a producer's"
        raise Refusal(403, "forbidden", message, 'Use a token that has role = "operator".')
    return caller


Operator = Annotated[Caller, Depends(require_operator)]
