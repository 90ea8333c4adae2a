"""Templates and the two static files."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import jinja2
from fastapi import Request, Response
from markupsafe import Markup

from shunter import text
from shunter.http.dashboard import formats, navigation
from shunter.http.dashboard.drawing import chart
from shunter.http.dashboard.results import answers, highlighting
from shunter.model.spending import cost_doubts

_ASSET_MEDIA_TYPES = {"dashboard.css": "text/css", "dashboard.js": "text/javascript"}


def _joined(name: str) -> bytes:
    """The file of that name, and then every other of its type, so that a page needs one request for them all."""
    extension = PurePath(name).suffix
    pieces = [file for file in (files(__package__) / "static").iterdir() if file.name.endswith(extension)]
    pieces.sort(key=lambda file: (file.name != name, file.name))
    return b"\n".join(file.read_bytes() for file in pieces)


_ASSETS = {name: _joined(name) for name in _ASSET_MEDIA_TYPES}
# Pages put this in the files' addresses, so that a browser can keep a file until it changes.
_ASSET_VERSION = hashlib.sha256(b"".join(_ASSETS.values())).hexdigest()[:12]


def _visible(value: Any) -> Any:
    """Spells out control characters, so that no value can reorder or hide the text around it."""
    if value is None:
        return ""
    if isinstance(value, str) and not isinstance(value, Markup):  # Markup is what a macro has already written
        return text.printable(value)
    return value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "columns_of": answers.columns_of,
    "compact": formats.compact,
    "cost": formats.cost,
    "cost_doubts": cost_doubts,
    "counted": text.counted,
    "dollars": formats.dollars,
    "number": "{:,}".format,
    "plain_value": formats.plain_value,
    "preview": text.preview,
    "relative": formats.relative,
    "span": text.span,
    "spelled_out": highlighting.visible,
    "strip_escapes": text.strip_escapes,
}
_TEMPLATES.globals["colours"] = chart.COLOURS
_TEMPLATES.globals["site_pages"] = navigation.PAGES
_TEMPLATES.tests["web_address"] = formats.is_web_address


def render(template: str, values: Mapping[str, Any]) -> str:
    """A template as HTML, with every value escaped."""
    return _TEMPLATES.get_template(template).render(values, now=datetime.now(UTC), asset_version=_ASSET_VERSION)


async def asset(request: Request) -> Response:
    """Serves the style sheet or the script, to anyone: the login page needs them too."""
    name = request.path_params["name"]
    if name not in _ASSETS:
        return Response(status_code=404)
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    # During an upgrade, an older replica must not fill a browser's cache under the newer one's address.
    if request.query_params.get("v") == _ASSET_VERSION:
        headers["Cache-Control"] = "max-age=31536000, immutable"
    return Response(_ASSETS[name], headers=headers, media_type=_ASSET_MEDIA_TYPES[name])
