"""From an agent's plan to a tracker: what can be computed is never left to the agent."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from shunter.tracker.checks import InvalidTracker, count_parts, parse
from shunter.tracker.file import MAX_BYTES, TOO_BIG, encode
from shunter.tracker.models import Tracker

PLACEHOLDER = {
    "features": [
        {
            "id": "F001",
            "name": "Placeholder",
            "description": "A dry run calls no agent, so the PRD has not been read.",
            "priority": "medium",
            "status": "pending",
            "goals": {"primary": "Stand in for the real features", "measurable_outcomes": ["A tracker is generated"]},
            "tasks": [{"id": "T001", "description": "Generate the tracker", "status": "pending"}],
            "acceptance_criteria": [
                {"id": "AC001", "criterion": "The tracker covers the PRD", "verification_method": "manual_test"}
            ],
            "testing": {"unit_tests": [], "integration_tests": []},
            "validation": {"benchmarks": [], "quality_gates": []},
        }
    ],
    "validation_summary": {"estimated_complexity": "small"},
}
"""The plan of a dry run."""


def hash_prd(raw: bytes) -> str:
    """A tracker's `prd_hash`, from the bytes of the PRD's file."""
    return "sha256:" + hashlib.sha256(raw).hexdigest()[:16]


def complete(
    plan: Any, *, source: str, prd_hash: str, context: Mapping[str, Any], created_by: str, now: datetime
) -> Tracker:
    """The tracker for a plan: its version, metadata and totals are set here, whatever the agent wrote.

    Raises InvalidTracker with the faults that only the agent can mend.
    """
    if not isinstance(plan, dict):
        raise InvalidTracker(["$: should be an object"])
    data = _without_nulls(plan)
    data.pop("$schema", None)
    project_context = _stated_context(data) or dict(context)
    data["version"] = "2.0.0"
    data["metadata"] = {
        "prd_source": source,
        "prd_hash": prd_hash,
        "created_at": now.astimezone(UTC).replace(microsecond=0),
        "created_by": created_by,
        "project_context": project_context,
    }
    summary = data.setdefault("validation_summary", {})
    if isinstance(summary, dict):
        summary.update(count_parts(data))
    try:
        tracker = parse(data)
    except InvalidTracker as error:
        # A total is only ever wrong here because a list is empty, which is a fault of its own.
        faults = [fault for fault in error.faults if not fault.startswith("$.validation_summary.total_")]
        raise InvalidTracker(faults) from None
    if len(encode(tracker)) > MAX_BYTES:
        raise InvalidTracker([TOO_BIG])
    return tracker


def _stated_context(plan: dict[str, Any]) -> dict[str, str] | None:
    """The project's context as the agent gave it, if that is usable. The PRD may name tools that are not there yet."""
    metadata = plan.get("metadata")
    if not isinstance(metadata, dict):
        return None
    stated = metadata.get("project_context")
    if isinstance(stated, dict) and all(isinstance(value, str) for value in stated.values()):
        return stated
    return None


def _without_nulls(value: Any) -> Any:
    """Models write null for a key that they have nothing to say about."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value
