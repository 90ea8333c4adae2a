"""Jobs on a repository, with real git and scripted agents."""

import json

from tests.support.agents import ANSWER, HANG, NOTHING, agent, held_until
from tests.support.fleet import categories
from tests.support.redis_server import free_port
from tests.support.repos import commit, git, make_repo
from tests.support.waiting import until


def start(fleet, backends, repo=None, **settings):
    source = make_repo(fleet.folder / "source", {"a.txt": "one\n", "sub/b.txt": "b\n"})
    fleet.start(backends=backends, repos={"r": {"url": str(source), **(repo or {})}}, **settings)
    return source


def test_verify_fails_once_and_the_next_attempt_gets_its_output_and_the_rejected_patch(fleet):
    verify = ["sh", "-c", "touch cache; grep -q right a.txt || { echo expected right; exit 3; }"]
    source = start(fleet, {"a": agent("echo wrong > a.txt; echo done", "echo right >> a.txt; cat")}, {"verify": verify})
    job = fleet.run("Fix it", repo="r", access="edit")
    assert categories(job) == [("a", "verify_failed"), ("a", None)]
    assert "exited with 3" in job.attempts[0].error.message
    assert "\nexpected right\n" in job.result.text
    assert "\n+wrong" in job.result.text
    assert (job.result.changed_files, job.result.base_commit) == (("a.txt",), git(source, "rev-parse", "HEAD"))
    assert "wrong" not in job.result.patch


def test_a_verify_that_hangs_is_ended_and_one_that_is_missing_is_not_paid_for_again(fleet):
    source = make_repo(fleet.folder / "source", {"a.txt": ""})
    repos = {
        "slow": {"url": str(source), "verify": ["sleep", "600"], "verify_timeout_seconds": 0.2},
        "absent": {"url": str(source), "verify": ["no-such-program"]},
    }
    fleet.start(backends={"a": agent("echo x > a.txt; echo done")}, repos=repos, retry={"attempts": 2})
    assert categories(fleet.run(repo="slow")) == [("a", "verify_failed")] * 2
    job = fleet.run(repo="absent")
    assert (categories(job), "+x" in job.attempts[0].patch) == ([("a", "workspace")], True)


def test_require_changes_fails_a_run_that_only_says_done(fleet):
    start(fleet, {"a": agent(ANSWER)}, retry={"attempts": 1})
    job = fleet.run(repo="r", require_changes=True)
    assert (job.error.category, job.access) == ("verify_failed", "edit")
    assert fleet.run(repo="r").result.patch == ""


def test_every_attempt_starts_from_the_commit_that_the_first_one_saw(fleet):
    gate = fleet.folder / "gate"
    source = start(fleet, {"a": agent(held_until(gate, NOTHING), "cat a.txt")})
    job = fleet.await_job(fleet.client.submit("p", repo="r", ref="main"), lambda job: job.base_commit)
    commit(source, {"a.txt": "two\n"})
    assert fleet.client.wait(fleet.client.submit("p", repo="r", ref="nope").id, 60).error.category == "workspace"
    gate.touch()
    assert fleet.client.wait(job.id, 60).result.text == "one"
    assert fleet.run(repo="r").result.text == "two"


def test_a_bad_ref_and_an_unreachable_remote_give_clear_errors_and_run_no_agent(fleet):
    source = make_repo(fleet.folder / "source", {"a.txt": ""})
    repos = {"r": {"url": str(source)}, "gone": {"url": f"http://me:made-up-password@127.0.0.1:{free_port()}/r.git"}}
    fleet.start(backends={"a": agent(ANSWER), "b": agent(ANSWER)}, repos=repos)
    bad_ref, unreachable = fleet.run(repo="r", ref="nope"), fleet.run(repo="gone")
    assert (categories(bad_ref), categories(unreachable)) == ([("a", "workspace")], [("a", "workspace")] * 3)
    assert "nope" in bad_ref.error.message
    assert "connect" in unreachable.error.message.lower()
    assert "made-up-password" not in unreachable.model_dump_json()
    unknown = fleet.cli("submit", "p", "--repo", "rr")
    assert (unknown.returncode, "Unknown repo: 'rr'. Valid repos: gone, r" in unknown.stderr) == (2, True)


def test_a_job_starts_from_its_one_predecessors_patch_and_is_shown_those_of_several(fleet):
    backends = {"add": agent("echo $JOB_ID >> a.txt; echo added"), "read": agent("cat a.txt; cat")}
    source = start(fleet, backends)
    first = fleet.run(repo="r", chain=["add"])
    commit(source, {"a.txt": "moved on\n"})
    second = fleet.run(repo="r", chain=["add"], after=[first.id])
    assert f" one\n+{first.id}\n+{second.id}\n" in second.result.patch
    assert fleet.run(repo="r", chain=["read"], after=[second.id]).result.text.startswith(
        f"one\n{first.id}\n{second.id}\n"
    )
    shown = fleet.run(repo="r", chain=["read"], after=[first.id, second.id]).result.text
    assert shown.startswith("one\n===")
    assert first.result.patch.strip() in shown
    assert second.result.patch.strip() in shown


def test_fifty_jobs_at_once_each_get_their_own_checkout_and_leave_none(fleet):
    gate = fleet.folder / "gate"
    script = f"echo $JOB_ID >> a.txt; touch {gate}-$JOB_ID; until [ -e {gate} ]; do sleep 1; done; echo ok"
    start(fleet, {"a": agent(script)}, concurrency=50)
    jobs = fleet.client.submit_many(["p"] * 50, repo="r")
    until(lambda: len(list(fleet.folder.glob("gate-*"))) == 50, 180)
    gate.touch()
    for job in jobs:
        assert fleet.client.wait(job.id, 90).result.patch.endswith(f" one\n+{job.id}\n")
    assert not list((fleet.folder / "tmp").rglob("work-*"))


def test_a_cancelled_attempt_keeps_its_partial_patch_but_not_its_checkout(fleet):
    start(fleet, {"a": agent(f"echo half > new.txt; echo started; {HANG}")})
    job = fleet.client.submit("p", repo="r")
    until(lambda: list(fleet.client.logs(job.id)))
    fleet.client.cancel(job.id)
    fleet.client.wait(job.id, 60)
    shown = fleet.cli("show", job.id, "--patch")
    assert ("+half" in shown.stdout, "partial patch of attempt 1" in shown.stderr) == (True, True)
    assert not list((fleet.folder / "tmp").rglob("work-*"))


def test_run_takes_a_local_path_without_touching_it_and_apply_brings_the_change_back(laptop):
    source = make_repo(laptop.folder / "source", {"a.txt": "one\n", "sub/b.txt": "b\n"})
    (source / "sub" / "b.txt").write_text("uncommitted\n")
    script = r"cat sub/b.txt; echo two >> a.txt; printf 'caf\351\r\n' > latin.txt; printf '\0\1' > blob"
    laptop.configure(backends={"a": agent(script)})
    before = {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}

    done = laptop.cli("run", "p", "--repo", "source", "--access", "edit", "--json")
    job = json.loads(done.stdout)
    assert (job["result"]["text"], "uncommitted changes" in done.stderr) == ("b", True)
    assert {path: path.read_bytes() for path in source.rglob("*") if path.is_file()} == before

    (source / "a.txt").write_text("conflicting\n")
    refused = laptop.cli("apply", job["id"], "--repo", source)
    assert (refused.returncode, "does not apply" in refused.stderr, (source / "blob").exists()) == (2, True, False)
    git(source, "checkout", "a.txt")
    assert laptop.cli("apply", job["id"], cwd=source / "sub").returncode == 0
    applied = [(source / name).read_bytes() for name in ("a.txt", "latin.txt", "blob")]
    assert applied == [b"one\ntwo\n", b"caf\xe9\r\n", b"\0\1"]
    assert "already applied" in laptop.cli("apply", job["id"], cwd=source).stderr
