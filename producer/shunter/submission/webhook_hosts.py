"""Which webhook addresses a job may name."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from shunter.errors import InvalidInput

_DEFAULT_PORTS = {"http": 80, "https": 443}


def check_webhook(url: str, allowed_hosts: Sequence[str]) -> None:
    """Raises `InvalidInput` unless the URL's host is allowed, as `name` for any port or as `name:port`."""
    try:
        parts = urlsplit(url)
        host = parts.hostname
        port = parts.port
    except ValueError:
        raise InvalidInput("The webhook is not a valid URL") from None

    # Parsers disagree on where the host is in such a URL, so the host checked here might not be the one called.
    ambiguous = "@" in parts.netloc or "\\" in url or " " in url
    if parts.scheme not in _DEFAULT_PORTS or not host or ambiguous:
        raise InvalidInput("The webhook must be an http or https URL without a user name or password")

    if ":" in host:  # an IPv6 address, which the settings give in brackets
        host = f"[{host}]"
    port = port or _DEFAULT_PORTS[parts.scheme]
    allowed = {entry.lower() for entry in allowed_hosts}
    if host not in allowed and f"{host}:{port}" not in allowed:
        raise InvalidInput(
            f"Webhook host {parts.netloc!r} is not allowed. Allowed hosts: {', '.join(allowed_hosts) or 'none'}",
            hint="Add it to allowed_hosts under [webhooks] in the workers' settings.",
            code="webhook_not_allowed",
        )
