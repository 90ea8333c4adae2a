"""What the first release stored must open, whole, in every later one. Never regenerate the sample."""

import json
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from shunter.store import Store
from shunter_worker.background.archiver import Archiver
from tests.support.agents import ANSWER, agent
from tests.support.pages import site_of, words

SAMPLE = json.loads(Path(__file__).with_name("format-1.json").read_text())
IDS = {name: job["id"] for name, job in SAMPLE["jobs"].items()}
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def client(fleet):
    raw = fleet.redis.raw
    writers = {
        "string": raw.set,
        "hash": lambda key, fields: raw.hset(key, mapping=fields),
        "set": lambda key, members: raw.sadd(key, *members),
        "list": lambda key, items: raw.rpush(key, *items),
        "zset": raw.zadd,
    }
    for key, stored in SAMPLE["keys"].items():
        [(kind, value)] = stored.items()
        writers[kind](key, value)
    return fleet.client


def holds(now, then):
    """Later releases may add fields, and nothing else."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("name", IDS)
def test_every_job_reads_as_it_did(client, name):
    assert holds(client.get(IDS[name][:8]).model_dump(mode="json"), SAMPLE["jobs"][name])


def test_every_job_has_its_pages(client):
    with site_of(client.settings) as site:
        for name, job in SAMPLE["jobs"].items():
            paths = ["", "/follow-up", "/delete", *(["/steps", "/log"] if job["attempts"] else [])]
            assert {site.get(f"/jobs/{job['id']}{path}").status_code for path in paths} == {200}, name
        assert "saidworking" in words(site.get(f"/jobs/{IDS['running']}"))
        assert f"The job to retry is {IDS['failed'][:8]}" in words(site.get(f"/jobs/{IDS['stopped_by_failed']}"))


def test_keys_indexes_logs_health_and_figures_still_hold(client):
    options = {"chain": ["spent", "claude"], "schema": {"type": "object"}, "priority": 7, "max_tokens": 1000}
    assert client.submit("Rate it é", idempotency_key="pr-812", tags=["nightly"], **options).id == IDS["fell_back"]
    assert client.ids(category="quota", tag="nightly", state="succeeded") == [IDS["fell_back"]]
    assert [chunk.text for chunk in client.logs(IDS["running"])] == ["working\n"]
    assert {b.name: b.state for b in client.backends() if b.state != "open"} == {"spent": "closed", "paused": "paused"}
    assert ("refused", "refuser", 1) in [(g.category, g.backend, g.count) for g in client.errors(since=LONG_AGO)]
    assert [(row.input_tokens, row.cost_usd) for row in client.usage(since=LONG_AGO, by=["tag"])] == [(100, 0.25)]
    assert client.overview().totals.fallbacks == {"spent": 1}


def test_a_new_worker_finishes_what_was_unfinished(fleet, client):
    backends = {name: agent(ANSWER) for name in ("slow", "paused", "flaky", "refuser")}
    fleet.redis.raw.zadd("shunter:due", {IDS["backing_off"]: 0, IDS["running"]: 0})  # whatever this machine's date is
    fleet.start(backends=backends, lease_seconds=3, retention_days=36500, webhooks={"attempts": 1})
    client.resume("paused")
    client.retry(IDS["failed"])
    names = ("queued", "running", "next_stage", "backing_off", "parked", "failed", "stopped_by_failed")
    assert {name: client.wait(IDS[name], 60).state for name in names} == dict.fromkeys(names, "succeeded")


def test_it_is_archived_gradually_once_no_worker_of_that_release_is_alive(fleet, client):
    raw = fleet.redis.raw
    job_id = IDS["fell_back"]
    raw.hset(f"shunter:job:{job_id}", "prompt", "Rate it. " * 1000)
    raw.zadd("shunter:ended", {job_id: 1})  # whatever this machine's date is
    raw.hset("shunter:workers", "old", raw.get("shunter:catalog"))
    raw.zadd("shunter:alive", {"old": 1e12})
    before = client.list(), list(client.logs(job_id))
    assert [summary.id for summary in client.summaries()] == [job.id for job in before[0]]
    settings = fleet.new_client(archive={"url": (fleet.folder / "archive").as_uri(), "after_seconds": 0}).settings

    with closing(Store(settings)) as store:
        archiver = Archiver(settings, store)
        archiver.move()
        assert (client.summary(job_id).archived, client.overview().archive.backlog > 0) == (False, True)
        raw.delete("shunter:alive")
        archiver.finish()

    assert client.summary(job_id).archived
    assert (client.list(), list(client.logs(job_id))) == before
