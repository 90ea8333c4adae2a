"""The options `files`, `artifacts` and `metadata`: what a caller hands over with a job, and asks to have back."""

import base64
import json
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainValidator

from shunter.errors import InvalidInput
from shunter.model.bounds import AtMost
from shunter.submission.option import OneOrMany
from shunter.text import preview

MOST_FILES = 200
"""Of a job's `files`, and of the artifacts that it keeps."""
_LONGEST_NAME_BYTES = 255
_METADATA_BYTES = 64 * 1024
_METADATA_DEPTH = 32

Content = str | dict[str, str]
"""A file as JSON can hold it: text, or `{"base64": ...}`."""
_CONTENT_SCHEMA = str | Annotated[dict[str, str], Field(description='Other bytes, as {"base64": "..."}.')]


def _check_path(path: str) -> str:
    """The path without `./` and doubled slashes. It is the same check for a pattern."""
    if not path.isprintable() or "\\" in path:
        raise ValueError("a path must be one line, without control characters or backslashes")
    parts = PurePosixPath(path).parts
    if not parts or path.startswith(("/", "~/")) or ".." in parts:
        raise ValueError(f"{preview(path, 60)!r} must be a relative path inside the agent's folder")
    if any(part.lower() == ".git" for part in parts):
        raise ValueError(f"{preview(path, 60)!r} is inside .git")
    if any(len(part.encode()) > _LONGEST_NAME_BYTES for part in parts):
        raise ValueError(f"a name in a path has at most {_LONGEST_NAME_BYTES} bytes")
    return "/".join(parts)


def _as_content(value: Any) -> Content:
    """The same bytes always get the same form, so that a repeated request is recognised however it was sent."""
    if isinstance(value, str):
        try:
            value = value.encode()
        except UnicodeEncodeError:
            raise ValueError("is not valid Unicode; give it as bytes") from None
    elif isinstance(value, Mapping) and value.keys() == {"base64"} and isinstance(value["base64"], str):
        try:
            value = base64.b64decode("".join(value["base64"].split()), validate=True)
        except ValueError:
            raise ValueError("is not valid base64") from None
    if not isinstance(value, bytes | bytearray | memoryview):
        raise ValueError('must be text, bytes, or {"base64": "..."}')
    try:
        return bytes(value).decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def _check_paths_together(files: dict[str, Content]) -> dict[str, Content]:
    checked = {}
    for given, content in files.items():
        path = _check_path(given)
        if given.endswith("/"):
            raise ValueError(f"{preview(given, 60)!r} names a folder, and not a file")
        if path in checked:
            raise ValueError(f"{preview(path, 60)!r} is given twice")
        checked[path] = content
    for path in checked:
        for folder in map(str, PurePosixPath(path).parents):
            if folder in checked:
                raise ValueError(f"{preview(folder, 60)!r} is both a file and a folder")
    return checked


def _check_metadata(value: Any) -> Any:
    """A copy of the value, which must come back from JSON as it went in."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"must be JSON: {preview(str(error))}") from None
    if size > _METADATA_BYTES:
        raise ValueError(f"has at most {_METADATA_BYTES:,} bytes as JSON, not {size:,}")
    _check_nested(value, _METADATA_DEPTH)
    return json.loads(text)


def _check_nested(value: Any, levels_left: int) -> None:
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise ValueError("must have only text for keys")
        value = list(value.values())
    if isinstance(value, list | tuple):
        if not levels_left:
            raise ValueError(f"is nested more than {_METADATA_DEPTH} deep")
        for entry in value:
            _check_nested(entry, levels_left - 1)


_Path = Annotated[str, Field(max_length=1024)]
_Content = Annotated[Any, PlainValidator(_as_content, json_schema_input_type=_CONTENT_SCHEMA)]

Files = Annotated[dict[_Path, _Content], AtMost(MOST_FILES), AfterValidator(_check_paths_together)]
"""Their size together is a setting, which `check_size` holds them to."""
Patterns = Annotated[tuple[Annotated[_Path, AfterValidator(_check_path)], ...], AtMost(32), OneOrMany]
"""Paths in which `*`, `?` and `[...]` stand for parts of a name, and `**` for any folders."""
Metadata = Annotated[Any, AfterValidator(_check_metadata)]
"""Any JSON value."""


def to_bytes(content: Content) -> bytes:
    """The file itself."""
    if isinstance(content, str):
        return content.encode()
    return base64.b64decode(content["base64"])


def check_size(files: Mapping[str, Content], limit_bytes: int) -> None:
    """Raises `InvalidInput` if the files together are larger."""
    size = sum(len(to_bytes(content)) for content in files.values())
    if size > limit_bytes:
        message = f"The files are too large: {size} bytes, over the limit of {limit_bytes} (limits.files_bytes)"
        raise InvalidInput(message, code="too_large")


def unpacked(part: bytes | None) -> dict[str, bytes]:
    """A job's files by path, from its part `FILES`. A job that was given none has no such part."""
    return {path: to_bytes(content) for path, content in json.loads(part or "{}").items()}
