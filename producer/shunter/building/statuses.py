"""Writing a build's progress into its tracker. Only statuses change, in the file as it is at that moment."""

import json
from pathlib import Path
from typing import Any

from shunter.building.prompts import feature_prompt
from shunter.errors import InvalidInput
from shunter.model import clock
from shunter.model.build import Build, FeatureState
from shunter.tracker import Tracker, file, parse

_STATUSES: dict[FeatureState, str] = {
    "waiting": "pending",
    "running": "in_progress",
    "built": "completed",
    "failed": "failed",
    "blocked": "blocked",
}
_DONE = ("completed", "verified")


def write_statuses(path: Path, started_from: Tracker, build: Build) -> None:
    """A feature that has been edited since `started_from` is left alone. Raises `InvalidInput` or `OSError`."""
    data = file.read_json(path)
    prompts_now = {feature.id: feature_prompt(feature) for feature in parse(data).features}
    unedited = {each.id for each in started_from.features if prompts_now.get(each.id) == feature_prompt(each)}
    states = {feature.id: feature.state for feature in build.features}

    before = _encoded(data)
    for feature in data["features"]:
        if feature["id"] in unedited and states[feature["id"]] in _STATUSES:
            _set_status(feature, _STATUSES[states[feature["id"]]])
    content = _encoded(data)
    if len(content) > file.MAX_BYTES:
        raise InvalidInput("It would be over 1 MiB, the limit for a tracker")
    if content != before:
        file.replace(path.resolve(), content)


def _set_status(feature: dict[str, Any], status: str) -> None:
    was_done = feature["status"] in _DONE
    if was_done and status == "completed":
        return
    feature["status"] = status
    for task in feature["tasks"]:
        if was_done:  # it is being built again
            task["status"] = "pending"
            task.pop("completed_at", None)
        elif status == "completed" and task["status"] != "completed":
            task["status"] = "completed"
            task["completed_at"] = f"{clock.now():%Y-%m-%dT%H:%M:%SZ}"


def _encoded(data: Any) -> bytes:
    return (json.dumps(data, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")
