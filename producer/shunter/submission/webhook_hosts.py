"""Which webhook addresses a job may name."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from shunter.errors import InvalidInput


def check_webhook(url: str, allowed_hosts: Sequence[str]) -> None:
    """An allowed host is `name`, for any port, or `name:port`."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        raise InvalidInput("The webhook is not a valid URL") from None
    if parts.scheme not in ("http", "https") or not host or "@" in parts.netloc or "\\" in url or " " in url:
        raise InvalidInput("The webhook must be an http or https URL without a user name or password")
    host = f"[{host}]" if ":" in host else host
    if not {host, f"{host}:{port or (443 if parts.scheme == 'https' else 80)}"} & {*map(str.lower, allowed_hosts)}:
        raise InvalidInput(
            f"Webhook host {parts.netloc!r} is not allowed. Allowed hosts: {', '.join(allowed_hosts) or 'none'}",
            hint="Add it to allowed_hosts under [webhooks] in the workers' settings.",
            code="webhook_not_allowed",
        )
