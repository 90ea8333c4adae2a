"""`[webhooks]` and `[notify]`: what workers send to callers and to operators."""

from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
)

from shunter.model.bounds import AtMost
from shunter.settings.values import Names, Seconds, Section


def _split_at_spaces(value: Any) -> Any:
    if isinstance(value, str):
        return value.split()
    return value


class WebhookSettings(Section):
    """`[webhooks]`: calling a job's URL when it ends."""

    allowed_hosts: Names = ()
    """`name` for any port, or `name:port`. With none, no job may have a webhook."""
    secret: SecretStr | None = None
    """Signs each call, so that its receiver can tell who sent it."""
    attempts: Annotated[int, Field(ge=1, le=100)] = 10
    """How many calls are made before a webhook is given up on."""
    backoff_seconds: Seconds = 5
    """The pause after the first failed call. Later ones are longer."""
    timeout_seconds: Seconds = 10
    """How long a receiver has to answer."""


class NotifySettings(Section):
    """`[notify]`: messages to operators about the fleet's findings and finished batches."""

    urls: Annotated[tuple[SecretStr, ...], AtMost(16), BeforeValidator(_split_at_spaces)] = ()
    """Apprise URLs: a list, or one text with spaces, since a URL may hold commas. Each gets every message."""
    settle_seconds: Annotated[float, Field(ge=0, le=3600)] = 10
    """How long a trouble must last before it is told, and stay away before it is said to have cleared.

    Too short, and every blip is a message; too long, and the news is late.
    """
