"""An option is declared once. These tests name whatever else a new one still needs."""

from types import SimpleNamespace

import pytest

from shunter import Job
from shunter.settings.sections import Settings
from shunter.submission.intake import Intake
from shunter.submission.request import OPTIONS, JobRequest

COPIED = [declared for declared in OPTIONS.values() if declared.option.copied]


@pytest.fixture
def intake():
    store_without_workers = SimpleNamespace(tenant=None, jobs=None, fleet=SimpleNamespace(workers=lambda: ([], None)))
    store_without_workers.for_tenant = lambda _: store_without_workers
    return Intake(Settings(repos={"billing": {"url": "/billing.git"}}), store_without_workers)


def test_every_field_but_the_prompt_is_an_option_that_the_api_describes():
    fields = JobRequest.model_json_schema()["properties"]
    del fields["prompt"]
    described = {name: field.get("description") for name, field in fields.items()}
    assert described == {name: declared.option.meaning for name, declared in OPTIONS.items()}


@pytest.mark.parametrize("declared", COPIED, ids=lambda declared: declared.name)
def test_a_copied_option_has_a_field_in_job_with_the_same_default(declared):
    assert declared.stored_name in Job.model_fields
    # A default is not stored, so a worker sees that of `Job`. None leaves the choice to `Job`.
    if declared.field.default is not None:
        assert Job.model_fields[declared.stored_name].default == declared.field.default


@pytest.mark.parametrize(
    ("options", "spec"),
    [
        ({"require_changes": False, "priority": 9, "chain": "claude"}, {}),
        ({"timeout": 5, "max_cost_usd": 2}, {"timeout_seconds": 5, "max_cost_usd": 2}),
        ({"repo": "billing", "require_changes": True}, {"repo": "billing", "require_changes": True, "access": "edit"}),
        ({"schema": {"type": "object"}, "tags": ["a", "a"]}, {"json_schema": {"type": "object"}, "tags": ["a"]}),
    ],
)
def test_the_spec_holds_what_was_asked_for_and_no_defaults(intake, options, spec):
    assert intake.prepare(JobRequest.parse({"prompt": "p", **options})).spec == spec


def test_a_fingerprint_is_the_one_that_earlier_releases_stored(intake):
    options = {"policy": "claude-first", "model": "m", "models": {"codex": "c"}}
    job = intake.prepare(JobRequest.parse({"prompt": "p", "idempotency_key": "k", **options}))
    assert job.fingerprint == "8f5e77509222bc8b5bcdb437ac0ab98291de3d361f573d2f823ea2e776c2a258"


@pytest.mark.parametrize(
    ("options", "chain"),
    [({}, ("gemini",)), ({"chain": "claude"}, ("claude",)), ({"policy": "codex-only"}, ("codex",))],
)
def test_a_kind_s_default_chain_gives_way_to_the_caller_s(intake, options, chain):
    assert intake.prepare(JobRequest.parse({"prompt": "p", **options}), kind="search").chain == chain
