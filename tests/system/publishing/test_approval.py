"""Approval, and what is checked before an agent is paid. Branches go to a bare repository on this machine."""

import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from shunter import AsyncClient, Conflict, InvalidInput, Settings
from tests.support.agents import agent
from tests.support.api import caller, problem, serve
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.repos import git, make_repo
from tests.support.tools import released_producer
from tests.support.waiting import until

FORGE = {"type": "gitea", "api_url": "https://git.example.com/api/v1", "project": "a/b", "token_env": "FORGE_TOKEN"}
TOKENS = {"ci": {"token": "a-producers-token"}, "dana": {"token": "an-operators-token", "role": "operator"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("approval")
    origin = folder / "origin.git"
    git(folder, "clone", "--bare", make_repo(folder / "clone", {"a.txt": "a\n"}), origin)
    repo = {"url": str(origin), "allow_publish": True}
    repos = {
        "app": repo,
        "closed": {"url": str(origin)},
        "tokenless": repo | {"forge": FORGE},
        "guarded-start": repo | {"require_approval": "start"},
        "guarded-publish": repo | {"require_approval": "publish"},
    }
    (folder / "archive").mkdir()
    archive = {"url": (folder / "archive").as_uri(), "after_seconds": 0}
    with RedisServer() as redis, Fleet(folder / "fleet", redis) as fleet:
        backends = {"editor": agent("yes new | head -1000 > new.txt; echo done")}
        fleet.start(backends=backends, repos=repos, tokens=TOKENS, concurrency=1, archive=archive)
        yield SimpleNamespace(fleet=fleet, client=fleet.client, origin=origin, redis=redis)


def held(site, client=None, **options):
    job = (client or site.client).submit("task", **options)
    return site.fleet.await_job(job, lambda job: job.waiting and job.waiting.reason == "approval", 60)


def is_pushed(site, job):
    return bool(git(site.origin, "branch", "--list", f"shunter/{job.id}"))


def approvals(job):
    return [line.detail for line in job.history if line.event == "approved"]


def test_a_held_job_takes_no_slot_and_its_wait_does_not_use_up_the_deadline(site):
    job = held(site, approval="start", deadline=2)
    assert site.fleet.run().state == "succeeded"
    until(lambda: datetime.now(UTC) > job.deadline_at)
    assert site.fleet.run().state == "succeeded"
    assert (site.client.get(job.id).attempts, site.client.ids(waiting="approval")) == ((), [job.id])
    assert "approvals" in [finding.key for finding in site.client.findings()]

    approved = site.client.approve(job.id, by="dana")

    approved_at = next(line.at for line in approved.history if line.event == "approved")
    assert (approved.deadline_at - approved_at).total_seconds() == pytest.approx(2, abs=0.01)
    assert (approvals(approved), site.client.ids(waiting="approval")) == (["to start, by dana"], [])
    with pytest.raises(Conflict, match="not waiting for approval"):
        site.client.approve(job.id)


def test_the_patch_can_be_read_before_it_is_published_and_only_an_operator_approves(site):
    job = held(site, repo="app", publish="branch", approval="publish")
    server = serve(site.fleet)
    with caller(server, TOKENS["ci"]["token"]) as producer, caller(server, TOKENS["dana"]["token"]) as operator:
        assert "+new" in site.fleet.cli("show", job.id, "--patch").stdout
        [listed] = producer.get("/v1/summaries?waiting=approval").json()["jobs"]
        assert (listed["id"], listed["publication"]["state"]) == (job.id, "pending")
        problem(producer.post(f"/v1/jobs/{job.id}/approve"), 403)
        assert "shunter_approvals_pending 1.0" in operator.get("/metrics").text
        assert not is_pushed(site, job)

        assert operator.post(f"/v1/jobs/{job.id}/approve").status_code == 200
        assert producer.get(f"/v1/jobs/{job.id}?wait=60").json()["publication"]["state"] == "published"
        problem(operator.post(f"/v1/jobs/{job.id}/approve"), 409)
    server.stop()
    assert (is_pushed(site, job), approvals(site.client.get(job.id))) == (True, ["to publish, by dana"])


def test_a_repository_requires_approval_whatever_the_producer_knows(site):
    producer = site.fleet.new_client()
    job = held(site, producer, repo="guarded-start", publish="branch", approval="publish")
    assert job.attempts == ()
    assert site.fleet.cli("approve", job.id[:8]).stdout == f"{job.id} approved\n"
    site.fleet.await_job(job, lambda job: job.result and job.waiting.reason == "approval", 60)

    other = held(site, producer, repo="guarded-publish", publish="branch")
    assert (other.result.changed_files, is_pushed(site, job), is_pushed(site, other)) == (("new.txt",), False, False)

    async def approve_and_wait(job):
        async with AsyncClient(settings=site.client.settings) as client:
            await client.approve(job.id)
            return await client.wait(job.id, 60)

    assert [asyncio.run(approve_and_wait(each)).publication.state for each in (job, other)] == ["published"] * 2


def test_a_cancelled_publication_keeps_its_patch_and_is_retried_from_the_archive_with_no_agent(site):
    job = held(site, repo="app", publish="branch", approval="publish")
    with pytest.raises(Conflict):
        site.client.delete(job.id)
    assert site.client.cancel(job.id).publication.state == "cancelled"
    until(lambda: site.client.summary(job.id).archived, 60)

    assert site.client.retry(job.id).waiting.reason == "approval"
    site.client.approve(job.id)

    job = site.client.wait(job.id, 60)
    assert (job.publication.state, len(job.attempts)) == ("published", 1)
    assert git(site.origin, "show", f"{job.publication.commit}:new.txt").count("new") == 1000


def test_run_publishes_with_no_redis_at_all_and_exits_with_1_if_that_is_refused(bare_laptop, tmp_path):
    origin = make_repo(tmp_path / "origin", {"a.txt": "a\n"})
    hook = origin / ".git" / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\necho Not during the freeze; exit 1\n")
    hook.chmod(0o755)
    repos = {"app": {"url": str(origin), "allow_publish": True}}
    bare_laptop.configure(backends={"editor": agent("echo x > x.txt; echo done")}, repos=repos)

    refused = bare_laptop.cli("run", "task", "--repo", "app", "--publish", "branch")

    assert (refused.returncode, refused.stdout) == (1, "done\n"), refused.stderr
    assert "not published" in refused.stderr
    assert "Not during the freeze" in refused.stderr


def test_a_producer_of_the_first_release_reads_cancels_and_retries_such_jobs(site):
    jobs = [held(site, approval="start"), held(site, repo="app", publish="branch", approval="publish")]
    script = """if True:
        import json, sys, shunter
        client = shunter.Client(sys.argv[1])
        for job_id in sys.argv[2:]:
            print(json.dumps([client.get(job_id).state, client.cancel(job_id).state, client.retry(job_id).state]))
    """
    env = {"PYTHONPATH": released_producer(), "HOME": str(site.origin.parent)}
    command = [sys.executable, "-c", script, site.redis.url, *(job.id for job in jobs)]
    old = subprocess.run(command, env=env, cwd="/", capture_output=True, text=True)

    assert [json.loads(line)[:2] for line in old.stdout.splitlines()] == [["waiting", "cancelled"]] * 2, old.stderr
    for job in jobs:  # its retry is no way round the approval, and pays for no agent
        again = site.fleet.await_job(job, lambda job: job.waiting and job.waiting.reason == "approval", 60)
        assert again.attempts == job.attempts
        site.client.cancel(job.id)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"publish": "pr"}, "publish needs a repo"),
        ({"publish": "tag", "repo": "app"}, "'branch' or 'pr'"),
        ({"publish": "branch", "repo": "app", "access": "read-only"}, "nothing to publish"),
        ({"approval": "publish"}, "needs publish"),
        ({"publish": "branch", "repo": "closed"}, "allow_publish"),
        ({"publish": "pr", "repo": "app"}, "no forge"),
    ],
)
def test_what_cannot_be_published_is_refused_at_once(site, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        site.fleet.new_client().submit("task", **options)


@pytest.mark.parametrize(("repo", "cause"), [("closed", "allow_publish"), ("tokenless", "FORGE_TOKEN is not set")])
def test_the_worker_checks_its_own_settings_and_token_before_it_pays(site, repo, cause):
    hopeful = site.fleet.new_client(repos={repo: {"url": "x", "allow_publish": True, "forge": FORGE}})

    job = site.client.wait(hopeful.submit("task", repo=repo, publish="pr").id, 60)

    assert (job.state, job.publication, [attempt.exit_code for attempt in job.attempts]) == ("failed", None, [None])
    assert cause in job.error.message


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"repos": {"a": {"url": "x", "forge": FORGE}}, "backends": {"codex": {"pass_env": "FORGE_TOKEN"}}},
            "an agent",
        ),
        ({"repos": {"a": {"url": "x", "forge": FORGE, "verify_pass_env": "FORGE_TOKEN"}}}, "an agent"),
        ({"repos": {"a": {"url": "x", "forge": FORGE | {"token_env": "$(id)"}}}}, "name of an environment variable"),
        ({"repos": {"a": {"url": "x", "forge": FORGE | {"api_url": "git.example.com"}}}}, "https://"),
        ({"repos": {"a": {"url": "x", "forge": FORGE | {"project": "billing"}}}}, "acme/billing"),
    ],
)
def test_a_forge_that_cannot_work_or_whose_token_would_leak_is_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        Settings.model_validate(settings)


def test_doctor_names_a_token_that_is_missing(site):
    checks = json.loads(site.fleet.cli("doctor", "--json").stdout)["checks"]

    [check] = [check for check in checks if check["name"].endswith(" forge")]
    assert (check["name"], check["status"]) == ("tokenless forge", "error")
    assert "FORGE_TOKEN is not set" in check["detail"]
