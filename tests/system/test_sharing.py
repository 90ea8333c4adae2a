"""Pools, locks and tenants' limits on a real worker, for a producer that has only the URL."""

import itertools

import pytest

from shunter import InvalidInput, Settings
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer

SPENT = "echo 'You have hit your usage limit. Try again in 3 hours.' >&2; exit 1"


def scripted(script):
    return {"type": "command", "command": ["sh", "-c", script]}


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory):
    with RedisServer() as redis, Fleet(tmp_path_factory.mktemp("sharing"), redis) as fleet:
        fleet.start(
            backends={"spent": scripted(SPENT), **{name: scripted("echo ok") for name in ("one", "two", "last")}},
            pools={"mixed": {"members": ["spent", "one"]}, "both": {"members": ["one", "two"]}},
            tenants={"capped": {"max_running": 1}},
            chain=["both"],
        )
        yield fleet


@pytest.fixture
def client(shared_fleet):
    return shared_fleet.new_client()


def test_a_pool_tries_another_member_and_stays_open_while_one_is(client):
    job = client.wait(client.submit("task", chain=["mixed", "last"]).id, 60)
    assert [attempt.backend for attempt in job.attempts] == ["spent", "one"]
    statuses = {status.name: status for status in client.backends()}
    assert (statuses["spent"].state, statuses["mixed"].state) == ("closed", "open")
    assert statuses["mixed"].members == ("spent", "one")


def test_pausing_a_pool_pauses_its_members(client):
    assert client.pause("both").state == "paused"
    assert client.wait(client.submit("task", chain=["both", "last"]).id, 60).result.backend == "last"
    assert client.resume("both").state == "open"


def test_a_pool_and_its_members_take_models_and_a_follow_up_stays_on_its_member(client):
    job = client.wait(client.submit("task", model="large", models={"two": "small"}).id, 60)
    assert (job.chain, job.models) == (("both",), {"both": "large", "two": "small"})
    follow_up = client.follow_up(job.id, "more")
    assert (follow_up.chain, follow_up.models) == ((job.result.backend, "both"), job.models)
    with pytest.raises(InvalidInput, match="not in the chain"):
        client.submit("task", models={"last": "small"})


@pytest.mark.parametrize("options", [{"lock": "deploy"}, {"tenant": "capped"}])
def test_a_lock_or_a_limit_of_one_lets_no_attempts_overlap(client, options):
    submitted = client.submit_many(["task"] * 4, **options)
    jobs = [client.wait(job.id, 60) for job in submitted]
    started = [next(line.at for line in job.history if line.event == "started") for job in jobs]
    runs = sorted(zip(started, (job.ended_at for job in jobs), strict=True))
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(runs))
    assert {job.state for job in jobs} == {"succeeded"}


@pytest.mark.parametrize(
    ("pools", "words"),
    [
        ({"claude": {"members": ["codex"]}}, "has the name of a backend"),
        ({"any": {"members": ["cluade"]}}, "Unknown backend"),
        ({"any": {"members": ["claude", "claude"]}}, "twice"),
        ({"any": {"members": []}}, "at least 1"),
        ({"any": {"members": ["claude"]}, "all": {"members": ["any"]}}, "is a pool"),
    ],
)
def test_a_pool_that_makes_no_sense_is_refused(pools, words):
    with pytest.raises(ValueError, match=words):
        Settings(pools=pools)
