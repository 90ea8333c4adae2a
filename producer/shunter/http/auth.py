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
from shunter.settings.sections import Settings, TokenSettings


@dataclass(frozen=True)
class Caller:
    name: str
    role: Literal["producer", "operator"]


LOCAL = Caller("localhost", "operator")
"""Whoever calls a server that has no tokens, and so serves only its own machine."""


class Tokens:
    def __init__(self, settings: Settings) -> None:
        named = dict(settings.tokens)
        if settings.api_token:
            if "default" in named:
                raise InvalidSettings("api_token is the token named 'default', so tokens.default cannot also be set")
            named["default"] = TokenSettings(token=settings.api_token, role="operator")
        self.required = bool(named)
        # A secret that was read from a file often ends in a newline, which no header can carry.
        self._secrets = {name: entry.token.get_secret_value().strip() for name, entry in named.items()}
        self._callers: dict[bytes, Caller] = {}
        for name, secret in self._secrets.items():
            if not re.fullmatch("[ -~]+", secret):
                raise InvalidSettings(f"The token '{name}' must be printable ASCII, and not blank")
            if twin := self.identify(secret):
                raise InvalidSettings(f"The tokens '{twin.name}' and '{name}' are the same; give each its own")
            self._callers[_digest(secret)] = Caller(name, named[name].role)

    def identify(self, secret: str) -> Caller | None:
        """Compares digests, and every one of them, so that the time taken tells nothing about any token."""
        given = _digest(secret)
        matches = [caller for digest, caller in self._callers.items() if hmac.compare_digest(digest, given)]
        return matches[0] if matches else None

    def secret_of(self, name: str) -> str | None:
        return self._secrets.get(name)


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).digest()


_bearer = HTTPBearer(auto_error=False, scheme_name="token", description="SHUNTER_API_TOKEN, or one of [tokens].")


async def any_caller(
    request: Request, login: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    tokens: Tokens = request.app.state.tokens
    caller = (tokens.identify(login.credentials) if login else None) if tokens.required else LOCAL
    if caller is None:
        message = "The token is not valid" if login else "This route needs a token"
        raise Refusal(401, "unauthorized", message, "Send the header `Authorization: Bearer TOKEN`.")
    request.state.caller = caller.name
    return caller


Anyone = Annotated[Caller, Depends(any_caller)]


async def operator(caller: Anyone) -> Caller:
    if caller.role != "operator":
        message = f"This route needs an operator's token, and '{caller.name}' is a producer's"
        raise Refusal(403, "forbidden", message, 'Use a token that has role = "operator".')
    return caller


Operator = Annotated[Caller, Depends(operator)]
