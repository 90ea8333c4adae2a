import json
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, HttpUrl

from shunter import tracker
from tests.support.agents import ANSWER, agent
from tests.support.fleet import categories
from tests.support.trackers import PRD, feature, tracker_data

GOOD = {"shop": "https://example.com/", "price": "19.99", "sizes": {"1": "S"}, "due": "2030-01-01", "count": 10**30 + 1}


class Offer(BaseModel, strict=True):
    shop: HttpUrl
    price: Decimal
    sizes: dict[int, str]
    due: date
    count: int


def says(value):
    return f"echo '{json.dumps(value)}'"


def test_a_value_that_the_model_would_refuse_goes_back_to_the_agent(fleet):
    bad = GOOD | {"shop": "N/A", "price": "$19.99", "sizes": {"one": "S"}}
    fleet.start(backends={"one": agent(says(bad), says(GOOD))})
    client = fleet.client
    job = client.wait(client.submit("Find an offer", schema=Offer, idempotency_key="k").id, timeout=60)

    assert categories(job) == [("one", "invalid_output"), ("one", None)]
    assert all(place in job.attempts[0].feedback for place in ("$.shop:", "$.price:", "$.sizes.one:"))
    assert job.result.parse(Offer).model_dump(mode="json") == GOOD
    assert job.result.warnings == ()
    # A key compares the model's JSON Schema only, so one that was stored without the rules matches too.
    assert client.submit("Find an offer", schema=Offer.model_json_schema(), idempotency_key="k").id == job.id


def test_an_answer_that_masking_would_keep_from_parsing_goes_back_too(fleet):
    secret = "made-up-secret-0123456789"
    leak = says(GOOD | {"shop": f"https://{secret}.example.com"})
    fleet.configure(backends={"one": agent(leak, says(GOOD), pass_env=["A_KEY"])}).worker(env={"A_KEY": secret})
    job = fleet.client.wait(fleet.client.submit("Find an offer", schema=Offer).id, timeout=60)
    assert "holds a secret" in job.attempts[0].feedback
    assert job.result.parse(Offer).shop.host == "example.com"


def test_a_wrapped_schema_is_enforced_and_a_sample_answer_is_warned_of(fleet, tmp_path):
    fleet.start(backends={"one": agent(says({"a": "x"}), says({"a": 1}))})
    client = fleet.client
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    wrapped = client.submit("Count", schema={"name": "count", "strict": True, "schema": schema})
    assert client.wait(wrapped.id, timeout=60).result.data == {"a": 1}

    with pytest.warns(UserWarning, match="checks nothing"):
        job = client.submit("Count", schema={"a": 1})
    assert "checks nothing" in job.warnings[0]
    assert client.wait(job.id, timeout=60).result.warnings == job.warnings

    (tmp_path / "sample.json").write_text('{"a": 1}')
    done = fleet.cli("submit", "Count", "--schema", tmp_path / "sample.json")
    assert (done.returncode, "warning: The schema checks nothing" in done.stderr) == (0, True)


def test_a_scenario_with_a_step_that_cannot_run_is_skipped_and_pays_no_agent(fleet, tmp_path):
    spec = tmp_path / "spec.md"
    steps = "1. Enter `@ba plan`\n2. Enter `@pm list, @nobody ping, @reviewer check`"
    spec.write_text(f"## Acceptance Test Scenarios\n### AT-1: One\n**Steps**:\n{steps}\n**Expected**: All answer")
    done = fleet.configure(backends={"one": agent(ANSWER)}).cli("accept", spec, "--json", "--timeout", "5s")
    [result] = json.loads(done.stdout)["scenarios"]
    assert (done.returncode, result["status"], result["cause"], result["jobs"]) == (1, "skipped", "step_not_run", [])
    assert "2. Enter `@pm list" in result["reason"]


def test_the_faults_of_a_bent_tracker_with_progress_are_listed(bare_laptop, tmp_path):
    data = tracker_data(feature(1, status="done")) | {"version": "2.1.0"}
    data["metadata"]["prd_hash"] = tracker.hash_prd(PRD.encode())
    (tmp_path / "PRD.md").write_text(PRD)
    (tmp_path / ".aprd").mkdir()
    (tmp_path / ".aprd/tracker.json").write_text(json.dumps(data))
    done = bare_laptop.cli("tracker", tmp_path / "PRD.md", "--repo", tmp_path, "--dry-run")
    assert done.returncode == 2
    assert all(words in done.stderr for words in ("$.version:", "$.features[0].status:", "--force"))
