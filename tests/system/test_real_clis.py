"""The whole path: real Redis, a real worker process, and the real CLIs against mock APIs."""

import json
import subprocess
from datetime import timedelta

from pydantic import BaseModel

from tests.support.fleet import categories
from tests.support.mock_apis import claude, codex
from tests.support.real_clis import claude_backend, codex_backend
from tests.support.repos import make_repo
from tests.support.waiting import stay_within_one_day


def both(folder, openai, anthropic):
    return {"codex": codex_backend(openai, folder), "claude": claude_backend(anthropic, folder)}


def test_codex_is_out_of_quota_and_claude_answers(fleet):
    with (
        codex.MockOpenAI([codex.out_of_quota(7200)]) as openai,
        claude.MockAnthropic([claude.text("Hi.")]) as anthropic,
    ):
        fleet.start(backends=both(fleet.folder, openai, anthropic))
        job = fleet.new_client().wait(fleet.new_client().submit("Say hi").id, 180)
        calls_to_codex = len(openai.requests)
        second = fleet.run()

    assert (job.state, job.result.text, job.result.backend) == ("succeeded", "Hi.", "claude")
    assert categories(job) == [("codex", "quota"), ("claude", None)]
    spent, answered = job.attempts
    assert abs(spent.error.retry_at - spent.ended_at - timedelta(hours=2)) < timedelta(minutes=3)
    assert all([spent.error.hint, spent.session_id, answered.session_id, answered.usage.cost_usd])
    assert (categories(second), len(openai.requests)) == ([("claude", None)], calls_to_codex)


def test_two_empty_answers_then_growing_waits_then_success(fleet):
    with codex.MockOpenAI([codex.say(""), codex.say(""), codex.say("At last.")]) as openai:
        fleet.start(
            backends={"codex": codex_backend(openai, fleet.folder)},
            retry={"backoff_seconds": 1, "jitter": False},
            timeouts={"exit_seconds": 60},  # a CLI that is ended for lingering has no exit code of its own
        )
        job = fleet.run()

    assert categories(job) == [("codex", "empty_output"), ("codex", "empty_output"), ("codex", None)]
    assert (job.result.text, [attempt.exit_code for attempt in job.attempts]) == ("At last.", [0, 0, 0])
    first, second, third = job.attempts
    assert second.started_at - first.ended_at >= timedelta(seconds=1)
    assert third.started_at - second.ended_at >= timedelta(seconds=2)


def test_run_with_no_set_up_shows_the_fallback_and_prints_the_answer(laptop):
    with codex.MockOpenAI([codex.out_of_quota()]) as openai, claude.MockAnthropic([claude.text("Hi.")]) as anthropic:
        done = laptop.configure(backends=both(laptop.folder, openai, anthropic)).cli("run", "Say hi")
    assert (done.returncode, done.stdout) == (0, "Hi.\n")
    assert done.stderr.index("codex: quota") < done.stderr.index("falling back to claude")
    assert laptop.leftovers() == []


class Review(BaseModel):
    score: int


def test_a_wrong_answer_is_retried_with_its_fault_and_comes_back_as_a_model(fleet):
    with codex.MockOpenAI([codex.say('{"score": "high"}'), codex.say('Sure:\n```json\n{"score": 4,}\n```')]) as openai:
        fleet.start(backends={"codex": codex_backend(openai, fleet.folder)})
        job = fleet.run("Rate it", schema=Review)
    assert categories(job) == [("codex", "invalid_output"), ("codex", None)]
    assert job.result.parse(Review) == Review(score=4)
    assert "is not of type" in json.dumps(openai.requests[-1]["body"])


def test_claude_starts_clean_after_codex_runs_out_of_quota_halfway_through_an_edit(fleet):
    source = make_repo(fleet.folder / "source", {"notes.txt": "original\n"})
    codex_script = [codex.shell("echo by codex > notes.txt; echo half > codex.txt"), codex.out_of_quota()]
    claude_script = [claude.tool("Bash", {"command": "echo by claude >> notes.txt"}), claude.text("Done.")]
    with codex.MockOpenAI(codex_script) as openai, claude.MockAnthropic(claude_script) as anthropic:
        fleet.start(backends=both(fleet.folder, openai, anthropic), repos={"r": {"url": str(source)}})
        job = fleet.run("Edit the notes", repo="r", require_changes=True)

    assert categories(job) == [("codex", "quota"), ("claude", None)]
    assert "+by codex" in job.attempts[0].patch
    assert job.result.changed_files == ("notes.txt",)
    subprocess.run(["git", "apply"], cwd=source, input=job.result.patch.encode(), env=fleet.env, check=True)
    assert (source / "notes.txt").read_text() == "original\nby claude\n"


def test_a_token_cap_stops_a_job_and_a_daily_cap_closes_its_backend(fleet):
    stay_within_one_day()
    with codex.MockOpenAI([codex.say("")]) as openai:  # each reply uses 150 tokens and reports no cost
        fleet.start(
            backends={"codex": codex_backend(openai, fleet.folder) | {"daily_tokens": 250}}, retry={"attempts": 9}
        )
        job = fleet.run(max_tokens=300, tags=["nightly"])
        held = fleet.await_job(fleet.client.submit("task"), "waiting")

    assert (job.error.category, len(job.attempts)) == ("limit", 2)
    assert (held.waiting.detail, held.attempts) == ("codex is closed (daily_cap)", ())
    assert held.waiting.until - held.created_at <= timedelta(days=1)
    [row] = json.loads(fleet.cli("usage", "--by", "backend,tag", "--json").stdout)
    assert row == row | {"backend": "codex", "tag": "nightly", "attempts": 2, "input_tokens": 240, "cost_usd": None}


def test_doctor_names_versions_and_credentials_without_printing_a_key(fleet):
    with codex.MockOpenAI([codex.say("")]) as openai, claude.MockAnthropic([claude.text("")]) as anthropic:
        done = fleet.configure(backends=both(fleet.folder, openai, anthropic)).cli("doctor", "--json")
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == 0
    assert "0.177.3" in checks["codex"]["detail"]
    assert "ANTHROPIC_API_KEY" in checks["claude credential"]["detail"]
    assert (checks["gemini"]["status"], "codex sandbox" in checks) == ("warning", True)
    assert "made-up-key" not in done.stdout + done.stderr
    assert openai.requests == anthropic.requests == []
