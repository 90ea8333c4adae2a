"""Tracker 2.0.0: a PRD broken into features and tasks, kept at `<repo>/.aprd/tracker.json`."""

from shunter.tracker.checks import InvalidTracker, faults, parse
from shunter.tracker.file import load
from shunter.tracker.generation import TrackerOutcome, TrackerRequest, generate
from shunter.tracker.models import Criterion, Feature, Task, Tracker
from shunter.tracker.plan import complete, hash_prd
from shunter.tracker.schema import json_schema, plan_schema

__all__ = [
    "Criterion",
    "Feature",
    "InvalidTracker",
    "Task",
    "Tracker",
    "TrackerOutcome",
    "TrackerRequest",
    "complete",
    "faults",
    "generate",
    "hash_prd",
    "json_schema",
    "load",
    "parse",
    "plan_schema",
]
