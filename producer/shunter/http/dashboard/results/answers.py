"""A job's answer, in the form that is easiest to read."""

import functools
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from markupsafe import Markup
from pydantic import ValidationError

from shunter.http.dashboard.results import markdown
from shunter.http.dashboard.results.highlighting import Highlighter
from shunter.model.job import Job
from shunter.tracker.models import Tracker

_SHOWN_CHARS = 60_000
_MOST_VALUES = 2000
_DEEPEST_VALUE = 6
_MOST_COLUMNS = 6
_MOST_TRACKER_CHARS = 1_000_000


@dataclass(frozen=True)
class Answer:
    """As much of an answer as a page holds."""

    form: Literal["markdown", "tracker", "data", "source"]
    """What `content` is: HTML, a `Tracker`, a JSON value, or nothing, so that only `source` can be shown."""
    content: Any
    source: str
    """The start of the text or the JSON itself."""
    file_name: str
    """The download that has all of it."""
    shown_chars: int
    total_chars: int


def answer_of(job: Job) -> Answer | None:
    """None if it has no result, or one without words."""
    if job.result is None:
        return None
    if job.result.data is not None:
        return _of_json(json.dumps(job.result.data, indent=2, ensure_ascii=False), job.kind == "tracker")
    if job.result.text.strip():
        return _of_text(job.result.text)
    return None


def columns_of(value: list[Any]) -> list[str]:
    """The keys of a list of flat objects that are alike, which reads best as a table. None of any other list."""
    if not all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value):
        return []
    if len(value[0]) > _MOST_COLUMNS or any(_parts_of(cell) for row in value for cell in row.values()):
        return []
    return list(value[0])


# A page that refreshes itself asks for the same answer again and again.
@functools.lru_cache(maxsize=8)
def _of_text(text: str) -> Answer:
    start = text[:_SHOWN_CHARS]
    if _is_json(text):  # as Markdown it would lose its indentation
        return Answer("source", None, _coloured_json(start), "answer.txt", len(start), len(text))
    html = markdown.to_html(start)
    return Answer("markdown" if html else "source", html, start, "answer.txt", len(start), len(text))


@functools.lru_cache(maxsize=8)
def _of_json(text: str, is_tracker: bool) -> Answer:
    start = text[:_SHOWN_CHARS]
    source = (_coloured_json(start), "answer.json", len(start), len(text))
    if is_tracker and len(text) <= _MOST_TRACKER_CHARS:
        with suppress(ValidationError):  # a later release's
            return Answer("tracker", Tracker.model_validate_json(text), *source)
    if start == text and _is_small(json.loads(text)):
        return Answer("data", json.loads(text), *source)
    return Answer("source", None, *source)


def _coloured_json(text: str) -> Markup:
    return Highlighter().block(text.replace("\r\n", "\n"), "json")


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _is_small(value: Any) -> bool:
    level = [value]
    count = 0
    for _ in range(_DEEPEST_VALUE):
        level = [part for each in level for part in _parts_of(each)]
        count += len(level)
    return not level and count <= _MOST_VALUES


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list):
        return value
    return []
