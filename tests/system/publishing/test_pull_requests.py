"""Real workers publish to a real Gitea, through a proxy that can fail. The prompt is the agent's script."""

import threading
import time
from types import SimpleNamespace

import pytest

from tests.support.agents import agent, held_until
from tests.support.fleet import Fleet
from tests.support.forges import Answer, Proxy, json_answer
from tests.support.gitea import gitea
from tests.support.lost_workers import make_due
from tests.support.redis_server import RedisServer
from tests.support.repos import git
from tests.support.tools import program
from tests.support.trackers import feature, tracker_data
from tests.support.waiting import until

OBEDIENT = agent('eval "$(sed -n "s/^run: //p")"; echo done')
FILES = {"a.txt": "a\n", "b.txt": "b\n", ".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
VERIFY = ["sh", "-c", "! env | grep FORGE_TOKEN"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publishing")
    with gitea() as server, Proxy(server.url) as proxy, RedisServer() as redis:
        project = server.project(folder / "clone", FILES)
        with Fleet(folder / "fleet", redis, tools=[program("git-lfs")]) as fleet:
            fleet.env["FORGE_TOKEN"] = server.token
            repos = {"app": project.settings(through=proxy.url, verify=VERIFY)}
            fleet.start(backends={"obedient": OBEDIENT}, repos=repos)
            yield SimpleNamespace(fleet=fleet, client=fleet.client, project=project, proxy=proxy, redis=redis)


@pytest.fixture(autouse=True)
def _no_faults(site):
    yield
    site.proxy.interfere = None


def submit(site, script="echo new > new.txt", title="Change things", **options):
    return site.client.submit(f"{title}\nrun: {script}", **{"repo": "app", "publish": "pr"} | options)


def publish(site, *arguments, **options):
    return ended(site, submit(site, *arguments, **options))


def follow_up(site, job, script):
    return site.client.follow_up(job.id, f"And more\nrun: {script}")


def ended(site, job, state="succeeded"):
    job = site.client.wait(job.id, 90)
    assert job.state == state, job.error
    return job


def log_of(site, job):
    """The subjects of the commits on the job's branch that are not on main, oldest first."""
    site.project.git("fetch", "origin", "main")
    site.project.check_out(job.publication.branch)
    return site.project.git("log", "--reverse", "--format=%s", "origin/main..HEAD").splitlines()


def is_push(request):
    return request.path.endswith("/git-receive-pack")


def is_opening(request):
    return (request.method, request.path.rpartition("/")[2]) == ("POST", "pulls")


def test_a_job_ends_as_one_commit_and_a_pull_request_and_the_token_stays_with_the_worker(site):
    hooks = "mkdir -p .git/hooks; echo 'exit 1' > .git/hooks/pre-push; chmod +x .git/hooks/pre-push"
    main = site.project.tip("main")

    job = publish(site, f"env; {hooks}; git config user.name Agent; echo 2 >> a.txt; rm b.txt", "# Grow a")

    publication = job.publication
    [pull] = site.project.pulls(publication.branch)
    assert (publication.state, publication.branch, publication.base) == ("published", f"shunter/{job.id}", "main")
    assert (publication.url, publication.commit) == (pull["html_url"], site.project.tip(publication.branch))
    assert (pull["title"], log_of(site, job), site.project.tip("main")) == ("Grow a", ["Grow a"], main)
    assert site.project.git("show", "--format=%an", "--name-status").split() == ["Shunter", "M", "a.txt", "D", "b.txt"]
    for words in ("# Grow a", "2 files", "a.txt\nb.txt", "verify command passed", "backend obedient", "cost"):
        assert words in pull["body"]
    everything = [job.model_dump_json(), site.fleet.processes[-1].text, *(c.text for c in site.client.logs(job.id))]
    assert site.project.server.token not in "".join(everything)


def test_nobodys_words_mention_a_person_or_close_an_issue_even_once_merged(site):
    project = site.project
    project.server.call(
        "POST",
        "/admin/users",
        username="alice",
        email="a@example.com",
        password="made-up-Pass-1",
        must_change_password=False,
    )
    project.call("PUT", "/collaborators/alice", permission="read")
    issue, control = (project.call("POST", "/issues", title="Keep me open") for _ in range(2))
    words = f"Fixes #{issue['number']} @alice closes {issue['html_url']}"
    script = f"echo x > 'closes #{issue['number']} @alice'; printf '%s\\n' '```' '{words}' '/close'"

    job = publish(site, script, words)
    project.merge(job.publication.number, "merge")

    # Gitea works through these in order, so once it has acted on plain words it has also seen the job's.
    project.call("POST", f"/issues/{control['number']}/comments", body="@alice")
    git(project.check_out("main"), "commit", "--allow-empty", "-m", f"Fixes #{control['number']}")
    project.git("push", "origin", "HEAD:main")
    until(lambda: project.call("GET", f"/issues/{control['number']}")["state"] == "closed", 60, every=0.2)
    notified = until(lambda: project.server.call("GET", "/notifications?sudo=alice"), 60, every=0.2)
    assert [note["subject"]["html_url"] for note in notified] == [control["html_url"]]
    assert project.call("GET", f"/issues/{issue['number']}")["state"] == "open"
    assert not project.call("GET", f"/issues/{issue['number']}/timeline")


@pytest.mark.parametrize("passed_on", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("is_the_moment", [is_push, is_opening], ids=["the push", "the API call"])
def test_a_worker_that_is_killed_leaves_one_branch_and_one_pull_request(site, is_the_moment, passed_on):
    victim = site.fleet.processes[-1]
    killed = threading.Event()

    def kill(request, forward):
        if killed.is_set() or not is_the_moment(request):
            return forward()
        if passed_on:
            forward()
        victim.kill()
        killed.set()
        return None

    site.proxy.interfere = kill
    job = submit(site)
    assert killed.wait(90)
    for line in site.redis.raw.smembers("shunter:outboxes"):
        make_due(site.redis.raw, line, job.id)
    site.fleet.worker()
    job = ended(site, job)

    [pull] = site.project.pulls(job.publication.branch)
    assert (job.publication.url, job.publication.commit) == (pull["html_url"], pull["head"]["sha"])
    assert (log_of(site, job), len(job.attempts)) == (["Change things"], 1)
    assert job.publication.attempts >= 2


def test_an_outage_and_a_rate_limit_are_waited_out_with_no_second_agent(site):
    faults = {is_push: Answer(503), is_opening: json_answer(429, {"message": "slow down"}, {"retry-after": "4"})}
    opened_at = []

    def fail_once(request, forward):
        if is_opening(request):
            opened_at.append(time.monotonic())
        matching = [is_it for is_it in faults if is_it(request)]
        return faults.pop(matching[0]) if matching else forward()

    site.proxy.interfere = fail_once
    job = submit(site)
    waiting = site.fleet.await_job(job, lambda job: job.waiting and "429: slow down" in job.waiting.detail, 90)
    assert (waiting.waiting.reason, waiting.publication.state) == ("publication", "pending")
    assert waiting.publication.commit
    job = ended(site, job)

    assert opened_at[1] - opened_at[0] >= 4
    assert (len(job.attempts), len(site.project.pulls(job.publication.branch)), job.publication.detail) == (1, 1, "")


def test_a_rejected_push_fails_the_job_with_its_patch_and_a_retry_only_publishes(site):
    site.project.call("POST", "/branch_protections", rule_name="shunter/*", enable_push=False)
    first = submit(site)
    later = submit(site, "echo later > later.txt", after=[first.id], publish="branch")
    waited = site.fleet.cli("wait", first.id)
    failed = ended(site, first, "failed")
    site.project.call("DELETE", "/branch_protections/shunter%2F*")

    assert (waited.returncode, "not published" in waited.stderr) == (1, True)
    assert "protected" in waited.stderr, waited.stderr
    assert (failed.publication.state, failed.result.changed_files) == ("failed", ("new.txt",))
    assert site.client.ids(publication="failed") == [first.id]
    assert "publications" in [finding.key for finding in site.client.findings()]
    assert site.client.overview().failed_publications == 1

    site.client.retry(first.id)
    job = ended(site, first)
    assert (job.publication.state, len(job.attempts), site.client.ids(publication="failed")) == ("published", 1, [])

    # The job after it resumes, and its branch has the whole patch.
    later = ended(site, later)
    assert (later.publication.url, site.project.pulls(later.publication.branch)) == (None, [])
    assert log_of(site, later) == ["Change things"]
    assert site.project.git("show", "--format=", "--name-only").split() == ["later.txt", "new.txt"]


def test_a_pull_request_that_was_closed_before_it_was_recorded_stays_closed(site):
    def close_it(request, forward):
        answer = forward()
        if not is_opening(request):
            return answer
        site.project.close(site.project.call("GET", "/pulls?sort=newest&limit=1")[0]["number"])
        return None

    site.proxy.interfere = close_it
    job = publish(site)

    assert [pull["state"] for pull in site.project.pulls(job.publication.branch)] == ["closed"]
    assert "already closed" in job.publication.detail


def test_follow_ups_add_to_the_same_pull_request_on_top_of_peoples_commits(site, tmp_path):
    project = site.project
    first = publish(site)
    branch = first.publication.branch
    project.push_commit(branch, {"before.txt": "a person's\n"})

    second = follow_up(
        site, first, f"touch {tmp_path}/started; {held_until(tmp_path / 'go', 'cp before.txt copy.txt')}"
    )
    until((tmp_path / "started").exists, 60)
    project.push_commit(branch, {"meanwhile.txt": "a person's\n"})
    (tmp_path / "go").touch()
    second = ended(site, second)

    assert (second.publication.url, second.publication.commit) == (first.publication.url, project.tip(branch))
    assert log_of(site, second) == ["Change things", "change", "change", "And more"]
    assert (second.result.changed_files, "had moved" in second.publication.detail) == (("copy.txt",), True)

    third = follow_up(site, second, f"touch {tmp_path}/again; {held_until(tmp_path / 'on', 'echo agent > new.txt')}")
    until((tmp_path / "again").exists, 60)
    theirs = project.push_commit(branch, {"new.txt": "a person's\n"})
    (tmp_path / "on").touch()

    assert "conflicts with that: new.txt" in ended(site, third, "failed").error.message
    assert (project.tip(branch), len(project.pulls(branch))) == (theirs, 1)


def test_a_follow_up_is_not_paid_for_while_its_pull_request_is_closed_and_gets_a_new_one_after_a_merge(site):
    first = publish(site, "echo 1 > merged.txt")
    site.project.close(first.publication.number)

    refused = ended(site, follow_up(site, first, "echo 2 >> merged.txt"), "failed")
    assert f"{first.publication.url} is closed" in refused.error.message
    assert [attempt.exit_code for attempt in refused.attempts] == [None]

    site.project.call("PATCH", f"/pulls/{first.publication.number}", state="open")
    site.project.merge(first.publication.number)
    job = ended(site, site.client.retry(refused.id))
    assert (job.publication.branch, log_of(site, job)) == (f"shunter/{job.id}", ["And more"])
    assert (site.project.clone / "merged.txt").read_text() == "1\n2\n"
    assert job.publication.number > first.publication.number


def test_a_follow_up_of_a_deleted_branch_goes_on_only_once_the_base_has_its_work(site):
    first = publish(site, "echo 1 > bare.txt", publish="branch")
    site.project.check_out(first.publication.branch)
    site.project.git("push", "origin", "--delete", first.publication.branch)

    refused = ended(site, follow_up(site, first, "echo 2 >> bare.txt"), "failed")
    assert f"{first.publication.branch} has been deleted" in refused.error.message

    site.project.git("push", "origin", "HEAD:main")
    job = ended(site, site.client.retry(refused.id))
    assert (job.publication.branch, log_of(site, job)) == (f"shunter/{job.id}", ["And more"])
    assert (site.project.clone / "bare.txt").read_text() == "1\n2\n"


def test_a_later_run_of_a_build_updates_its_pull_request_and_keeps_a_persons_words(site, tmp_path):
    features = [
        feature(1, description="run: echo 1 > one"),
        feature(2, description=f"run: cp {tmp_path}/two . || exit"),
    ]

    def build():
        job = site.client.build(tracker_data(*features), "app", publish="pr", wait_timeout=90).job
        [pull] = site.project.pulls(job.publication.branch)
        return job.publication, pull

    _, first = build()
    assert "### Missing" in first["body"]
    site.project.call("PATCH", f"/pulls/{first['number']}", body=f"Look here\n{first['body']}\nand here")
    (tmp_path / "two").write_text("2\n")
    features.append(feature(3, description="run: echo 3 > three"))

    _, second = build()
    assert (second["number"], second["title"]) == (first["number"], first["title"].replace("2", "3"))
    assert (second["body"][:9], "### Missing" in second["body"], second["body"][-8:]) == (
        "Look here",
        False,
        "and here",
    )

    site.project.call("PATCH", f"/pulls/{first['number']}", body="All mine")
    features.append(feature(4, description="run: echo 4 > four"))
    publication, third = build()
    assert (third["body"], "was not updated" in publication.detail) == ("All mine", True)


def test_a_persons_branch_of_the_same_name_is_left_alone(site):
    job = site.fleet.await_job(submit(site, approval="publish"), "waiting", 60)
    theirs = site.project.push_commit(job.publication.branch, {"theirs.txt": "x\n"}, start="main")

    site.client.approve(job.id)

    assert "someone else's commits" in ended(site, job, "failed").error.message
    assert site.project.tip(job.publication.branch) == theirs


def test_an_empty_patch_opens_nothing_and_says_so(site):
    job = publish(site, "true", approval="publish")

    assert (job.publication.state, job.publication.branch, job.publication.url) == ("empty", None, None)
    assert site.project.tip(f"shunter/{job.id}") == ""
    assert "changed nothing" in site.fleet.cli("wait", job.id).stderr


def test_a_large_file_is_committed_as_a_pointer_and_its_data_is_uploaded(site):
    site.project.push_commit("release/1", {"release.txt": "1\n"}, start="main")

    job = publish(site, "printf 'big\\0data' > model.bin", ref="release/1")

    [pull] = site.project.pulls(job.publication.branch)
    assert pull["base"]["ref"] == "release/1"
    assert git(site.project.check_out(job.publication.branch), "show", "HEAD:model.bin").startswith("version https://")
    data = site.project.server.api.get(f"/repos/{site.project.name}/media/model.bin?ref={job.publication.commit}")
    assert data.content == b"big\0data"

    site.project.merge(pull["number"])
    later = publish(site, ref="refs/heads/release/1", after=[job.id])
    assert later.result.changed_files == ("new.txt",)  # the merged pointer is known for the earlier job's data


def test_run_publishes_with_the_embedded_redis_and_the_sandbox_on(site, laptop):
    (laptop.bin / "bwrap").symlink_to(program("bwrap"))
    laptop.configure(backends={"obedient": OBEDIENT}, repos={"app": site.project.settings()})
    token = {"FORGE_TOKEN": site.project.server.token}

    done = laptop.cli("run", "run: echo x > x.txt", "--repo", "app", "--publish", "pr", "--sandbox", env=token)

    [job] = laptop.client.list()
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    assert site.project.pulls(job.publication.branch)[0]["html_url"] in done.stderr
