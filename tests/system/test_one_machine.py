"""Commands with no Redis URL."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agents import ANSWER, ECHO, HANG, LOGGED_OUT, agent, held_until
from tests.support.waiting import until


def test_run_prints_the_answer_leaves_nothing_running_and_the_job_is_found_later(laptop):
    done = laptop.configure(backends={"a": agent(ECHO)}).cli("run", stdin="from stdin")
    assert (done.returncode, done.stdout) == (0, "from stdin\n")
    assert (laptop.leftovers(), list((laptop.folder / "tmp").rglob("*/*"))) == ([], [])
    [job] = json.loads(laptop.cli("list", "--json").stdout)
    assert "from stdin" in laptop.cli("show", job["id"][:5]).stdout
    assert laptop.leftovers() == []


def test_two_runs_at_once_both_work_and_the_first_to_end_does_not_disturb_the_other(laptop):
    gate = laptop.folder / "gate"
    laptop.configure(backends={"slow": agent(held_until(gate)), "quick": agent(ECHO)})
    slow = laptop.spawn("run", "p", "--chain", "slow")
    with ThreadPoolExecutor() as pool:
        quick = list(pool.map(lambda prompt: laptop.cli("run", prompt, "--chain", "quick").stdout, "xy"))
    assert quick == ["x\n", "y\n"]
    gate.touch()
    assert slow.popen.wait(60) == 0
    assert "attempt 2" not in slow.text
    assert laptop.leftovers() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_run_cancels_the_job(laptop, number):
    run = laptop.configure(backends={"a": agent(HANG)}).spawn("run", "p").await_text("attempt 1")
    assert run.stop(number) == 130
    assert laptop.leftovers() == []
    assert [job["state"] for job in json.loads(laptop.cli("list", "--json").stdout)] == ["cancelled"]


def test_killing_run_leaves_nothing_running_and_wait_finishes_the_job(laptop):
    laptop.configure(backends={"a": agent(HANG, ANSWER)}).spawn("run", "p").await_text("attempt 1").kill()
    until(lambda: not laptop.leftovers())
    [job] = json.loads(laptop.cli("list", "--json").stdout)
    assert laptop.cli("wait", job["id"]).stdout == "ok\n"


def test_a_submitted_job_is_kept_until_wait_brings_a_worker(laptop):
    submitted = laptop.configure(backends={"a": agent(ANSWER)}).cli("submit", "p")
    assert ("No live worker" in submitted.stderr, laptop.leftovers()) == (True, [])
    assert laptop.cli("wait", submitted.stdout.strip()).stdout == "ok\n"


def test_wait_lets_another_job_that_its_worker_took_finish(laptop):
    began, gate = laptop.folder / "began", laptop.folder / "gate"
    backends = {"slow": agent(f"touch {began}; {held_until(gate)}"), "quick": agent(held_until(began))}
    laptop.configure(backends=backends, drain_seconds=0)
    other, wanted = (laptop.client.submit("p", chain=[name]) for name in ("slow", "quick"))
    waiting = laptop.spawn("wait", wanted.id).await_text("Letting 1 other running job(s) finish")
    gate.touch()
    assert waiting.popen.wait(60) == 0
    assert [attempt.error for attempt in laptop.client.get(other.id).attempts] == [None]


def test_run_tries_a_logged_out_backend_again_at_once(laptop):
    login = laptop.folder / "login"
    laptop.configure(backends={"a": agent(f"[ -e {login} ] || {{ {LOGGED_OUT}; }}; {ANSWER}")})
    failed = laptop.cli("run", "p", "--json")
    job = json.loads(failed.stdout)
    assert (failed.returncode, job["error"]["category"], "shunter demo" in failed.stderr) == (1, "auth", True)
    login.touch()
    assert json.loads(laptop.cli("retry", job["id"], "--json").stdout)["queue"] == "default"
    assert laptop.cli("run", "p").stdout == "ok\n"


def test_with_no_agent_installed_run_points_to_doctor_and_demo(bare_laptop):
    done = bare_laptop.cli("run", "p")
    assert (done.returncode, done.stdout) == (1, "")
    for words in ("codex is not installed", "claude is not installed", "shunter doctor", "shunter demo"):
        assert words in done.stderr
    assert bare_laptop.cli("doctor").returncode == 1


def test_with_no_redis_installed_run_works_and_says_that_nothing_is_kept(bare_laptop):
    prompt = "long " * 150_000 + "end"
    done = bare_laptop.configure(backends={"a": agent(ECHO)}).cli("run", stdin=prompt)
    assert (done.stdout == prompt + "\n", "nothing is kept" in done.stderr) == (True, True)
    assert bare_laptop.leftovers() == []
    refused = bare_laptop.cli("submit", "p")
    assert (refused.returncode, "redis-server is not installed" in refused.stderr) == (3, True)


@pytest.mark.parametrize("machine", ["laptop", "bare_laptop"])
def test_the_demo_shows_a_retry_a_fallback_a_retried_failure_and_a_build(request, machine):
    laptop = request.getfixturevalue(machine)
    done = laptop.cli("demo", "--json")
    outcomes = [[a["error"] and a["error"]["category"] for a in job["attempts"]] for job in json.loads(done.stdout)]
    assert outcomes == [["empty_output", "empty_output", None], ["quota", None], ["auth", None]]
    assert "One patch has cards.py, redeeming.py, stamps.py." in done.stderr
    assert (done.returncode, "no model is called" in done.stderr, laptop.leftovers()) == (0, True, [])


def test_a_home_too_long_for_a_socket_path_works(laptop):
    env = {"SHUNTER_HOME": str(laptop.folder / ("long ü " * 20))}
    job_id = laptop.cli("submit", "p", env=env).stdout.strip()
    assert laptop.cli("show", job_id, env=env).returncode == 0
