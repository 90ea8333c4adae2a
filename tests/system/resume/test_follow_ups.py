"""A new job in an ended one's conversation, through Python, the command line and HTTP."""

import asyncio
import json

import pytest

from shunter import AsyncClient, Conflict, InvalidInput
from tests.support.agents import HANG, agent
from tests.support.api import caller, problem, serve
from tests.support.fleet import Fleet, categories
from tests.support.redis_server import RedisServer
from tests.support.repos import commit, make_repo
from tests.support.resumable_agent import resumable_agent
from tests.support.resuming import checkpoint_keys, continuations
from tests.support.waiting import until

OWN_FILE = "echo text > $JOB_ID"
AUTHOR = resumable_agent([OWN_FILE])


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with RedisServer() as redis, Fleet(tmp_path_factory.mktemp("follow-ups") / "fleet", redis) as fleet:
        backends = {
            "author": AUTHOR,
            "paused": AUTHOR,
            "giving-up": resumable_agent([OWN_FILE, {"fail": "Output blocked by content filtering policy"}]),
            "echo": agent(f"{OWN_FILE}; cat; ls"),
            "hanging": agent(HANG),
        }
        repo = {"url": str(make_repo(fleet.folder / "source", {"README": "text\n"}))}
        fleet.start(backends=backends, chain=["author"], repos={"r": repo}, concurrency=3)
        yield fleet


def follow(fleet, job, prompt="Next", **options):
    return fleet.client.wait(fleet.client.follow_up(job.id[:10], prompt, **options).id, 60)


def seen(job):
    assert job.result, job.error
    return json.loads(job.result.text)


@pytest.mark.parametrize("repo", ["r", None])
def test_two_follow_ups_each_continue_the_conversation_and_the_files(shared, repo):
    first = shared.run("First", repo=repo, access="edit")
    commit(shared.folder / "source", {"README": f"moved on after {first.id}\n"})
    queued = [shared.client.follow_up(first.id, prompt) for prompt in ("Left", "Right")]
    left, right = (shared.client.wait(job.id, 60) for job in queued)
    last = follow(shared, left)

    for job in (left, right):
        assert (job.follows, job.base_commit, seen(job)["history"]) == (first.id, first.base_commit, ["First", ""])
        assert set(seen(job)["files"]) - {"README"} == {first.id, job.id}
        assert continuations(job) == [("resumed", f"from job {first.id}")]
    assert len({job.result.session_id for job in (first, left, right, last)}) == 4
    assert [line.split()[0] for line in seen(last)["history"] if line] == ["First", "Left"]
    assert set(last.result.changed_files) == ({first.id, left.id, last.id} if repo else set())


def test_it_inherits_the_options_that_it_is_not_given(shared):
    options = {"repo": "r", "require_changes": True, "priority": 8, "tags": ["a"], "timeout": 50, "handover": True}
    first = shared.run("First", **options, schema={"type": "object"}, model="m", idempotency_key="first")
    job = shared.client.follow_up(first.id, "Next", priority=2)
    for name in ("repo", "access", "require_changes", "tags", "timeout_seconds", "handover", "json_schema", "models"):
        assert getattr(job, name) == getattr(first, name), name
    assert (job.priority, job.idempotency_key, job.features) == (2, None, ("handover", "follow_up"))


def test_a_closed_backends_job_is_continued_by_handover(shared):
    first = shared.run("First", chain="paused,echo", repo="r", access="edit")
    shared.client.pause("paused")
    job = follow(shared, first)
    assert (categories(job), continuations(job)[0][0]) == ([("echo", None)], "handed_over")
    for part in ("Its task:\nFirst", "Its answer:", f"ran: {OWN_FILE}", f"- {first.id}", "Next"):
        assert part in job.result.text
    assert set(job.result.changed_files) == {first.id, job.id}


def test_a_job_whose_session_is_gone_is_continued_by_handover(shared):
    first = shared.run("First", repo="r", access="edit")
    shared.redis.raw.delete(*checkpoint_keys(shared, first))
    job = follow(shared, first)
    assert continuations(job) == [("handed_over", f"from job {first.id}, without the conversation: none was kept")]
    assert (seen(job)["history"], "Its task:\nFirst" in seen(job)["prompt"]) == ([], True)
    assert set(job.result.changed_files) == {first.id, job.id}


def test_a_failed_job_can_be_followed_up(shared):
    first = shared.run("First", chain="giving-up", repo="r", access="edit")
    job = follow(shared, first, chain="author")
    assert (first.state, seen(job)["history"]) == ("failed", ["First", ""])
    assert set(job.result.changed_files) == {first.id, job.id}


def test_bad_requests_are_refused_and_a_key_belongs_to_one_followed_job(shared):
    client = shared.client
    running = client.submit("First", chain="hanging")
    with pytest.raises(Conflict, match="Only a job that has ended"):
        client.follow_up(running.id, "Next")
    client.cancel(running.id)

    first, other = shared.run("First"), shared.run("First")
    for prompt, options, cause in [(" ", {}, "empty"), ("p", {"repo": "r"}, "takes no repo"), ("p", {"x": 1}, "x")]:
        with pytest.raises(InvalidInput, match=cause):
            client.follow_up(first.id, prompt, **options)
    job = client.follow_up(first.id, "Next", idempotency_key="k", delay=600)
    assert client.follow_up(first.id, "Next", idempotency_key="k", delay=600).id == job.id
    with pytest.raises(Conflict, match="Idempotency key"):
        client.follow_up(other.id, "Next", idempotency_key="k", delay=600)
    with pytest.raises(Conflict, match=job.id):
        client.delete(first.id)


def test_the_command_line_http_and_asyncio_make_follow_ups(shared):
    first = shared.run("First")
    done = shared.cli("follow-up", first.id, "Next")
    assert json.loads(done.stdout)["history"] == ["First", ""]
    queued_id = shared.cli("follow-up", first.id, "--no-wait", "--priority", 1, stdin="Next").stdout.strip()
    assert shared.client.get(queued_id).priority == 1

    with caller(serve(shared)) as api:
        path = f"/v1/jobs/{first.id}/follow-up"
        response = api.post(path, json={"prompt": "Next", "tags": ["t"]})
        assert (response.status_code, response.json()["follows"], response.json()["tags"]) == (201, first.id, ["t"])
        for body in ({}, {"prompt": "p", "job_id": "1"}, {"prompt": "p", "priority": 11}):
            problem(api.post(path, json=body), 422)
        problem(api.post(f"/v1/jobs/{'f' * 24}/follow-up", json={"prompt": "p"}), 404)

    async def follow_up():
        async with AsyncClient(settings=shared.client.settings) as client:
            return await client.follow_up(first.id, "Next")

    assert asyncio.run(follow_up()).follows == first.id


def test_the_session_moves_to_the_archive_and_goes_with_its_job(fleet):
    archive = fleet.folder / "archive"
    fleet.start(backends={"author": AUTHOR}, archive={"url": archive.as_uri()})
    first = fleet.run("First", access="edit")
    until(lambda: not checkpoint_keys(fleet, first))
    job = follow(fleet, first)
    assert (seen(job)["history"], first.id in seen(job)["files"]) == (["First", ""], True)
    fleet.client.delete(first.id)
    until(lambda: not (archive / first.id).exists())


def test_a_job_on_a_local_path_is_followed_up_with_no_servers(laptop):
    source = make_repo(laptop.folder / "source", {"README": "text\n"})
    laptop.configure(backends={"author": AUTHOR})
    first = json.loads(laptop.cli("run", "First", "--repo", source, "--access", "edit", "--json").stdout)
    job = json.loads(laptop.cli("follow-up", first["id"], "Next", "--json").stdout)
    assert json.loads(job["result"]["text"])["history"] == ["First", ""]
    assert set(job["result"]["changed_files"]) == {first["id"], job["id"]}
