"""Schedules with real workers, the command line and the API."""

import json
from datetime import timedelta
from itertools import pairwise

from tests.support.agents import ECHO, agent
from tests.support.api import caller, problem, serve
from tests.support.waiting import until


def test_each_tick_makes_one_job_while_workers_come_and_die(fleet):
    fleet.configure(backends={"echo": agent(ECHO)})
    workers = [fleet.spawn("worker") for _ in range(3)]
    for worker in workers:
        worker.await_text("worker_ready")
    # However slow the machine is, no tick is then given up.
    fleet.client.schedule("pulse", "beat", every=1, overlap="allow", missed="all")

    def await_more_runs():
        runs = fleet.client.get_schedule("pulse").runs
        until(lambda: fleet.client.get_schedule("pulse").runs >= runs + 2, 60, every=0.1)

    for worker in workers[:2]:
        await_more_runs()
        worker.kill()
        fleet.client.schedule("pulse", "beat", every=1, overlap="allow", missed="all")
    await_more_runs()
    paused = fleet.client.pause_schedule("pulse")

    jobs = fleet.client.list(schedule="pulse")[::-1]
    ticks = [paused.created_at, *(job.scheduled_for for job in jobs)]
    assert {later - earlier for earlier, later in pairwise(ticks)} == {timedelta(seconds=1)}
    assert (len(jobs), all(job.created_at >= job.scheduled_for for job in jobs)) == (paused.runs, True)
    assert fleet.client.wait(jobs[-1].id, 60).result.text.strip() == "beat"


def test_the_embedded_redis_keeps_a_schedule_and_only_a_lasting_worker_fires_it(laptop):
    laptop.configure(backends={"echo": agent(ECHO)})
    added = laptop.cli("schedule", "add", "pulse", "--every", "1s", "--tag", "x", stdin="beat")
    assert (added.returncode, "No live worker fires schedules" in added.stderr) == (0, True), added.stderr
    assert laptop.cli("run", "hello").returncode == 0
    [listed] = json.loads(laptop.cli("schedule", "list", "--json").stdout)
    assert (listed["name"], listed["runs"]) == ("pulse", 0)

    laptop.worker()
    until(lambda: laptop.client.ids(schedule="pulse", tag="x", state="succeeded"), 60)


def test_the_command_line_manages_a_schedule(fleet):
    def shunter(*arguments):
        done = fleet.cli("schedule", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "next runs at" in shunter("add", "deps", "Update \x1b[2J", "--cron", "0 2 * * *", "--timezone", "Asia/Tokyo")
    job_id = shunter("run", "deps").strip()
    assert "paused by" in shunter("pause", "deps")
    listed = shunter("list")
    assert "0 2 * * * (Asia/Tokyo)" in listed
    assert f"{job_id[:8]} queued" in listed
    assert "\x1b" not in listed
    assert "17:00:00 UTC" in shunter("resume", "deps")
    assert "overlap:       skip" in shunter("show", "deps")
    assert shunter("remove", "deps") == "Removed deps.\n"
    missing = fleet.cli("schedule", "show", "deps", "--json")
    assert (missing.returncode, json.loads(missing.stderr)["code"]) == (2, "schedule_not_found")


def test_the_api_manages_a_schedule(fleet):
    fleet.configure(tokens={"billing": {"token": "a-made-up-token-for-tests", "role": "producer"}})
    with caller(serve(fleet), "a-made-up-token-for-tests") as api:
        body = {"prompt": "Update", "cron": "0 2 29 2 *", "priority": 7}
        saved = api.put("/v1/schedules/deps", json=body).json()
        assert (saved["request"], bool(saved["warnings"])) == ({"prompt": "Update", "priority": 7}, True)
        assert api.put("/v1/schedules/deps", json=body).json() == saved == api.get("/v1/schedules/deps").json()
        for bad in ({"cron": "daily"}, {"name": "other"}, {"self": 1}, {"idempotency_key": "k"}, {"prompt": None}):
            problem(api.put("/v1/schedules/deps", json=body | bad), 422)

        assert api.post("/v1/schedules/deps/pause").json()["paused_by"] == "billing"
        ran = api.post("/v1/schedules/deps/run")
        assert (ran.status_code, api.get(ran.headers["location"]).json()["priority"]) == (201, 7)
        assert len(api.get("/v1/summaries", params={"schedule": "deps"}).json()["jobs"]) == 1
        assert api.post("/v1/schedules/deps/resume").json()["next_run_at"] == saved["next_run_at"]
        [listed] = api.get("/v1/schedules").json()["schedules"]
        assert (listed["last_run"]["job_id"], listed["request"]) == (ran.json()["id"], None)

        assert api.delete("/v1/schedules/deps").status_code == 200
        assert problem(api.post("/v1/schedules/deps/run"), 404)["code"] == "schedule_not_found"
