"""Templates and the two static files."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import jinja2
from fastapi import Request, Response
from markupsafe import Markup

from shunter import text
from shunter.http.dashboard import formats
from shunter.text import preview, printable

_ASSETS = {
    name: ((files(__package__) / "static" / name).read_bytes(), media_type)
    for name, media_type in (("dashboard.css", "text/css"), ("dashboard.js", "text/javascript"))
}
_ASSET_VERSION = hashlib.sha256(b"".join(content for content, _ in _ASSETS.values())).hexdigest()[:12]


def _visible(value: Any) -> Any:
    """Spells out control characters, so that no value can reorder or hide the text around it."""
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "compact": formats.compact,
    "counted": text.counted,
    "dollars": formats.dollars,
    "number": "{:,}".format,
    "preview": preview,
    "relative": formats.relative,
    "span": text.span,
}
_TEMPLATES.tests["web_address"] = formats.is_web_address


def render(template: str, values: Mapping[str, Any]) -> str:
    return _TEMPLATES.get_template(template).render(values, now=datetime.now(UTC), asset_version=_ASSET_VERSION)


async def asset(request: Request) -> Response:
    if not (found := _ASSETS.get(request.path_params["name"])):
        return Response(status_code=404)
    # During an upgrade, an older replica must not fill a browser's cache under the newer one's address.
    caching = "max-age=31536000, immutable" if request.query_params.get("v") == _ASSET_VERSION else "no-store"
    content, media_type = found
    return Response(content, 200, {"Cache-Control": caching, "X-Content-Type-Options": "nosniff"}, media_type)
