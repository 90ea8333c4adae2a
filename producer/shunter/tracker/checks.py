"""Every fault of a tracker, by path. These checks read plain JSON, so that a fault of shape hides no other."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shunter.errors import InvalidInput
from shunter.json_schema.validation import json_path
from shunter.text import preview
from shunter.tracker.models import Tracker

# Pydantic's messages speak of Python. These speak of JSON, for the agent or the person who must mend the file.
_WORDING = {
    "missing": "is required",
    "extra_forbidden": "unknown key",
    "model_type": "should be an object",
    "list_type": "should be an array",
    "too_short": "should not be empty",
    "string_too_short": "should not be empty",
    "string_unicode": "holds half of a surrogate pair, which is not text",
}

# A cycle can be as long as the tracker; its start is enough to find it.
_MAX_CYCLE_NAMES = 30

_Located = tuple[str, Any]
"""A value, after its JSON path."""
_Dependencies = dict[str, list[_Located]]
"""For each feature's id, the ids that it depends on."""


class InvalidTracker(InvalidInput):
    """`faults` lists everything that is wrong, each as `path: what is wrong`."""

    code = "invalid_tracker"

    def __init__(
        self, faults: Sequence[str], *, headline: str = "Not a valid tracker", hint: str | None = None
    ) -> None:
        message = f"{headline}: {faults[0]}"
        if len(faults) > 1:
            message += f" (and {len(faults) - 1} more)"
        super().__init__(message, hint=hint)
        self.faults = tuple(faults)


def parse(data: Any) -> Tracker:
    """The tracker that this JSON value holds. Raises InvalidTracker, which lists every fault."""
    found = []
    if isinstance(data, dict):
        found = list(_semantic_faults(data))
    try:
        tracker = Tracker.model_validate(data)
    except ValidationError as error:
        raise InvalidTracker([*map(_describe, error.errors()), *found]) from None
    if found:
        raise InvalidTracker(found)
    return tracker


def faults(data: Any) -> list[str]:
    """What keeps this JSON value from being a tracker. The list is empty for a valid one."""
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


def _items(path: str, parent: Any, key: str, wanted_type: type) -> list[_Located]:
    """The items of the list `parent[key]`. Whatever has the wrong shape is skipped, since pydantic reports it."""
    if not isinstance(parent, dict) or not isinstance(parent.get(key), list):
        return []
    return [(f"{path}.{key}[{index}]", item) for index, item in enumerate(parent[key]) if isinstance(item, wanted_type)]


def count_parts(data: dict[str, Any]) -> dict[str, int]:
    """The true values of the totals in `validation_summary`."""
    features = _items("$", data, "features", object)
    tasks = sum(len(_items(path, feature, "tasks", object)) for path, feature in features)
    return {"total_features": len(features), "total_tasks": tasks}


def _semantic_faults(data: dict[str, Any]) -> Iterator[str]:
    """The faults that a schema cannot find."""
    features = _items("$", data, "features", dict)
    yield from _duplicate_ids(features)
    for key in ("tasks", "acceptance_criteria"):  # their ids are unique across all features
        items = []
        for path, feature in features:
            items += _items(path, feature, key, dict)
        yield from _duplicate_ids(items)
    yield from _dependency_faults(features, data.get("validation_summary"))
    yield from _wrong_totals(data)


def _duplicate_ids(items: list[_Located]) -> Iterator[str]:
    first_paths: dict[str, str] = {}
    for path, item in items:
        item_id = item.get("id")
        if not isinstance(item_id, str):
            continue
        if item_id in first_paths:
            yield f"{path}.id: duplicate id {preview(item_id, 40)}, first used at {first_paths[item_id]}"
        else:
            first_paths[item_id] = path


def _dependency_faults(features: list[_Located], summary: Any) -> Iterator[str]:
    graph: _Dependencies = {}
    references = []
    for path, feature in features:
        dependencies = _items(path, feature, "dependencies", str)
        references += dependencies
        if isinstance(feature.get("id"), str):
            graph.setdefault(feature["id"], []).extend(dependencies)
    references += _items("$.validation_summary", summary, "critical_path", str)

    for path, feature_id in references:
        if feature_id not in graph:
            yield f"{path}: unknown feature {preview(feature_id, 40)}"
    yield from _cycles(graph)


def _cycles(graph: _Dependencies) -> Iterator[str]:
    """Each dependency that closes a cycle. `graphlib` would stop at the first, and a chain can outgrow recursion."""
    finished: set[str] = set()
    for start in graph:
        if start in finished:
            continue
        # A depth-first search: the features from `start` to here, each with the dependencies not yet followed.
        trail = {start: iter(graph[start])}
        while trail:
            current = next(reversed(trail))
            dependency = next(trail[current], None)
            if dependency is None:
                del trail[current]
                finished.add(current)
                continue
            path, feature_id = dependency
            if feature_id in trail:
                yield f"{path}: circular dependency {_describe_cycle(list(trail), feature_id)}"
            elif feature_id in graph and feature_id not in finished:
                trail[feature_id] = iter(graph[feature_id])


def _describe_cycle(trail: list[str], repeated: str) -> str:
    cycle = trail[trail.index(repeated) :]
    return preview(" -> ".join([*cycle[:_MAX_CYCLE_NAMES], repeated]))


def _wrong_totals(data: dict[str, Any]) -> Iterator[str]:
    summary = data.get("validation_summary")
    if not isinstance(summary, dict):
        return
    for key, count in count_parts(data).items():
        stated = summary.get(key)
        is_number = type(stated) in (int, float)  # `isinstance` would take true for a number
        if is_number and stated != count:
            yield f"$.validation_summary.{key}: says {preview(str(stated), 20)}, but the real count is {count}"
