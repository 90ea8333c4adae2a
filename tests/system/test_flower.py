"""A real Flower, through its API. Most tests share one, with one worker."""

import json
import socket
import subprocess
import sys
from datetime import UTC, datetime

import httpx
import psutil
import pytest

from shunter.model.attempt import Attempt
from shunter.model.failures import Category, Failure
from shunter.model.job import Job, Waiting
from shunter_worker.broker.task_events import ending_in_record
from tests.support.agents import ANSWER, LOGGED_OUT, OVERLOADED, agent, fails, held_until
from tests.support.fleet import Fleet
from tests.support.lost_workers import lose
from tests.support.redis_server import RedisServer, free_port
from tests.support.waiting import until

PASSWORD = "redis-password-0123"
NO_JOB = "0" * 24
SECRET_PROMPT = "the-plan-for-the-merger"


class Flower(httpx.Client):
    def __init__(self, fleet, env=None, **options):
        port = free_port()
        super().__init__(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60, **options)
        self.process = fleet.spawn("flower", "--port", port, env=env)

    def await_worker(self, worker):
        """Returns its name once Flower hears its events and has inspected it."""
        self.process.await_text("flower_ready")
        name = next(event["worker"] for event in worker.await_text("worker_ready").events if "queues" in event)
        until(lambda: self.get("/api/workers?status=1").json().get(name))
        until(lambda: name in self.get("/api/workers").json())
        return name

    def active_tasks(self, name, refresh=True):
        """As the list of workers counts them, and as the worker's own page does."""
        [listed] = [each for each in self.get("/workers?json=1").json()["data"] if each["hostname"] == name]
        inspected = self.get("/api/workers", params={"workername": name, "refresh": refresh}).json()[name]
        return listed["active"], len(inspected.get("active", ()))

    def rows(self, job):
        rows = self.get("/api/tasks", params={"search": job.id}).json().values()
        return sorted(rows, key=lambda row: row["received"])

    def await_rows(self, job, *states):
        return until(lambda: [row["state"] for row in self.rows(job)] == list(states) and self.rows(job))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("flower"), free_port()
    with RedisServer("--requirepass", PASSWORD, port=port) as server:
        server.url = f"redis://:{PASSWORD}@127.0.0.1:{port}/3"
        server.raw = type(server.raw).from_url(server.url)
        with Fleet(folder / "fleet", server) as fleet:
            backends = {
                "flaky": agent(f"cat >&2; {OVERLOADED}", OVERLOADED, "cat"),
                "logged-out": agent(LOGGED_OUT),
                "good": agent(ANSWER),
                "paused": agent(ANSWER),
                "stuck": agent(f"echo $$ > {folder}/agent.pid; exec sleep 600"),
                "limited": agent(fails("429 Too Many Requests: rate limit exceeded. Retry after 55 seconds")),
                "gated": agent(held_until(folder / "gate")),
            }
            worker = fleet.configure(backends=backends, dashboard_url="https://shunter.test/").spawn("worker")
            with Flower(fleet) as flower:
                yield fleet, flower, flower.await_worker(worker)


def test_a_retried_job_is_one_row_with_its_retries_and_no_prompt(shared):
    fleet, flower, worker = shared
    job = fleet.run(SECRET_PROMPT, chain=["flaky"])

    [row] = flower.await_rows(job, "SUCCESS")
    assert (row["name"], row["uuid"], row["worker"]) == ("shunter.prompt", f"{job.id}-1", worker)
    assert (row["args"], row["kwargs"], row["retries"]) == (f"job {job.id}", "backend=flaky, attempt=3", 2)
    assert row["result"] == f"succeeded on flaky (job {job.id}, attempt 3)"
    assert row["exception"].startswith(f"overloaded on flaky (job {job.id}, attempt 2)")
    assert job.result.text == SECRET_PROMPT
    assert SECRET_PROMPT not in json.dumps(row) + flower.get(f"/task/{row['uuid']}").raise_for_status().text


def test_a_job_that_fell_back_has_a_row_for_each_backend(shared):
    fleet, flower, _ = shared
    job = fleet.run(chain=["logged-out", "good"])

    first, second = flower.await_rows(job, "FAILURE", "SUCCESS")
    assert first["exception"] == f"auth on logged-out (job {job.id}, attempt 1): falling back to good"
    assert (second["kwargs"], second["retries"], second["exception"]) == ("backend=good, attempt=2", 0, None)


def test_a_failures_category_finds_its_rows(shared):
    fleet, flower, _ = shared
    job = fleet.run(chain=["flaky"])
    [row] = flower.await_rows(job, "SUCCESS")

    assert row["uuid"] in flower.get("/api/tasks", params={"search": "Overloaded"}).json()
    assert flower.get("/api/tasks", params={"search": "quota"}).json() == {}


def test_a_job_leads_to_its_latest_task_whose_page_links_back(shared):
    fleet, flower, _ = shared
    job = fleet.run(chain=["good"])
    [row] = flower.await_rows(job, "SUCCESS")

    page = flower.get(f"/job/{job.id}", follow_redirects=True)

    assert page.url.path == f"/task/{row['uuid']}"
    assert f'href="https://shunter.test/jobs/{job.id}"' in page.text
    assert flower.get(f"/job/{NO_JOB}").status_code == 404


def test_terminating_a_task_cancels_its_job_and_ends_the_agent(shared):
    fleet, flower, _ = shared
    job, pid_file = fleet.client.submit("task", chain=["stuck"]), fleet.folder.parent / "agent.pid"
    [row] = flower.await_rows(job, "STARTED")
    pid = int(until(lambda: pid_file.exists() and pid_file.read_text()))

    flower.post(f"/api/task/revoke/{row['uuid']}?terminate=true").raise_for_status()

    assert fleet.await_job(job, "cancelled").error.message == "Cancelled by Flower"
    assert not psutil.pid_exists(pid)
    flower.await_rows(job, "REVOKED")


def test_revoking_a_task_that_waits_for_its_retry_cancels_its_job(shared):
    fleet, flower, _ = shared
    job = fleet.client.submit("task", chain=["limited"])
    [row] = flower.await_rows(job, "RETRY")

    assert flower.post(f"/api/task/revoke/{row['uuid']}").json() == {"message": f"Job {job.id} is cancelled"}

    [row] = flower.await_rows(job, "REVOKED")
    assert row["exception"] == f"rate_limit on limited (job {job.id}, attempt 1): job cancelled"
    assert flower.post(f"/api/task/revoke/{NO_JOB}-1").status_code == 404


def test_celerys_own_revoke_cancels_the_job_too(shared):
    fleet, _, _ = shared
    job = fleet.client.submit("task", chain=["good"], queue="unserved")
    app = f"celery.Celery(broker={fleet.redis.url!r}, config_source='shunter_worker.broker.exchanges')"
    code = f"import celery; {app}.control.revoke('{job.id}-1', terminate=True)"
    subprocess.run([sys.executable, "-c", code], env=fleet.env, check=True, timeout=60)

    fleet.await_job(job, "cancelled")


def test_messages_that_run_nothing_neither_add_a_row_nor_change_one(shared):
    fleet, flower, _ = shared
    fleet.client.pause("paused")
    waiting = fleet.await_job(fleet.client.submit("task", chain=["paused"]), "waiting")
    running = fleet.client.submit("task", chain=["gated"])
    flower.await_rows(running, "STARTED")
    body = json.dumps([[running.id, 1], {}, None])
    for task_id in (f"{running.id}-1", f"{running.id}-99"):
        message = {"body": body, "content-type": "application/json", "content-encoding": "utf-8"}
        message["headers"] = {"task": "shunter.prompt", "id": task_id}
        message["properties"] = {"delivery_tag": task_id, "delivery_info": {"exchange": "", "routing_key": ""}}
        fleet.redis.raw.lpush("shunter.default", json.dumps(message))

    flower.await_rows(fleet.run(chain=["good"]), "SUCCESS")  # it went after them

    assert [row["state"] for row in flower.rows(running)] == ["STARTED"]
    assert flower.rows(waiting) == []
    (fleet.folder.parent / "gate").touch()
    flower.await_rows(running, "SUCCESS")


def test_the_broker_tab_counts_queued_jobs_and_no_page_shows_the_password(shared):
    fleet, flower, worker = shared
    for priority in (1, 9):
        fleet.client.submit("task", queue="night", priority=priority)

    depths = {queue["name"]: queue["messages"] for queue in flower.get("/api/queues/length").json()["active_queues"]}

    assert (depths["shunter.default"], depths["shunter.night"]) == (0, 2)
    paths = ("/", "/broker", "/tasks", f"/worker/{worker}", "/api/workers", "/metrics")
    pages = {path: flower.get(path).raise_for_status().text for path in paths}
    assert "shunter.night" in pages["/broker"]
    assert PASSWORD not in "".join(
        [*pages.values(), flower.process.text, *psutil.Process(flower.process.pid).cmdline()]
    )


@pytest.mark.parametrize(
    "path",
    [
        "worker/pool/grow/{}",
        "worker/pool/restart/{}",
        "worker/queue/cancel-consumer/{}?queue=shunter.default",
        "task/send-task/shunter.prompt",
    ],
)
def test_controls_that_would_mislead_are_refused_with_advice(shared, path):
    fleet, flower, worker = shared
    response = until(lambda: "Unknown reason" not in (got := flower.post("/api/" + path.format(worker))).text and got)

    assert response.status_code == 403
    assert "Shunter's" in response.text
    assert fleet.run(chain=["good"]).state == "succeeded"


def test_without_a_login_other_web_pages_can_neither_read_nor_act(shared):
    fleet, flower, _ = shared
    job = fleet.client.submit("task", queue="unserved")

    assert "access-control-allow-origin" not in flower.get("/api/tasks").headers
    assert flower.get("/api/tasks", headers={"Host": "example.test"}).status_code == 403
    assert flower.post(f"/api/task/revoke/{job.id}-1", headers={"Origin": "http://example.test"}).status_code == 403
    assert fleet.client.get(job.id).state == "queued"


def test_a_killed_workers_row_ends_and_shut_down_drains_behind_a_login_on_the_embedded_redis(laptop):
    gate = laptop.folder / "gate"
    laptop.configure(backends={"gated": agent(held_until(gate))}, flower_auth="ops:flower-password")
    first = laptop.spawn("worker")
    with Flower(laptop, auth=("ops", "flower-password")) as flower:
        killed = flower.await_worker(first)
        statuses = [flower.get(path, auth=None).status_code for path in ("/", "/api/tasks", "/metrics", "/healthcheck")]
        assert statuses == [401, 401, 401, 200]
        job = laptop.client.submit("task")
        flower.await_rows(job, "STARTED")
        until(lambda: flower.active_tasks(killed) == (1, 1))

        lose(laptop, first)
        second = laptop.spawn("worker")
        name = flower.await_worker(second)
        lost, _ = flower.await_rows(job, "FAILURE", "STARTED")
        assert lost["exception"].startswith(f"worker_lost on gated (job {job.id}, attempt 1)")
        until(lambda: flower.active_tasks(killed, refresh=False) == (0, 0))

        for _ in range(2):
            flower.post(f"/api/worker/shutdown/{name}").raise_for_status()
        second.await_text("draining")
        gate.touch()
        assert second.popen.wait(60) == 0
        flower.await_rows(job, "FAILURE", "SUCCESS")
        assert flower.process.stop() == 0


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["--host", "0.0.0.0"], {}, "SHUNTER_FLOWER_AUTH"),
        ([], {"SHUNTER_FLOWER_AUTH": "only-a-password"}, "user:password"),
        ([], {}, "already in use"),
    ],
)
def test_a_start_that_cannot_work_is_refused_in_one_line(fleet, arguments, env, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = fleet.cli("flower", "--port", taken.getsockname()[1], *arguments, env=env)

    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr


def test_a_missing_extra_is_named(fleet):
    code = "import sys; sys.modules['flower'] = None; from shunter.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "flower"], env=fleet.env, capture_output=True, text=True)

    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "`flower` extra" in done.stderr


@pytest.mark.parametrize(
    ("state", "reason", "outcome", "expected"),
    [
        ("running", None, "running", None),
        ("succeeded", None, None, "succeeded"),
        ("waiting", "backoff", Category.NETWORK, "retried"),
        ("waiting", "backend_closed", Category.NETWORK, "failed"),
        ("queued", None, Category.WORKER_LOST, "failed"),
        ("failed", None, Category.NETWORK, "failed"),
        ("cancelled", None, Category.NETWORK, "revoked"),
    ],
)
def test_the_record_says_how_a_silent_row_ended(state, reason, outcome, expected):
    now = datetime.now(UTC)
    ended = {} if outcome == "running" else {"ended_at": now, "error": outcome and Failure.of(outcome, SECRET_PROMPT)}
    attempt = Attempt(number=1, backend="codex", worker="w", started_at=now, **ended)
    fields = {"waiting": reason and Waiting(reason=reason), "created_at": now, "deadline_at": now, "chain": ["codex"]}

    ending = ending_in_record(Job(id="ab", prompt=SECRET_PROMPT, state=state, attempts=[attempt], **fields), 1)

    assert (ending and ending.event) == expected
    assert SECRET_PROMPT not in repr(ending)
