"""One real worker and scripted agents."""

import json
from datetime import timedelta

import pytest

from shunter import InvalidInput
from tests.support.agents import ANSWER, ECHO, HANG, LOGGED_OUT, NOTHING, REFUSED, agent, fails, held_until
from tests.support.fleet import categories
from tests.support.waiting import until


def test_a_failed_job_names_what_each_backend_said_and_can_be_retried(fleet):
    worker = fleet.start(
        backends={"a": agent("echo lost my place >&2"), "b": agent(*[LOGGED_OUT] * 3, ANSWER)}, retry={"attempts": 2}
    )
    job = fleet.run()
    assert categories(job) == [("a", "empty_output"), ("a", "empty_output"), ("b", "auth")]
    assert (job.state, job.result, job.error.category) == ("failed", None, "auth")
    assert "a (empty_output): Empty response" in job.error.message
    assert "b (auth): 401 Unauthorized" in job.error.message
    assert job.attempts[0].stderr_tail == "lost my place\n"

    failure = until(lambda: [line for line in worker.events if line["event"] == "attempt_failed"])[0]
    assert failure == failure | {"job_id": job.id, "attempt": 1, "backend": "a", "stderr": "lost my place\n"}
    groups = {(group.category, group.backend): group for group in fleet.client.errors()}
    assert (groups["empty_output", "a"].count, groups["auth", "b"].example_job) == (2, job.id)
    assert fleet.client.ids(category="auth", backend="a") == [job.id]

    fleet.client.resume("b")
    job = fleet.client.wait(fleet.client.retry(job.id, chain=["b"]).id, 60)
    assert (job.state, job.error, len(job.attempts)) == ("succeeded", None, 4)


def test_a_refusal_is_not_paid_for_again_on_another_backend(fleet):
    fleet.start(backends={"a": agent(REFUSED), "b": agent(ANSWER)})
    assert categories(fleet.run()) == [("a", "refused")]


def test_an_attempt_gets_an_empty_folder_the_exact_prompt_and_few_variables(fleet):
    backends = {"env": agent("env", pass_env=["WANTED", "SHUNTER_REDIS_URL"]), "echo": agent(ECHO)}
    backends["ls"] = agent("touch left-over", "ls -A; pwd")
    fleet.configure(backends=backends).worker(env={"WANTED": "yes", "UNWANTED": "no"})

    variables = dict(line.split("=", 1) for line in fleet.run(chain=["env"]).result.text.splitlines())
    assert (variables["WANTED"], variables["AGENT_ACCESS"], variables["JOB_ATTEMPT"]) == ("yes", "read-only", "1")
    assert not [name for name in variables if name.startswith(("SHUNTER_", "UNWANTED"))]

    prompt = "-rf $(touch x) `y` \u2028 é\r\n" * 20_000 + "end"
    assert fleet.run(prompt, chain=["echo"]).result.text == prompt
    [folder] = fleet.run(chain=["ls"]).result.text.splitlines()
    assert folder.startswith(fleet.env["TMPDIR"])
    assert not list((fleet.folder / "tmp").rglob("work-*"))


def test_unsafe_needs_both_the_job_and_the_worker(fleet):
    backends = {"a": agent("echo $AGENT_ACCESS")}
    fleet.start(backends=backends)
    fleet.configure(backends=backends, max_access="unsafe", queues=["trusted"]).worker()
    refused = fleet.run(access="unsafe")
    assert (refused.error.category, refused.attempts[0].exit_code) == ("config", None)
    assert "max_access is edit" in refused.error.message
    assert fleet.run(queue="trusted").result.text == "read-only"
    assert fleet.run(queue="trusted", access="unsafe").result.text == "unsafe"


def test_a_producer_with_only_a_url_knows_the_workers_names_and_default_chain(fleet):
    fleet.start(backends={"mine": agent(ANSWER)})
    producer = fleet.new_client()
    assert producer.wait(producer.submit("p").id, 60).result.backend == "mine"
    with pytest.raises(InvalidInput, match="Valid backends: claude, codex, gemini, mine"):
        producer.submit("p", chain=["mien"])


def test_higher_priority_runs_first_and_other_queues_are_left_alone(fleet):
    fleet.configure(backends={"a": agent(ANSWER)}, concurrency=1)
    elsewhere = fleet.client.submit("p", queue="other")
    jobs = [fleet.client.submit("p", priority=priority) for priority in (0, 5, 9, 5, 8)]
    fleet.worker()
    ended = sorted((fleet.client.wait(job.id, 60) for job in jobs), key=lambda job: job.ended_at)
    assert [job.id for job in ended] == [jobs[place].id for place in (2, 4, 1, 3, 0)]
    assert fleet.client.get(elsewhere.id).state == "queued"


def test_a_delay_holds_no_slot_and_a_deadline_ends_a_job_wherever_it_is(fleet):
    fleet.start(backends={"a": agent(ANSWER), "stuck": agent(HANG)}, concurrency=1)
    far, near = fleet.client.submit("p", delay=600), fleet.run(delay=1)
    assert near.attempts[0].started_at - near.created_at >= timedelta(seconds=1)
    assert fleet.client.get(far.id).state == "waiting"
    assert "no worker took it from queue nobody" in fleet.run(queue="nobody", deadline=0.3).error.message
    running = fleet.run(chain=["stuck", "a"], deadline=4)
    assert (running.error.category, categories(running)) == ("expired", [("stuck", "expired")])


def test_silence_is_retried_and_the_total_limit_moves_on(fleet):
    chatty = agent("while true; do echo . >&2; sleep 0.1; done")
    backends = {"quiet": agent(HANG, ANSWER), "chatty": chatty, "b": agent(ANSWER)}
    fleet.start(backends=backends, timeouts={"silence_seconds": 4})
    quiet, slow = fleet.client.submit("p", chain=["quiet"]), fleet.run(chain=["chatty", "b"], timeout=5)
    assert categories(fleet.client.wait(quiet.id, 60)) == [("quiet", "timeout"), ("quiet", None)]
    assert categories(slow) == [("chatty", "timeout"), ("b", None)]


def test_an_answer_is_kept_when_the_cli_does_not_exit_after_it(fleet):
    event = json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": "Done."})
    fleet.start(
        backends={"claude": agent(f"echo '{event}'; {HANG}") | {"type": "claude"}}, timeouts={"exit_seconds": 0.2}
    )
    assert fleet.run().result.text == "Done."


def test_output_can_be_followed_live_and_cancel_ends_the_agent(fleet):
    fleet.start(backends={"a": agent(f"echo working; {HANG}")})
    job = fleet.client.submit("p")
    follower = fleet.spawn("logs", job.id[:8], "--follow").await_text("working")
    fleet.client.cancel(job.id)
    job = fleet.client.wait(job.id, 60)
    assert (job.state, categories(job)) == ("cancelled", [("a", "cancelled")])
    assert not [process for process in fleet.leftovers() if process.info["cmdline"] == ["sleep", "600"]]
    assert follower.popen.wait(60) == 0


def test_an_answer_that_beats_the_cancel_is_kept_and_a_failure_is_not_retried(fleet):
    gate = fleet.folder / "gate"
    backends = {"good": agent(held_until(gate)), "bad": agent(held_until(gate, NOTHING))}
    fleet.start(backends=backends)
    jobs = [fleet.await_job(fleet.client.submit("p", chain=[name]), "running") for name in backends]
    for job in jobs:
        fleet.client.cancel(job.id, wait=False)
    gate.touch()
    good, bad = (fleet.client.wait(job.id, 60) for job in jobs)
    assert good.state == ("cancelled" if good.attempts[0].error else "succeeded")
    assert (bad.state, len(bad.attempts)) == ("cancelled", 1)


def test_a_secret_reaches_neither_redis_nor_the_log(fleet):
    secret = "made-up-secret-0123456789"
    backends = {"a": agent("echo key $A_KEY; echo bad $A_KEY >&2; exit 1", "echo key $A_KEY", pass_env=["A_KEY"])}
    worker = fleet.configure(backends=backends).worker(env={"A_KEY": secret})
    job = fleet.run()
    assert (job.result.text, job.attempts[0].stderr_tail) == ("key [redacted]", "bad [redacted]\n")
    assert "masked" in job.result.warnings[0]
    stored = b"".join(file.read_bytes() for file in fleet.redis.folder.rglob("*.aof"))
    assert b"[redacted]" in stored
    assert secret.encode() not in stored + worker.log_path.read_bytes()


def test_settings_can_add_a_rule(fleet):
    rules = [{"pattern": "gremlins", "category": "config", "hint": "Feed them."}]
    fleet.start(backends={"a": agent(fails("gremlins again"))}, rules=rules)
    assert (fleet.run().error.category, fleet.run().error.hint) == ("config", "Feed them.")
