import json

import pytest

from shunter import tracker
from shunter.errors import InvalidInput
from shunter.json_schema import validation
from tests.support.tools import ROOT, corpus
from tests.support.trackers import NOW, feature, tracker_data


def changed(path, value):
    data = parent = tracker_data()
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        parent = parent[step]
    parent[last] = value
    return data


def test_a_valid_tracker_is_written_back_as_it_was():
    data = tracker_data()
    data["metadata"]["project_context"] = {"language": "Go", "ci": {"kind": None}}
    data["features"][0]["goals"]["measurable_outcomes"] = []
    data["validation_summary"]["total_tasks"] = 2.0
    assert json.loads(tracker.parse(data).to_json()) == data
    assert validation.faults(data, tracker.json_schema()) == []


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("version", "2.0", "$.version: should be '2.0.0'"),
        ("extra", 1, "$.extra: unknown key"),
        ("metadata.prd_hash", "sha256:ABC", "$.metadata.prd_hash"),
        ("metadata.created_at", "2029-01-01", "ISO 8601 date-time"),
        ("metadata.created_at", "2029-13-01T00:00:00Z", "ISO 8601 date-time"),
        ("metadata.created_at", 1700000000, "ISO 8601 date-time"),
        ("features.0.name", "x" * 101, "$.features[0].name"),
        ("features.0.description", "", "should not be empty"),
        ("features.0.complexity", None, "should not be null"),
        ("features.0.acceptance_criteria", [], "should not be empty"),
        ("features.0.tasks.0.id", "T0001", "$.features[0].tasks[0].id"),
        ("features.0.commits", [{"sha": "xyz"}], "$.features[0].commits[0].sha"),
        ("features.0.validation.quality_gates", [{"gate": "a", "requirement": "b", "passed": "yes"}], ".passed"),
        ("validation_summary.total_tasks", "2", "valid integer"),
    ],
)
def test_the_models_and_the_exported_schema_refuse_the_same_shapes(path, value, words):
    [fault] = tracker.faults(changed(path, value))
    assert words in fault
    assert validation.faults(changed(path, value), tracker.json_schema())


@pytest.mark.parametrize(
    ("path", "value", "fault"),
    [
        ("features.1.tasks.0.id", "T001", "$.features[1].tasks[0].id: duplicate id T001, first used at $.features[0]"),
        ("features.1.acceptance_criteria.0.id", "AC001", "$.features[1].acceptance_criteria[0].id: duplicate id"),
        ("features.0.dependencies", ["F003"], "$.features[0].dependencies[0]: unknown feature F003"),
        ("features.0.dependencies", ["F001"], "$.features[0].dependencies[0]: circular dependency F001 -> F001"),
        ("features.0.dependencies", ["F002"], "$.features[1].dependencies[0]: circular dependency F001 -> F002 -> F"),
        ("validation_summary.critical_path", ["F009"], "$.validation_summary.critical_path[0]: unknown feature"),
        ("validation_summary.total_features", 3, "$.validation_summary.total_features: says 3, but the real count"),
    ],
)
def test_a_fault_of_meaning_is_named_by_its_path(path, value, fault):
    [found] = tracker.faults(changed(path, value))
    assert found.startswith(fault)


@pytest.mark.parametrize("junk", [None, 3, "x", [[]], {"id": []}, [{"id": {}}]])
@pytest.mark.parametrize("path", ["features", "features.0", "features.0.tasks", "features.1.dependencies", "metadata"])
def test_junk_anywhere_is_a_fault_and_not_a_crash(path, junk):
    assert tracker.faults(changed(path, junk))


def test_a_long_chain_of_dependencies_on_later_features_is_no_cycle():
    chain = [feature(n, dependencies=[f"F{later:03}" for later in (n + 1, n + 2) if later < 1000]) for n in range(1000)]
    assert tracker.faults(tracker_data(*chain)) == []


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ([{}, {"priority": "high"}, {"priority": "high"}], "F002"),
        ([{}, {"priority": "critical", "dependencies": ["F001"]}], "F001"),
        ([{"status": "verified"}, {"status": "in_progress"}, {"status": "blocked", "dependencies": ["F001"]}], "F003"),
        ([{"status": "in_progress"}, {"dependencies": ["F001"]}], "F001"),
        ([{"status": "failed"}, {"dependencies": ["F001"]}], None),
    ],
)
def test_the_next_feature_is_the_most_urgent_that_can_start(features, expected):
    parsed = tracker.parse(tracker_data(*(feature(n, **each) for n, each in enumerate(features, 1))))
    assert getattr(parsed.next_feature(), "id", None) == expected


def test_a_completed_task_gets_its_time():
    before = tracker.parse(tracker_data())
    after = before.with_task_completed("T002", NOW)
    assert (after.features[1].tasks[0].status, after.features[1].tasks[0].completed_at) == ("completed", NOW)
    assert (before.has_progress, after.has_progress) == (False, True)
    with pytest.raises(InvalidInput, match="Unknown task"):
        before.with_task_completed("T009", NOW)


def test_trackers_from_another_tool_are_judged_rightly():
    assert tracker.load(corpus() / "trackers/doc-example.valid.json").features
    with pytest.raises(tracker.InvalidTracker, match=r"\$\.metadata\.prd_hash"):
        tracker.load(corpus() / "trackers/plan-example.invalid.json")


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "docs/tracker.schema.json").read_text())
    assert published == tracker.json_schema(), "run: shunter tracker --schema > docs/tracker.schema.json"
