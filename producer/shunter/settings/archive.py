"""What an archive's address may look like."""

from urllib.parse import urlsplit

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
