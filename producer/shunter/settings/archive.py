"""`[archive]`: where the bulk of ended jobs goes."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
)

from shunter.settings.values import (
    YEAR_SECONDS,
    Section,
)

_SCHEMES = ("file", "s3", "gs", "az")


def check_archive_url(url: str) -> str:
    """Refuses an address that cannot work, or that could hold a secret: it is recorded where every caller reads it."""
    parts = urlsplit(url)
    if parts.scheme not in _SCHEMES:
        raise ValueError("it must start with " + ", ".join(f"{scheme}://" for scheme in _SCHEMES))
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("it may hold no login or query; put those in archive.options")
    if parts.scheme == "file":
        if parts.netloc or not parts.path.strip("/"):
            raise ValueError("a folder needs an absolute path, as in file:///var/lib/shunter/archive")
    elif not parts.netloc:
        raise ValueError(f"it must name a bucket, as in {parts.scheme}://bucket/shunter")
    return url.rstrip("/")


class ArchiveSettings(Section):
    """`[archive]`: where the bulk of ended jobs goes, so that Redis need not hold it."""

    url: Annotated[str, AfterValidator(check_archive_url)] | None = None
    """`file://`, `s3://`, `gs://` or `az://`. If absent: a folder under `home` with the embedded Redis, else none."""
    after_seconds: Annotated[float, Field(ge=0, le=YEAR_SECONDS)] = 86400
    """How long after a job's end its prompt, result and patches move. Logs move at once.

    Too short, and callers who collect results need the archive; too long, and Redis must hold them all.
    """
    options: dict[str, SecretStr] = {}
    """obstore's options for a bucket, such as `endpoint`, `access_key_id` and `secret_access_key`."""
