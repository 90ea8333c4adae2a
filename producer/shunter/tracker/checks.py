"""Every fault of a tracker, by path. These checks read plain JSON, so that a fault of shape hides no other."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shunter.errors import InvalidInput
from shunter.json_schema.validation import json_path
from shunter.text import preview
from shunter.tracker.models import Tracker

_WORDING = {
    "missing": "is required",
    "extra_forbidden": "unknown key",
    "model_type": "should be an object",
    "list_type": "should be an array",
    "too_short": "should not be empty",
    "string_too_short": "should not be empty",
    "string_unicode": "holds half of a surrogate pair, which is not text",
}

Located = tuple[str, dict[str, Any]]


class InvalidTracker(InvalidInput):
    code = "invalid_tracker"

    def __init__(self, faults: Sequence[str]) -> None:
        others = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        super().__init__(f"Not a valid tracker: {faults[0]}{others}")
        self.faults = tuple(faults)


def parse(data: Any) -> Tracker:
    """Raises InvalidTracker, which lists every fault."""
    found = list(_semantic_faults(data)) if isinstance(data, dict) else []
    try:
        tracker = Tracker.model_validate(data)
    except ValidationError as error:
        raise InvalidTracker([*map(_describe, error.errors()), *found]) from None
    if found:
        raise InvalidTracker(found)
    return tracker


def faults(data: Any) -> list[str]:
    try:
        parse(data)
    except InvalidTracker as error:
        return list(error.faults)
    return []


def _describe(error: ErrorDetails) -> str:
    text = _WORDING.get(error["type"])
    if text is None:
        text = error["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
        if isinstance(error["input"], str | int | float):
            text += f" (found {preview(repr(error['input']), 60)})"
    return f"{json_path(error['loc'])}: {text}"


def _items(path: str, parent: Any, key: str, type_: type) -> list[tuple[str, Any]]:
    items = parent.get(key) if isinstance(parent, dict) else None
    listed = enumerate(items) if isinstance(items, list) else ()
    return [(f"{path}.{key}[{index}]", item) for index, item in listed if isinstance(item, type_)]


def count_parts(data: dict[str, Any]) -> dict[str, int]:
    features = _items("$", data, "features", object)
    tasks = sum(len(_items(path, feature, "tasks", object)) for path, feature in features)
    return {"total_features": len(features), "total_tasks": tasks}


def _semantic_faults(data: dict[str, Any]) -> Iterator[str]:
    features = _items("$", data, "features", dict)
    yield from _duplicates(features)
    for key in ("tasks", "acceptance_criteria"):
        yield from _duplicates([item for path, feature in features for item in _items(path, feature, key, dict)])

    graph: dict[str, list[tuple[str, str]]] = {}
    references = []
    for path, feature in features:
        dependencies = _items(path, feature, "dependencies", str)
        references += dependencies
        if isinstance(feature.get("id"), str):
            graph.setdefault(feature["id"], []).extend(dependencies)
    summary = data.get("validation_summary")
    for path, name in references + _items("$.validation_summary", summary, "critical_path", str):
        if name not in graph:
            yield f"{path}: unknown feature {preview(name, 40)}"
    yield from _cycles(graph)

    for key, count in count_parts(data).items():
        stated = summary.get(key) if isinstance(summary, dict) else None
        if type(stated) in (int, float) and stated != count:
            yield f"$.validation_summary.{key}: says {preview(str(stated), 20)}, but the real count is {count}"


def _duplicates(items: list[Located]) -> Iterator[str]:
    first: dict[str, str] = {}
    for path, item in items:
        if isinstance(name := item.get("id"), str) and first.setdefault(name, path) != path:
            yield f"{path}.id: duplicate id {preview(name, 40)}, first used at {first[name]}"


def _cycles(graph: dict[str, list[tuple[str, str]]]) -> Iterator[str]:
    """Each dependency that closes a cycle. `graphlib` would stop at the first, and a chain can outgrow recursion."""
    finished: set[str] = set()
    for start in graph:
        trail = {} if start in finished else {start: iter(graph[start])}
        while trail:
            current = next(reversed(trail))
            path, name = next(trail[current], (None, ""))
            if path is None:
                finished.add(trail.popitem()[0])
            elif name in trail:
                names = list(trail)
                yield f"{path}: circular dependency {preview(' -> '.join([*names[names.index(name) :][:30], name]))}"
            elif name in graph and name not in finished:
                trail[name] = iter(graph[name])
