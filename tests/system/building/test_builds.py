"""Merges and builds on real workers. A feature's description is its agent's script."""

import asyncio
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from shunter import AsyncClient, InvalidInput
from tests.support.agents import agent, held_until
from tests.support.api import caller, problem, serve
from tests.support.fleet import Fleet, categories
from tests.support.redis_server import RedisServer
from tests.support.repos import commit, git, make_repo
from tests.support.resumable_agent import TOKENS_A_CALL, resumable_agent
from tests.support.tools import released_producer
from tests.support.trackers import feature, tracker_data
from tests.support.waiting import until

# With no script, it mends what is asked of a merge: it keeps both sides, and removes what verify refuses.
OBEDIENT = agent(
    'prompt=$(cat); script=$(echo "$prompt" | sed -n "s/^run: //p")\n'
    "eval \"${script:-sed -i '/^[<=>]/d' shared.txt; rm -f left}\" || exit; echo done"
)
VERIFY = ["sh", "-c", "! test -e left || ! test -e right"]
NAMES = ("merges", "diamond", "failing", "growing", "clashing", "http", "capped")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    sources = {name: make_repo(folder / name, {"shared.txt": "base\n"}) for name in NAMES}
    repos = {name: {"url": str(path), "verify": VERIFY, "allow_publish": True} for name, path in sources.items()}
    with RedisServer() as redis, Fleet(folder / "fleet", redis) as fleet:
        dollar = resumable_agent([{"say": "Done"}], prices={"input": 10_000, "output": 0})
        backends = {"obedient": OBEDIENT, "dollar": dollar, "endless": resumable_agent(["sleep 600"])}
        fleet.start(backends=backends, chain=["obedient"], repos=repos, retry={"attempts": 2})
        yield SimpleNamespace(fleet=fleet, client=fleet.client, sources=sources)


def scripted(number, script, *dependencies, **changes):
    return feature(number, description=f"run: {script}", dependencies=[f"F{n:03}" for n in dependencies], **changes)


def write(folder, *features):
    path = folder / "tracker.json"
    path.write_text(json.dumps(tracker_data(*features)))
    return path


def edit(path, change):
    data = json.loads(path.read_text())
    change(data["features"])
    count = len(data["features"])
    data["validation_summary"] |= {"total_features": count, "total_tasks": count}
    path.write_text(json.dumps(data))


def statuses(path):
    return [each["status"] for each in json.loads(path.read_text())["features"]]


def states(build):
    return {each.id: each.state for each in build.features}


def job_ids(build):
    return {each.id: each.job_id for each in build.features}


def subjects(source, build):
    return git(source, "log", "--reverse", "--format=%s", f"main..{build.job.publication.branch}").splitlines()


def test_a_conflict_goes_to_the_agent_and_no_marker_gets_past(site):
    sides = [site.client.submit(f"run: echo {name} > shared.txt", repo="merges", access="edit") for name in "ab"]
    resolved = site.fleet.run("Join them", repo="merges", after=sides, merge=True)
    assert resolved.result.patch.endswith("-base\n+a\n+b\n")

    lazy = site.fleet.run(
        "run: echo \"$prompt\" | grep -q 'conflict i[n] shared.txt'", repo="merges", after=sides, merge=True
    )
    assert (lazy.result, categories(lazy)) == (None, [("obedient", "verify_failed")] * 2)
    followed = site.client.wait(site.client.follow_up(lazy.id, "run: true").id, 60)
    assert (followed.result, "conflict markers" in followed.error.message) == (None, True)

    reader = site.fleet.run("Look", repo="merges", after=sides, merge=True, access="read-only")
    assert (reader.error.category, reader.attempts[0].exit_code) == ("workspace", None)


def test_features_run_side_by_side_from_their_dependencies_on_one_commit(site, tmp_path):
    source = site.sources["diamond"]
    base = git(source, "rev-parse", "HEAD")
    path = write(
        tmp_path,
        scripted(4, "cat two three > four", 2, 3),
        scripted(1, f"touch {tmp_path}/began; " + held_until(tmp_path / "go", "echo 1 > shared.txt")),
        scripted(2, f"touch {tmp_path}/2; " + held_until(tmp_path / "3", "echo 2 > shared.txt; echo 2 > two"), 1),
        scripted(3, f"touch {tmp_path}/3; " + held_until(tmp_path / "2", "ls > three"), 1),
        scripted(5, "false", status="verified"),
    )
    plan = site.client.build(path, "diamond", dry_run=True)
    assert (set(states(plan).values()), site.client.list(repo="diamond")) == ({"planned", "done_before"}, [])

    stopped = site.fleet.spawn("build", path, "--repo", "diamond", "--publish", "branch")
    until(lambda: (tmp_path / "began").exists() and "in_progress" in statuses(path), 60)
    stopped.stop()
    commit(source, {"later.txt": "pushed meanwhile\n"})
    (tmp_path / "go").touch()
    assert site.client.wait_batch(plan.id, 90).succeeded

    build = site.client.build(path, "diamond", publish="branch")
    assert (build.succeeded, site.client.batch(build.id).total, build.job.result.base_commit) == (True, 5, base)
    assert [attempt.without_agent for attempt in build.job.attempts] == [True]
    assert subjects(source, build) == [f"F00{number}: Feature {number}" for number in (1, 2, 3, 4)]
    assert git(source, "show", f"{build.job.publication.branch}:four") == "2\nshared.txt\nthree"
    assert statuses(path) == ["completed"] * 4 + ["verified"]


def test_a_failure_blocks_only_its_dependents_and_a_second_run_completes_the_branch(site, tmp_path):
    source = site.sources["failing"]
    flaky = scripted(1, f"cat {tmp_path}/mended > one")
    path = write(tmp_path, flaky, scripted(2, "cp one two", 1), scripted(3, "echo 3 > three"))
    done = site.fleet.cli("build", path, "--repo", "failing", "--publish", "branch", "--json")
    first = site.client.get_build(json.loads(done.stdout)["id"])
    assert (done.returncode, first.missing, "Missing: F001, F002" in done.stderr) == (1, ("F001", "F002"), True)
    assert (statuses(path), first.job.result.changed_files) == (["failed", "blocked", "completed"], ("three",))

    (tmp_path / "mended").write_text("1\n")
    second = site.client.build(path, "failing", publish="branch", wait_timeout=90)
    assert (second.succeeded, job_ids(second)) == (True, job_ids(first))
    assert second.job.publication.branch == first.job.publication.branch
    assert subjects(source, second) == ["F003: Feature 3", "F001: Feature 1", "F002: Feature 2"]
    assert git(source, "diff", "--name-only", "main", second.job.publication.branch).split() == ["one", "three", "two"]


def test_an_edit_rebuilds_a_feature_and_the_base_moves_once_the_work_is_merged(site, tmp_path):
    source = site.sources["growing"]
    path = write(tmp_path, scripted(1, "echo 1 > one"), scripted(2, "cp one two", 1), scripted(3, "echo 3 > three"))
    first = site.client.build(path, "growing", wait_timeout=90)
    edit(path, lambda features: features[0].update(description="run: echo edited > one"))
    second = site.client.build(path, "growing", publish="branch", wait_timeout=90)
    assert [name for name, job in job_ids(second).items() if job == job_ids(first)[name]] == ["F003"]
    assert second.job.result.patch.count("+edited") == 2

    git(source, "merge", "--squash", second.job.publication.branch)
    tip = commit(source, {})
    edit(path, lambda features: features.append(scripted(4, "cp two four", 2)))
    third = site.client.build(path, "growing", publish="branch", wait_timeout=90)
    assert (third.job.result.base_commit, third.job.result.changed_files) == (tip, ("four",))
    assert subjects(source, third) == ["F004: Feature 4"]


def test_an_agent_mends_a_merge_that_conflicts_or_fails_verify(site, tmp_path):
    source = site.sources["clashing"]
    path = write(tmp_path, scripted(1, "echo a > shared.txt"), scripted(2, "echo b > shared.txt"))
    build = site.client.build(path, "clashing", publish="branch", wait_timeout=90)
    log = git(source, "log", "--patch", build.job.publication.branch)
    assert (len(subjects(source, build)), "<<<" in log, build.job.result.patch.endswith("+a\n+b\n")) == (2, False, True)

    edit(path, lambda features: features.extend([scripted(3, "echo 3 > left"), scripted(4, "echo 4 > right")]))
    build = site.client.build(path, "clashing", wait_timeout=90)
    assert [(attempt.without_agent, bool(attempt.error)) for attempt in build.job.attempts] == [
        (True, True),
        (False, False),
    ]
    assert build.job.result.changed_files == ("right", "shared.txt")


def test_the_cap_covers_the_whole_build_until_it_is_raised(site):
    tracker = tracker_data()
    options = {"chain": "dollar", "require_changes": False, "wait_timeout": 120}
    capped = site.client.build(tracker, "capped", max_cost_usd=1, **options)
    assert states(capped) == {"F001": "built", "F002": "failed"}
    assert "The build has cost $1.0000" in capped.features[1].detail
    raised = site.client.build(tracker, "capped", max_cost_usd=5, **options)
    assert (raised.succeeded, raised.usage.cost_usd) == (True, 2)


def test_agents_that_run_side_by_side_are_stopped_at_the_cap_together(site):
    tracker = tracker_data(feature(1), feature(2))
    build = site.client.build(tracker, "merges", chain="endless", max_tokens=2 * TOKENS_A_CALL - 1, wait_timeout=120)
    assert [site.client.get(job_id).error.category for job_id in job_ids(build).values()] == ["limit", "limit"]


def test_http_asyncio_and_a_producer_of_the_first_release_reach_the_same_build(site):
    tracker = tracker_data(scripted(1, "echo 1 > one"))
    with caller(serve(site.fleet)) as http:
        started = http.post("/v1/builds", json={"tracker": tracker, "repo": "http"})

        async def attach():
            async with AsyncClient(settings=site.client.settings) as client:
                return await client.build(tracker, "http", wait_timeout=90)

        build = asyncio.run(attach())
        assert (build.succeeded, build.job_id) == (True, started.json()["job_id"])
        assert http.get(started.headers["location"]).json() == build.model_dump(mode="json")
        problem(http.post("/v1/builds", json={"tracker": tracker}), 422)
        problem(http.get("/v1/builds/abcdef0123"), 404)

    script = "import sys, shunter; print(*(job.id for job in shunter.Client(sys.argv[1]).list()))"
    env = {"PYTHONPATH": released_producer(), "HOME": site.fleet.env["HOME"]}
    old = subprocess.run([sys.executable, "-c", script, site.fleet.redis.url], env=env, cwd="/", capture_output=True)
    assert build.job_id.encode() in old.stdout, old.stderr


@pytest.mark.parametrize(
    ("dependency", "options", "words"),
    [
        ([1], {}, "circular"),
        ([], {"repo": "nowhere"}, "nowhere"),
        ([], {"access": "read-only"}, "read-only"),
        ([], {"schema": {}}, "takes no schema"),
        ([], {"publish": "pr"}, "no forge"),
    ],
)
def test_a_bad_build_stores_nothing(site, dependency, options, words):
    before = site.client.ids()
    with pytest.raises(InvalidInput, match=words):
        site.client.build(tracker_data(scripted(1, "true", *dependency)), **{"repo": "merges"} | options)
    assert site.client.ids() == before


def test_on_one_machine_a_stopped_build_goes_on_at_the_next_run(laptop, tmp_path):
    source = make_repo(tmp_path / "source", {"shared.txt": "base\n"})
    held = scripted(2, f"touch {tmp_path}/began; " + held_until(tmp_path / "go", "cp one two"), 1)
    path = write(tmp_path, scripted(1, f"echo 1 >> {tmp_path}/paid; echo 1 > one"), held)
    stopped = laptop.configure(backends={"obedient": OBEDIENT}).spawn("build", path, "--repo", source)
    until((tmp_path / "began").exists, 60)
    stopped.stop()
    (tmp_path / "go").touch()
    done = laptop.cli("build", path, "--repo", source, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["job"]["result"]["changed_files"] == ["one", "two"]
    assert (tmp_path / "paid").read_text() == "1\n"
