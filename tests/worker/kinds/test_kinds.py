import hashlib
import json

import pytest

from shunter import tracker
from shunter.json_schema import validation, vetting
from shunter.model.failures import Category
from shunter.model.job import Source
from shunter.model.kinds import KINDS
from shunter.settings.limits import Limits
from shunter_worker.backends.base import AgentOutcome
from shunter_worker.kinds import Answer, Rejected, kind_for
from tests.support.trackers import PRD, feature, job, plan, tracker_data

SOURCES = (Source(title="Docs", url="https://example.com/"),)
INPUT = {
    "prd_source": "docs/cards.md",
    "prd_hash": "sha256:ffffffffffffffff",
    "project_context": {"language": "Go"},
    "file_tree": "cmd/main.go",
}


def check(kind, text, backend_type="codex", job_fields=None, **reading):
    return kind_for(kind).check(job(kind=kind, **job_fields or {}), AgentOutcome(text=text, **reading), backend_type)


def rejection(*arguments, **options):
    with pytest.raises(Rejected) as caught:
        check(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("name", KINDS)
def test_every_registered_kind_has_a_module_that_passes_the_prompt_on(name):
    assert "Find the needle" in kind_for(name).prompt(job(kind=name, prompt="Find the needle"))


def test_without_a_schema_the_text_is_the_answer_whatever_it_holds():
    assert check("prompt", '{"cut": ') == Answer('{"cut": ')


def test_even_an_empty_schema_asks_for_json():
    assert check("prompt", "Here: [1, 2, 3, 4, 5, 6]", job_fields={"json_schema": {}}).data == [1, 2, 3, 4, 5, 6]
    assert "No JSON object" in rejection("prompt", "No.", job_fields={"json_schema": {}}).failure.message


def test_colour_codes_alone_are_an_empty_answer():
    assert rejection("prompt", "\x1b[0m\ufeff").failure.category == Category.EMPTY_OUTPUT


def test_only_a_search_switches_the_search_tool_on():
    assert [name for name in ("prompt", "tracker", "search") if kind_for(name).searches] == ["search"]
    assert kind_for("search").prompt(job(prompt="{what} is new")).endswith("Query: {what} is new")


@pytest.mark.parametrize(("failed", "words"), [(0, "never ran"), (2, "search failed")])
def test_an_answer_from_memory_is_not_passed_off_as_a_search(failed, words):
    rejected = rejection("search", "From memory.", searches=0, failed_searches=failed)
    assert words in rejected.failure.message
    assert rejected.failure.retryable
    assert "search" in rejected.feedback


@pytest.mark.parametrize(
    ("reading", "warning"),
    [
        ({"searches": 1, "sources": SOURCES}, None),
        ({"searches": 1}, "no sources"),
        ({"searches": 2, "failed_searches": 1, "sources": SOURCES}, "1 of 3 web searches failed"),
        ({"searches": None}, "does not report its searches"),
    ],
)
def test_a_doubtful_search_is_accepted_with_a_warning(reading, warning):
    answer = check("search", "Found.", **reading)
    assert answer.text == "Found."
    assert [warning in each for each in answer.warnings] == ([True] if warning else [])


def test_the_tracker_prompt_holds_the_prd_its_context_and_the_file_tree():
    prompt = kind_for("tracker").prompt(job(input=INPUT))
    assert all(part in prompt for part in (PRD, '"language": "Go"', "cmd/main.go"))


def test_the_agent_may_send_a_plan_or_a_whole_tracker():
    schema = vetting.check_schema(kind_for("tracker").schema(job()), Limits())
    assert validation.faults(plan(), schema) == validation.faults(tracker_data(), schema) == []


def test_what_can_be_computed_is_not_taken_from_the_agent():
    stated = tracker_data() | {"version": "1"}
    stated["validation_summary"]["total_tasks"] = 99
    answer = check("tracker", f"Here:\n```json\n{json.dumps(stated)}\n```", "gemini", {"input": INPUT})
    metadata = answer.data["metadata"]
    assert tracker.faults(answer.data) == []
    assert json.loads(answer.text) == answer.data
    assert answer.data["features"] == stated["features"]
    assert metadata.pop("created_at") != stated["metadata"]["created_at"]
    assert metadata == {
        "prd_source": "docs/cards.md",
        "prd_hash": INPUT["prd_hash"],
        "created_by": "gemini",
        "project_context": {"language": "Go"},
    }


def test_a_null_for_an_optional_key_is_dropped():
    answer = check("tracker", json.dumps(plan(feature(1, complexity=None))))
    assert answer.data["features"] == [feature(1)]
    assert answer.data["metadata"]["prd_hash"] == "sha256:" + hashlib.sha256(PRD.encode()).hexdigest()[:16]


def test_a_wrong_plan_is_sent_back_with_every_fault():
    wrong = plan(feature(1, dependencies=["F001", "F009"]), feature(2, priority="urgent", id="F001"))
    rejected = rejection("tracker", json.dumps(wrong))
    assert rejected.failure.category == Category.INVALID_OUTPUT
    for words in ("4 faults", "$.features[1].priority", "duplicate id F001", "unknown feature F009", "circular"):
        assert words in rejected.feedback


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("I need more detail.", "No JSON object"),
        (json.dumps(plan())[:-70], "Unbalanced braces"),
        ('{"features": [oops]}', "invalid JSON"),
        ('{"title": "Cards"}', "$.features: is required"),
        ("[]", "should be an object"),
        (json.dumps(plan(feature(1, description="x" * 2**20))), "over 1 MiB"),
    ],
    ids=["prose", "cut", "broken", "other", "array", "huge"],
)
def test_an_unusable_tracker_reply_is_named_for_what_it_is(reply, words):
    assert words in rejection("tracker", reply).failure.message
