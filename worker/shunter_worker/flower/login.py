"""Who may use Flower, which can cancel any job and stop workers."""

import base64
import hmac
from dataclasses import dataclass
from typing import Self

from shunter.errors import InvalidInput, InvalidSettings
from shunter.http.addresses import is_loopback
from shunter.settings.sections import Settings


@dataclass(frozen=True)
class Login:
    """Flower's own login, or else the tokens that guard the dashboard, so that it is never the open door."""

    required: bool
    """False only where nothing else has a login either."""
    passwords: tuple[str, ...] = ()
    """Any one of them will do."""
    user: str | None = None
    """None if any name will do."""

    @classmethod
    def for_host(cls, settings: Settings, host: str) -> Self:
        """Raises if other machines could reach a Flower that has no login."""
        if settings.flower_auth:
            user, _, password = settings.flower_auth.get_secret_value().partition(":")
            if not user or not password or not f"{user}{password}".isascii():  # browsers differ on other characters
                raise InvalidSettings("flower_auth must be user:password, in ASCII, with neither part empty")
            return cls(required=True, passwords=(password,), user=user)
        if settings.api_token or settings.tokens:
            return cls(required=True, passwords=_operators_tokens(settings))
        if not is_loopback(host):
            raise InvalidInput(
                f"Flower can cancel jobs and stop workers, so it needs a login to listen on {host or 'every address'}",
                hint="Set SHUNTER_FLOWER_AUTH to user:password.",
            )
        return cls(required=False)

    def accepts(self, authorization: str) -> bool:
        """Whether that `Authorization` header logs in."""
        scheme, _, encoded = authorization.partition(" ")
        try:
            user, _, password = base64.b64decode(encoded).partition(b":")
        except ValueError:
            return False
        if scheme.lower() != "basic" or (self.user and user != self.user.encode()):
            return False
        return any(hmac.compare_digest(password, known.encode()) for known in self.passwords)


def _operators_tokens(settings: Settings) -> tuple[str, ...]:
    """Not a tenant's, since Flower shows and cancels every tenant's jobs."""
    tokens = [entry.token for entry in settings.tokens.values() if entry.role == "operator" and entry.tenant is None]
    if settings.api_token:
        tokens.append(settings.api_token)
    secrets = [token.get_secret_value().strip() for token in tokens]
    return tuple(secret for secret in secrets if secret)
