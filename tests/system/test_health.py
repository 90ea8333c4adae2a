"""Backend health and slots, shared by real workers."""

import json
import time
from datetime import UTC, datetime, timedelta

from tests.support.agents import ANSWER, OVERLOADED, QUOTA, agent, fails, held_until
from tests.support.fleet import categories
from tests.support.lost_workers import make_due
from tests.support.waiting import until


def status(fleet, name):
    return next(backend for backend in fleet.client.backends() if backend.name == name)


def finish(fleet, jobs):
    return [fleet.client.wait(job.id, 90) for job in jobs]


def test_two_hundred_jobs_on_eight_slots_call_a_spent_backend_at_most_eight_times(fleet):
    calls = fleet.folder / "calls"
    fleet.configure(
        backends={"spent": agent(f"echo >> {calls}; sleep 0.2; {QUOTA}"), "b": agent(ANSWER)}, concurrency=4
    )
    fleet.worker(), fleet.worker()
    assert {job.result.backend for job in finish(fleet, fleet.client.submit_many(["p"] * 200))} == {"b"}
    assert 1 <= len(calls.read_text()) <= 8

    shown = next(row for row in json.loads(fleet.cli("backends", "--json").stdout) if row["name"] == "spent")
    assert (shown["state"], shown["reason"]) == ("closed", "quota")
    spent, now = status(fleet, "spent"), datetime.now(UTC)
    assert spent.reopens_at - now > timedelta(hours=2.9) > timedelta(hours=1) > spent.probe_at - now


def test_with_every_backend_spent_jobs_wait_and_one_probes_before_the_rest_follow(fleet):
    reset, gate = fleet.folder / "reset", fleet.folder / "gate"
    soon = fails("insufficient_quota: usage limit reached. Try again in 2 seconds.")
    backends = {"a": agent(f"if [ -e {reset} ]; then {held_until(gate)}; else {soon}; fi"), "b": agent(QUOTA)}
    fleet.start(
        backends=backends, retry={"attempts": 1}, rules=[{"pattern": "insufficient_quota", "category": "quota"}]
    )
    first = fleet.await_job(fleet.client.submit("p"), lambda job: job.waiting and len(job.attempts) > 1)
    assert (first.waiting.detail, first.waiting.until is None) == ("a is closed (quota), b is closed (quota)", False)
    jobs = [first, *fleet.client.submit_many(["p"] * 10)]

    reset.touch()
    until(lambda: (a := status(fleet, "a")).state == "probing" and a.waiting == 10 and a.probe_at < datetime.now(UTC))
    assert status(fleet, "a").running == 1
    gate.touch()
    assert {job.result.backend for job in finish(fleet, jobs)} == {"a"}
    assert status(fleet, "a").state == "open"


def test_a_job_that_waits_past_its_deadline_expires_and_says_why(fleet):
    fleet.start(backends={"a": agent(QUOTA)})
    job = fleet.await_job(fleet.client.submit("p"), lambda job: job.attempts and job.waiting)
    fleet.redis.raw.hset(f"shunter:job:{job.id}", "deadline", time.time())  # a short one might pass before the attempt
    make_due(fleet.redis.raw, "due", job.id)
    job = fleet.client.wait(job.id, 60)
    assert (job.error.category, len(job.attempts)) == ("expired", 1)
    assert "a is closed (quota)" in job.error.message
    assert "usage limit" in job.error.message


def test_five_overloads_in_a_row_close_a_backend_and_a_success_resets_the_count(fleet):
    fleet.start(backends={"a": agent(f"if grep -q fail; then {OVERLOADED}; fi; {ANSWER}")}, retry={"attempts": 1})
    for prompt in ["fail"] * 4 + ["pass"] + ["fail"] * 4:
        fleet.run(prompt)
    assert status(fleet, "a").state == "open"
    fleet.run("fail")
    assert (status(fleet, "a").state, status(fleet, "a").reason) == ("closed", "overloaded")


def test_a_missing_program_on_one_host_closes_nothing(fleet):
    fleet.start(backends={"b": agent(ANSWER)}, chain=["codex", "b"])
    assert categories(fleet.run()) == [("codex", "config"), ("b", None)]
    assert status(fleet, "codex").state == "open"


def test_a_full_backend_makes_its_jobs_wait_without_blocking_others(fleet):
    gate = fleet.folder / "gate"
    fleet.configure(backends={"few": agent(held_until(gate), max_concurrency=2), "b": agent(ANSWER)}, concurrency=2)
    fleet.worker(), fleet.worker()
    jobs = fleet.client.submit_many(["p"] * 12)
    until(lambda: status(fleet, "few").waiting == 10)
    assert fleet.run(chain=["b"]).state == "succeeded"
    gate.touch()
    attempts = [job.attempts[0] for job in finish(fleet, jobs)]
    assert {attempt.backend for attempt in attempts} == {"few"}
    assert max(sum(a.started_at <= b.started_at < a.ended_at for a in attempts) for b in attempts) == 2


def test_jobs_waiting_for_a_slot_move_on_when_the_backend_is_paused(fleet):
    fleet.start(backends={"few": agent(held_until(fleet.folder / "never"), max_concurrency=1), "b": agent(ANSWER)})
    running = fleet.await_job(fleet.client.submit("p"), "running")
    waiting = fleet.await_job(fleet.client.submit("p"), "waiting")
    assert "paused" in fleet.cli("pause", "few").stdout
    assert categories(fleet.client.wait(waiting.id, 60)) == [("b", None)]
    assert fleet.client.get(running.id).state == "running"


def test_a_paused_backend_holds_its_jobs_until_it_is_resumed(fleet):
    fleet.start(backends={"a": agent(ANSWER)})
    fleet.client.pause("a")
    job = fleet.await_job(fleet.client.submit("p"), "waiting")
    assert (job.waiting.detail, job.waiting.until) == ("a is paused", None)
    assert fleet.cli("resume", "a").returncode == 0
    assert categories(fleet.client.wait(job.id, 60)) == [("a", None)]


def test_the_lowest_limit_among_the_live_workers_holds(fleet):
    strict = fleet.start(backends={"a": agent(ANSWER, max_concurrency=2)})
    lax = fleet.start(backends={"a": agent(ANSWER, max_concurrency=5)})
    fleet.start(backends={"a": agent(ANSWER)})
    assert status(fleet, "a").max_concurrency == 2
    strict.stop()
    until(lambda: status(fleet, "a").max_concurrency == 5)
    lax.stop()
    until(lambda: status(fleet, "a").max_concurrency is None)
