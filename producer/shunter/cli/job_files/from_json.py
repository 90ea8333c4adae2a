"""JSON Lines, a JSON array, and objects that are printed over several lines. Values are those of the HTTP API."""

import json
import re
from collections.abc import Iterator
from typing import Any

from shunter.cli.job_files.cells import DURATION_FORMS, field_name
from shunter.cli.job_files.rows import Row, given_twice, lines, unreadable
from shunter.cli.job_flags import reader_of
from shunter.errors import InvalidInput
from shunter.model.bounds import MOST_FIELDS
from shunter.submission.request import OPTIONS

# Files that were joined with `cat` keep their byte order marks.
_SPACE = re.compile(r"[\s\ufeff]*+")
# An array; an object that only holds one; or an object whose first line is followed by more of its keys.
_NOT_JSON_LINES = re.compile(r'\[|\{\s*+"jobs"\s*+:|\{[^\n]*+(?<!\})\n\s*+["}]|\{[^\n]*[\[{] *\n +')
_DURATION_WITH_UNIT = re.compile(r"[\d. smhdw]{1,40}[smhdw]")
_TOO_MUCH = "not valid JSON: a number is too long, or the nesting too deep"


class _Object(dict[str, Any]):
    """A JSON object that remembers a key which it was given twice, with different values."""

    repeated: str | None = None

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        if len(self) < len(pairs):
            self.repeated = next((key for key, value in pairs if self[key] != value), None)


_DECODER = json.JSONDecoder(object_pairs_hook=_Object)


def read(text: str) -> Iterator[Row]:
    """The jobs, by line, or by item if they are in an array."""
    if _NOT_JSON_LINES.match(text, _skip_space(text, 0)):
        return _read_values(text)
    return _read_lines(text)


def _read_lines(text: str) -> Iterator[Row]:
    """A broken line does not hide the faults of the others."""
    for number, line in enumerate(lines(text), 1):
        content = line.lstrip("\ufeff").strip()
        if not content:
            continue
        try:
            yield Row("line", number, _job(_DECODER.decode(content)))
        except json.JSONDecodeError as error:
            yield Row("line", number, InvalidInput(_syntax_fault(error)))
        except (ValueError, RecursionError):
            yield Row("line", number, InvalidInput(_TOO_MUCH))


def _read_values(text: str) -> Iterator[Row]:
    """Arrays and objects, one after another, as `jq` prints them."""
    items = 0
    for value in _values(text):
        if isinstance(value, dict) and value.keys() == {"jobs"}:
            value = value["jobs"]
        for item in value if isinstance(value, list) else [value]:
            items += 1
            if isinstance(item, str) and isinstance(value, list):
                yield Row("item", items, {"prompt": item})
            else:
                yield Row("item", items, _job(item))


def _values(text: str) -> Iterator[Any]:
    position = _skip_space(text, 0)
    while position < len(text):
        try:
            value, end = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise unreadable(_syntax_fault(error), error.lineno) from None
        except (ValueError, RecursionError):
            raise unreadable(_TOO_MUCH, text.count("\n", 0, position) + 1) from None
        yield value
        position = _skip_space(text, end)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _syntax_fault(error: json.JSONDecodeError) -> str:
    return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"


def _job(value: Any) -> dict[str, Any] | InvalidInput:
    if not isinstance(value, _Object):
        return InvalidInput('not a JSON object such as {"prompt": "..."}')
    if value.repeated is not None:
        return given_twice(value.repeated)
    if len(value) > MOST_FIELDS:
        return value  # for `JobRequest` to refuse

    job = {}
    for key, given in value.items():
        name = field_name(key) or key
        if name in job:
            return given_twice(name)
        try:
            job[name] = _with_seconds(name, given)
        except InvalidInput as error:
            return InvalidInput(f"{name}: {error.message}")
    return job


def _with_seconds(name: str, value: Any) -> Any:
    """A duration may have a unit, as in its flag."""
    declared = OPTIONS.get(name)
    if declared is None or declared.option.form not in DURATION_FORMS:
        return value
    if isinstance(value, str) and _DURATION_WITH_UNIT.fullmatch(value):
        return reader_of(declared).convert(value)
    return value
