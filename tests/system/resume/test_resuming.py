"""What an attempt goes on from. The agent is scripted, and most cases share one worker."""

import json

import pytest

from tests.support.agents import QUOTA, agent, fails
from tests.support.api import caller, serve
from tests.support.fleet import Fleet, categories
from tests.support.lost_workers import lose
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo
from tests.support.resumable_agent import TOKENS_A_CALL, resumable_agent
from tests.support.resuming import checkpoint_keys, continuations
from tests.support.waiting import until

EDIT = "echo one > one.txt; echo edited"
LIMITED = {"fail": "API Error: 429 Too many requests"}
CRASH = {"fail": "Segmentation fault"}
OVERFLOW = {"fail": "Prompt is too long"}
NO_CREDIT = {"fail": "Credit balance is too low"}
RESUMED = ("resumed", "from the checkpoint of attempt 1")
SECRET = "made-up-secret-value"

BACKENDS = {
    "limited": resumable_agent([EDIT, LIMITED], ["echo two > two.txt"]),
    "limited-often": resumable_agent([EDIT, LIMITED], [LIMITED], [LIMITED], [LIMITED], []),
    "crashing": resumable_agent([EDIT, CRASH], [CRASH], [CRASH], []),
    "overflowing": resumable_agent([EDIT, LIMITED], [], env={"REFUSES_TO_RESUME": OVERFLOW["fail"]}),
    "overflowing-later": resumable_agent([EDIT, LIMITED], ["true", OVERFLOW], []),
    "refusing": resumable_agent([EDIT, LIMITED], [], env={"REFUSES_TO_RESUME": "No conversation found"}),
    "searching": resumable_agent([{"search": "q"}, LIMITED], []),
    "wrong": resumable_agent([{"say": '{"prompt": 1}'}], []),
    "careless": resumable_agent([EDIT], ["echo two > two.txt"]),
    # A file is moved in whole, or the checkpoint of the step before might catch it half written.
    "huge": resumable_agent([EDIT, "yes | head -c 300000 > ../big; mv ../big .", LIMITED], []),
    "leaking": resumable_agent([EDIT, "echo $A_TOKEN > ../leak.txt; mv ../leak.txt ."], [], env={"A_TOKEN": SECRET}),
    "linking": resumable_agent(['echo private > ../canary; ln -sf "$PWD/../canary" $TRANSCRIPT', LIMITED], []),
    "stashing": resumable_agent([EDIT, LIMITED], ["git stash -u", LIMITED], []),
    "branching": resumable_agent([EDIT, LIMITED], ["git add .; git commit -m x; git checkout HEAD~", LIMITED], []),
    "stopping": resumable_agent([EDIT, {"fail": "Output blocked by content filtering policy"}], []),
    "broke": resumable_agent([EDIT, NO_CREDIT], []),
    "broke-too": resumable_agent([EDIT, NO_CREDIT], []),
    "other-account": resumable_agent([]),
    "spent": agent(f"echo one > one.txt; echo working; {QUOTA}"),
    "spent-too": agent(f"echo one > one.txt; {QUOTA}"),
    "flaky": agent(f"echo one > one.txt; echo working; {fails('API Error: 529 Overloaded')}", "cat; ls"),
    "echo": agent("cat; ls"),
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with RedisServer() as redis, Fleet(tmp_path_factory.mktemp("resuming") / "fleet", redis) as fleet:
        url = str(make_repo(fleet.folder / "source", {"README": "text\n"}))
        fleet.start(
            backends=BACKENDS,
            repos={"r": {"url": url}, "checked": {"url": url, "verify": ["cat", "one.txt", "two.txt"]}},
            retry={"attempts": 5, "backoff_seconds": 0.01},
            limits={"checkpoint_bytes": 200_000},
        )
        yield fleet


def run(fleet, chain, **options):
    job = fleet.run("The task", chain=chain, access="edit", **options)
    assert job.state == "succeeded", job.error
    return job


def seen(job):
    return json.loads(job.result.text)


@pytest.mark.parametrize("repo", ["r", None])
def test_a_retry_goes_on_with_the_conversation_and_the_files(shared, repo):
    job = run(shared, "limited", repo=repo)
    assert (seen(job)["history"], seen(job)["files"][-2:]) == (["The task", "edited"], ["one.txt", "two.txt"])
    assert "The task" not in seen(job)["prompt"]
    assert ([attempt.resumed_from for attempt in job.attempts], continuations(job)) == ([None, 1], [RESUMED])
    assert job.result.changed_files == (("one.txt", "two.txt") if repo else ())


def test_without_resume_every_attempt_starts_clean_and_nothing_is_kept(shared):
    job = run(shared, "limited", repo="r", resume=False)
    assert (seen(job)["history"], seen(job)["prompt"], job.result.changed_files) == ([], "The task", ("two.txt",))
    assert (continuations(job), checkpoint_keys(shared, job), job.features) == ([], [], ("resume",))


def test_work_from_before_the_interruption_counts_as_a_change(shared):
    job = run(shared, "limited-often", repo="r", require_changes=True)
    assert ([attempt.resumed_from for attempt in job.attempts], job.result.changed_files) == (
        [None, 1, 1, 1, 1],
        ("one.txt",),
    )


def test_a_search_from_before_the_interruption_counts(shared):
    job = shared.client.wait(shared.client.search("query", chain="searching").id, 60)
    assert categories(job) == [("searching", "rate_limit"), ("searching", None)]


def test_a_command_resumes_on_fakeredis(bare_laptop):
    done = bare_laptop.configure(backends={"a": BACKENDS["limited"]}).cli("run", "The task", "--access", "edit")
    assert json.loads(done.stdout)["history"] == ["The task", "edited"], done.stderr
    assert RESUMED[1] in done.stderr


def test_a_rejected_answer_is_mended_in_the_same_conversation(shared):
    job = run(shared, "wrong", schema={"type": "object", "properties": {"prompt": {"type": "string"}}})
    assert (job.result.data["history"], job.attempts[1].resumed_from) == (["The task"], 1)
    assert "is not of type 'string'" in job.result.data["prompt"]


def test_a_failed_verify_is_mended_in_the_same_conversation(shared):
    job = run(shared, "careless", repo="checked")
    assert categories(job) == [("careless", "verify_failed"), ("careless", None)]
    assert "two.txt: No such file" in seen(job)["prompt"]
    assert "NOT applied" not in seen(job)["prompt"]
    assert job.result.changed_files == ("one.txt", "two.txt")


@pytest.mark.parametrize(
    ("backend", "attempts", "reason"),
    [
        ("crashing", 4, "failed twice without progress"),
        ("overflowing", 2, "overflowed its context"),
        ("overflowing-later", 3, "overflowed its context"),
        ("refusing", 2, "was refused (No conversation found"),
        ("linking", 2, "has no checkpoint"),
    ],
)
def test_a_session_that_cannot_go_on_starts_afresh_and_says_so(shared, backend, attempts, reason):
    job = shared.run("The task", chain=backend, repo="r", access="edit")
    event, detail = continuations(job)[-1]
    assert (event, reason in detail, len(job.attempts)) == ("started_afresh", True, attempts), detail
    assert job.attempts[-1].resumed_from is None
    assert (seen(job)["history"], seen(job)["files"], seen(job)["prompt"]) == ([], ["README"], "The task")


@pytest.mark.parametrize(
    ("plans", "resumed_from", "state"),
    [
        (([EDIT, CRASH], [CRASH], [CRASH], []), [None, 1, 1, None], "succeeded"),
        (([EDIT, CRASH], [EDIT, CRASH], [EDIT, OVERFLOW], []), [None, 1, 2, None], "succeeded"),
        (([EDIT, CRASH], [CRASH]), [None, 1, 1, None], "failed"),
        (([EDIT, CRASH], [CRASH], [EDIT, CRASH], []), [None, 1, 1], "failed"),
    ],
    ids=["no progress", "overflow", "only once", "not after progress"],
)
def test_a_spent_session_gets_its_fresh_start_at_the_default_number_of_tries(fleet, plans, resumed_from, state):
    fleet.start(backends={"a": resumable_agent(*plans)})
    job = fleet.run("The task", access="edit")
    assert ([attempt.resumed_from for attempt in job.attempts], job.state) == (resumed_from, state)


def test_a_checkpoint_over_the_cap_is_noted_and_the_job_goes_on(shared):
    job = run(shared, "huge", repo="r")
    assert "larger than limits.checkpoint_bytes" in job.attempts[0].checkpoint_error
    assert "limits.checkpoint_bytes" in shared.cli("show", job.id).stdout
    assert "big" not in seen(job)["files"]


def test_a_withheld_secret_is_in_no_checkpoints_files(shared):
    job = run(shared, "leaking", repo="r")
    assert categories(job) == [("leaking", "verify_failed"), ("leaking", None)]
    assert "the value of A_TOKEN" in job.attempts[0].checkpoint_error
    assert "leak.txt" not in seen(job)["files"]
    assert SECRET not in job.model_dump_json()


@pytest.mark.parametrize("backend", ["stashing", "branching"])
def test_work_that_is_set_aside_in_git_is_not_lost_to_a_checkpoint(shared, backend):
    job = run(shared, backend, repo="r")
    assert "only in a stash or on another branch" in job.attempts[1].checkpoint_error
    assert (job.attempts[2].resumed_from, job.result.changed_files) == (1, ("one.txt",))


def test_another_backend_of_the_same_cli_resumes(shared):
    job = run(shared, "broke,other-account", repo="r")
    assert (job.attempts[1].resumed_from, job.result.changed_files) == (1, ("one.txt",))


def test_an_operators_retry_starts_afresh_after_unwanted_work(shared):
    failed = shared.run("The task", chain="stopping", repo="r", access="edit")
    job = shared.client.wait(shared.client.retry(failed.id).id, 60)
    assert continuations(job) == [("started_afresh", "an operator retried the job, and attempt 1 had ended as refused")]
    assert seen(job)["files"] == ["README"]


def test_an_operators_retry_resumes_after_an_interruption(shared):
    failed = shared.run("The task", chain="limited", repo="r", access="edit", max_tokens=TOKENS_A_CALL)
    assert failed.error.category == "limit"
    job = shared.client.wait(shared.client.retry(failed.id).id, 60)
    assert job.attempts[1].resumed_from == 1


def test_a_fallback_starts_clean_unless_it_is_handed_over(shared):
    job = run(shared, "spent-too,echo", repo="r")
    assert (job.result.text, continuations(job)) == ("The taskREADME", [])


@pytest.mark.parametrize(
    ("chain", "repo", "step", "cause"),
    [
        ("broke-too,echo", "r", f"ran: {EDIT}", "quota"),
        ("spent,echo", None, "said: working", "quota"),
        ("flaky", "r", "said: working", "overloaded"),
    ],
)
def test_a_handover_gives_the_files_and_a_note(shared, chain, repo, step, cause):
    job = run(shared, chain, repo=repo, handover=True)
    assert (continuations(job), job.attempts[1].resumed_from) == ([("handed_over", RESUMED[1])], None)
    for part in ("The task", f"Why it stopped: {cause}", f"- {step}", "The files that it touched:\n- one.txt"):
        assert part in job.result.text
    assert job.result.text.endswith("one.txt")
    assert job.result.changed_files == (("one.txt",) if repo else ())


@pytest.mark.parametrize("part", ["", ":session", ":files"])
def test_a_damaged_checkpoint_starts_afresh_and_says_so(shared, part):
    failed = shared.run("The task", chain="limited", repo="r", access="edit", max_tokens=TOKENS_A_CALL)
    shared.redis.raw.setrange(f"shunter:part:{failed.id}:checkpoint:claude{part}", 10, "damage")
    job = shared.client.wait(shared.client.retry(failed.id).id, 60)
    assert continuations(job) == [("started_afresh", "the checkpoint is damaged")]


def test_a_secret_in_a_session_is_masked_by_a_worker_that_never_had_it(fleet):
    first = fleet.start(
        backends={"a": resumable_agent(["echo $A_TOKEN", "sleep 600"], env={"A_TOKEN": SECRET})}, drain_seconds=0
    )
    job = fleet.client.submit("The task")
    until(lambda: checkpoint_keys(fleet, job), 60)
    first.stop()
    fleet.start(backends={"a": resumable_agent([])})
    job = fleet.client.wait(job.id, 60)

    assert categories(job) == [("a", "interrupted"), ("a", None)]
    assert seen(job)["history"][:2] == ["The task", "[redacted]"]
    with caller(serve(fleet)) as api:
        paths = (f"/v1/jobs/{job.id}", f"/v1/jobs/{job.id}/logs", "/v1/jobs")
        assert not any(SECRET in api.get(path).text for path in paths)


def test_a_killed_workers_spending_counts_against_the_cap_and_the_day(fleet):
    first = fleet.start(backends={"a": resumable_agent(["true", "sleep 600"])})
    job = fleet.client.submit("The task", max_tokens=2 * TOKENS_A_CALL)
    fleet.await_job(
        job, lambda job: job.attempts and job.attempts[0].usage and job.attempts[0].usage.input_tokens > 100
    )
    lose(fleet, first)
    fleet.worker()
    job = fleet.client.wait(job.id, 60)

    assert (categories(job), job.error.category) == ([("a", "worker_lost")], "limit")
    [day] = fleet.client.usage()
    assert day.input_tokens + day.output_tokens == job.attempts[0].usage.total_tokens == 2 * TOKENS_A_CALL


def test_a_killed_command_is_handed_over(fleet):
    first = fleet.start(backends={"a": agent("echo one > one.txt; echo working; sleep 600", "cat; ls")})
    job = fleet.client.submit("The task", handover=True, access="edit")
    until(lambda: checkpoint_keys(fleet, job), 60)
    lose(fleet, first)
    fleet.worker()
    answer = fleet.client.wait(job.id, 60).result.text
    assert "Why it stopped: worker_lost" in answer
    assert answer.endswith("one.txt")
