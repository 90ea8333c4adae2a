"""The producer against a real Redis, with no worker."""

import asyncio
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from shunter import AsyncClient, Client, Conflict, InvalidInput, JobNotFound, Settings, StoreUnavailable
from shunter.submission.request import JobOptions, JobRequest


def test_a_job_is_stored_with_all_that_was_asked(fleet):
    job = fleet.client.submit(
        "Review \u2028 this\0",
        policy=" Claude-First ",
        model="big",
        models={"codex": "small"},
        priority=9,
        queue="night",
        timeout=timedelta(minutes=2),
        deadline=3600,
        access="edit",
        tags=["a", "b c"],
    )
    assert job == fleet.client.get(job.id[:6].upper())
    assert (job.state, job.prompt, job.chain) == ("queued", "Review \u2028 this\0", ("claude", "codex"))
    assert (job.models, job.priority, job.queue) == ({"claude": "big", "codex": "small"}, 9, "night")
    assert (job.timeout_seconds, job.access, job.tags) == (120, "edit", ("a", "b c"))
    assert (job.deadline_at - job.created_at).total_seconds() == pytest.approx(3600, abs=0.01)
    assert job.created_at.utcoffset() == timedelta(0)


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        (" \n", {}, "The prompt is empty"),
        ("é" * 600_000, {}, "1200000 bytes, over the limit of 1048576"),
        ("\ud800", {}, "nicode"),
        (None, {}, "prompt"),
        ("p", {"chain": ["codx"]}, "Unknown backend: 'codx'. Valid backends: claude, codex, gemini"),
        ("p", {"chain": []}, "chain"),
        ("p", {"chain": "codex,codex"}, "twice"),
        ("p", {"policy": "best"}, "Valid policies: claude-first, claude-only, codex-first, codex-only"),
        ("p", {"policy": "codex-only", "chain": ["codex"]}, "not both"),
        ("p", {"models": {"gemini": "m"}}, "not in the chain"),
        ("p", {"model": "--help"}, "start with '-'"),
        ("p", {"priority": 10}, "priority"),
        ("p", {"queue": "a b"}, "queue"),
        ("p", {"timeout": float("nan")}, "timeout"),
        ("p", {"delay": 10, "deadline": 5}, "deadline comes before"),
        ("p", {"deadline": datetime(2001, 1, 1, tzinfo=UTC)}, "deadline comes before"),
        ("p", {"access": "root"}, "'read-only', 'edit' or 'unsafe'"),
        ("p", {"tags": ["a\nstate:failed"]}, "control characters"),
        ("p", {"schema": {"type": "nope"}}, "chema"),
        ("p", {"repo": "billing"}, "Unknown repo: 'billing'. Valid repos: none"),
        ("p", {"ref": "main"}, "need a repo"),
        ("p", {"agent": "pn"}, "Unknown agent: 'pn'. Valid agents: ba, builder-1, builder-2, pm, reviewer, writer"),
        ("p", {"webhook": "https://example.com/x"}, "not allowed"),
        ("p", {"prioritty": 1}, "prioritty: unknown field"),
    ],
    ids=lambda value: str(value)[:30].encode(errors="replace").decode(),
)
def test_a_bad_request_names_its_cause_and_stores_nothing(fleet, prompt, options, cause):
    with pytest.raises(InvalidInput) as raised:
        fleet.client.submit(prompt, **options)
    assert cause in str(raised.value)
    assert fleet.redis.raw.dbsize() == 0


def test_twenty_callers_with_one_key_get_one_job(fleet):
    with ThreadPoolExecutor(20) as pool:
        ids = set(
            pool.map(lambda client: client.submit("p", idempotency_key="k").id, [fleet.new_client() for _ in range(20)])
        )
    assert ids == set(fleet.client.ids())
    assert len(ids) == sum(map(len, fleet.redis.lanes().values())) == 1


def test_a_key_conflicts_on_content_but_not_on_spelling_or_changed_defaults(fleet):
    job = fleet.client.submit("p", idempotency_key="k", policy="codex-only")
    assert fleet.new_client(deadline_seconds=5).submit("p", idempotency_key="k", chain="codex", priority=5).id == job.id
    with pytest.raises(Conflict, match=f"'k' already belongs to job {job.id}"):
        fleet.client.submit("other", idempotency_key="k", policy="codex-only")


def test_a_batch_keeps_its_order_and_its_lines_override_its_defaults(fleet):
    counted = []
    items = [f"p{number}" for number in range(600)] + [{"prompt": "last", "policy": "claude-only", "priority": 1}]
    jobs = fleet.client.submit_many(items, chain=["gemini"], priority=7, progress=counted.append)
    assert [job.id for job in jobs] == fleet.client.ids()[::-1]
    assert [(job.chain, job.priority) for job in jobs[-2:]] == [(("gemini",), 7), (("claude",), 1)]
    assert sum(counted) == 601


@pytest.mark.parametrize("last", ["", {"prompt": "new", "idempotency_key": "taken"}, {"prompt": "p", "after": ["abc"]}])
def test_one_bad_job_at_the_end_of_a_long_batch_stores_none(fleet, last):
    first = fleet.client.submit("old", idempotency_key="taken")
    with pytest.raises((InvalidInput, Conflict)):
        fleet.client.submit_many(["p"] * 600 + [last])
    assert fleet.client.ids() == [first.id]


def test_an_unknown_or_ambiguous_id_is_refused(fleet):
    ids = [job.id for job in fleet.client.submit_many(["p"] * 17)]
    shared = next(job_id[0] for job_id in ids if sum(other[0] == job_id[0] for other in ids) > 1)
    with pytest.raises(InvalidInput, match="Several job ids"):
        fleet.client.get(shared)
    for job_id in ("", "*", "f" * 24, "../x"):
        with pytest.raises(JobNotFound):
            fleet.client.get(job_id)


def test_filters_combine_and_pages_neither_skip_nor_repeat(fleet):
    client = fleet.client
    jobs = client.submit_many([{"prompt": "p", "tags": [f"two{n % 2}", f"three{n % 3}"]} for n in range(5000)])
    wanted = [job.id for job in jobs[::6]][::-1]
    found, cursor = [], None
    while True:
        page = client.page(limit=139, cursor=cursor, tag=["two0", "three0"], state="queued")
        found += [job.id for job in page.jobs]
        client.submit("newer", tags=["two0", "three0"])
        if not (cursor := page.next_cursor):
            break
    assert found == wanted
    assert client.ids(tag=["two0", "two1"]) == []
    assert client.ids(since=jobs[10].created_at, before=jobs[13].created_at) == [job.id for job in jobs[12:9:-1]]
    assert client.ids(before=timedelta(hours=1)) == []
    with pytest.raises(InvalidInput, match="Valid states: cancelled, failed"):
        client.list(state="done")


def test_cancel_and_retry_keep_the_id_and_say_who_asked(fleet):
    client = fleet.client
    job = client.submit("p", delay=500)
    assert (job.state, job.waiting.reason) == ("waiting", "delay")
    with pytest.raises(Conflict, match="is waiting"):
        client.retry(job.id)
    cancelled = client.cancel(job.id, by="night shift")
    assert (cancelled.state, cancelled.error.message) == ("cancelled", "Cancelled by night shift")
    assert client.cancel(job.id) == cancelled
    again = client.retry(job.id, chain="gemini", by="day shift")
    assert (again.id, again.state, again.chain, again.error) == (job.id, "queued", ("gemini",), None)
    assert again.history[: len(cancelled.history)] == cancelled.history
    assert ("retried", "by day shift, on gemini") in [(line.event, line.detail) for line in again.history]


def test_jobs_after_a_cancelled_one_fail_and_resume_with_it(fleet):
    client = fleet.client
    first = client.submit("1")
    second = client.submit("2", after=[first.id[:8]])
    client.cancel(first.id)
    assert client.get(second.id).error.category == "dependency_failed"
    with pytest.raises(Conflict, match=f"because job {first.id} was cancelled"):
        client.retry(second.id)
    client.retry(first.id)
    assert client.get(second.id).waiting.reason == "dependency"


def test_wait_times_out_and_says_where_the_job_stands(fleet):
    with pytest.raises(TimeoutError, match="queued"):
        fleet.client.wait(fleet.client.submit("p").id, timeout=0.05)


def test_waiters_are_woken_and_do_not_poll(fleet, monkeypatch):
    monkeypatch.setattr("shunter.client.watching._RECHECK_SECONDS", 600)

    async def scenario():
        async with AsyncClient(fleet.redis.url, settings=Settings()) as client:
            jobs = await client.submit_many(["p"] * 100)
            waits = [asyncio.create_task(client.wait(job.id, 120)) for job in jobs]
            while len(client._client._store.changes._waiters) < 100:
                await asyncio.sleep(0.01)
            for job in jobs:
                await client.cancel(job.id)
            return await asyncio.wait_for(asyncio.gather(*waits), 60)

    assert {job.state for job in asyncio.run(scenario())} == {"cancelled"}
    assert fleet.redis.raw.info("commandstats")["cmdstat_evalsha"]["calls"] < 1000


def test_an_unreachable_redis_is_named_without_its_password(tmp_path):
    with pytest.raises(StoreUnavailable) as raised:
        Client(f"unix://:hunter2@{tmp_path}/absent.sock", settings=Settings()).submit("p")
    assert f"Cannot reach Redis at unix://{tmp_path}/absent.sock" in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_newer_store_format_is_refused_by_name(fleet):
    fleet.redis.raw.set("shunter:format", "2")
    for call in (lambda: fleet.client.submit("p"), fleet.client.list, lambda: fleet.client.get("a")):
        with pytest.raises(InvalidInput, match="has format 2, and this Shunter reads format 1"):
            call()
    assert fleet.redis.raw.dbsize() == 1


def test_both_clients_have_the_same_methods():
    def methods(cls):
        public = inspect.getmembers(cls, inspect.isfunction)
        return {name: list(inspect.signature(method).parameters) for name, method in public if name[0] != "_"}

    assert methods(AsyncClient) == methods(Client)


def test_the_typed_options_are_the_fields_of_a_request():
    fields = {field.alias or name for name, field in JobRequest.model_fields.items()}
    assert {"prompt", *JobOptions.__annotations__} == fields


def test_importing_shunter_connects_to_nothing_and_leaves_the_host_alone(tmp_path):
    program = """
import logging, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "subprocess.Popen") and sys.exit(event))
import shunter
shunter.Client()
assert not logging.root.handlers
assert not {"celery", "kombu", "shunter_worker", "structlog"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
