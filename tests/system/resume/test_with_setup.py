"""Resume together with set-up, protected paths, steps and the archive, with the sandbox on and off."""

import json

import pytest

from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo
from tests.support.resumable_agent import resumable_agent
from tests.support.tools import program
from tests.support.waiting import until

INSTALL = "mkdir deps; cp needs.txt deps/installed"
CHECK = "grep -q newer deps/installed && test -e two.txt"
BEFORE_THE_LIMIT = ["cat deps/installed", "echo newer > needs.txt", {"fail": "API Error: 429 Too many requests"}]
BACKENDS = {
    "limited": resumable_agent(BEFORE_THE_LIMIT, ["ls deps; echo two > two.txt"]),
    "next": resumable_agent(["echo three > three.txt"]),
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with-setup")
    repo = {
        "url": str(make_repo(folder / "source", {"needs.txt": "older\n"})),
        "setup": ["sh", "-ec", INSTALL],
        "setup_inputs": ["needs.txt"],
        "verify": ["sh", "-c", CHECK],
    }
    archive = {"url": (folder / "archive").as_uri(), "after_seconds": 0}
    with RedisServer() as redis, Fleet(folder / "fleet", redis, tools=[program("bwrap")]) as fleet:
        fleet.start(backends=BACKENDS, repos={"r": repo}, archive=archive)
        yield fleet


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_resumed_job_and_its_follow_up_have_their_set_up_and_keep_it_out_of_the_patch(shared, sandbox):
    job = shared.run("The task", chain="limited", repo="r", access="edit", sandbox=sandbox)

    assert job.state == "succeeded", job.error
    assert (job.attempts[1].resumed_from, job.result.changed_files) == (1, ("needs.txt", "two.txt"))
    assert json.loads(job.result.text)["history"] == ["The task", "older", ""]
    until(lambda: shared.client.overview().archive.backlog == 0)
    stages = {(step.attempt, step.stage) for step in shared.client.steps(job.id) if step.type == "ran"}
    assert stages >= {(1, "agent"), (2, "agent"), (2, "verify")}

    follow_up = shared.client.wait(shared.client.follow_up(job.id, "And more", chain="next").id, 60)

    assert follow_up.state == "succeeded", follow_up.error
    assert (follow_up.sandbox, follow_up.result.changed_files) == (sandbox, ("needs.txt", "three.txt", "two.txt"))
    assert json.loads(follow_up.result.text)["history"][-1] == "installed"
