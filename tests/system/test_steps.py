"""Steps and batches through real workers, the real CLIs, the command line and the API."""

import asyncio
import json
import os
import pty
import subprocess
from contextlib import ExitStack, suppress

from shunter import AsyncClient
from tests.support import api
from tests.support.agents import ANSWER, REFUSED, agent, held_until
from tests.support.fleet import SHUNTER
from tests.support.lost_workers import lose
from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import BACKENDS, MOCKS, SAY, SHELL
from tests.support.repos import make_repo
from tests.support.waiting import until

COMMAND = "echo one; echo two; exit 3"
PATCH = "*** Begin Patch\n*** Add File: new.txt\n+hello\n*** End Patch\n"
WRITE = {
    "codex": codex.completed(codex.custom_tool_call("apply_patch", PATCH)),
    "claude": claude.tool("Write", {"file_path": "new.txt", "content": "hello\n"}),
    "gemini": gemini.tool("write_file", {"file_path": "new.txt", "content": "hello\n"}),
}


def test_each_real_cli_tells_the_same_story_from_the_archive_and_its_usage_adds_up_in_the_batch(fleet):
    with ExitStack() as stack:
        backends = {}
        for cli, mock in MOCKS.items():
            server = stack.enter_context(mock([SHELL[cli](COMMAND), WRITE[cli], SAY[cli]("Done.")]))
            backends[cli] = BACKENDS[cli](server, fleet.folder / "homes")
        make_repo(fleet.folder / "repo", {"a.txt": "a\n"})
        repo = {"url": str(fleet.folder / "repo"), "verify": ["echo", "all passed"]}
        fleet.start(backends=backends, repos={"r": repo}, archive={"url": (fleet.folder / "archive").as_uri()})
        jobs = fleet.client.submit_many([{"prompt": "Go", "chain": cli} for cli in MOCKS], repo="r", access="edit")
        batch = fleet.client.wait_batch(jobs[0].batch, 180)

    assert batch.succeeded
    attempts = [fleet.client.get(job.id).attempts[0] for job in jobs]
    assert batch.usage.total_tokens == sum(attempt.usage.total_tokens for attempt in attempts) > 0
    until(lambda: not fleet.redis.raw.keys("shunter:part:*:steps:*"), 60)
    for job, attempt in zip(jobs, attempts, strict=True):
        steps = list(fleet.client.steps(job.id))
        print(fleet.cli("logs", job.id, "--readable").stdout)
        ran, edited, said, verify = [step for step in steps if step.type != "usage"]
        assert (ran.type, ran.text, ran.output) == ("ran", COMMAND, "one\ntwo")
        assert ran.exit_code == (None if attempt.backend == "gemini" else 3)
        assert (edited.type, edited.paths) == ("edited", ("new.txt",))
        assert (said.type, said.text) == ("said", "Done.")
        assert (verify.stage, verify.output, verify.exit_code) == ("verify", "all passed", 0)
        assert [step.usage for step in steps if step.usage][-1] == attempt.usage
        assert attempt.started_at <= ran.at <= said.at <= attempt.ended_at


def test_steps_come_live_on_every_front_end_and_outlast_their_worker(fleet):
    gate = fleet.folder / "gate"
    script = "printf 'first\\n\\007thinking'; " + held_until(gate)
    worker = fleet.start(backends={"a": agent(script, "echo again")})
    server = api.serve(fleet)
    job = fleet.client.submit("task")
    url = f"/v1/jobs/{job.id}/steps"

    async def follow():
        async with AsyncClient(settings=fleet.client.settings) as client:
            return [(step.attempt, step.text) async for step in client.steps(job.id, follow=True)]

    with api.caller(server) as http:
        with http.stream("GET", f"{url}/events") as response:
            events = api.read_events(response)
            first, second = next(events), next(events)
        assert second["data"]["text"] == "\athinking"
        lose(fleet, worker)
        fleet.worker()
        assert asyncio.run(follow()) == [(1, "first"), (1, "\athinking"), (2, "again")]

        with http.stream("GET", f"{url}/events", headers={"Last-Event-ID": second["id"]}) as response:
            third, end = api.read_events(response)
        assert (third["data"]["text"], end["data"]["state"]) == ("again", "succeeded")
        assert http.get(f"{url}/events", headers={"Last-Event-ID": end["id"]}).status_code == 204
        page = http.get(url, params={"after": first["id"], "limit": 1}).json()
        assert page == {"steps": [second["data"]], "next_cursor": second["id"]}
        api.problem(http.get(f"{url}/events", params={"after": "x"}), 422)

    assert fleet.cli("logs", job.id, "--readable").stdout == "said     first\nsaid     \\x07thinking\nsaid     again\n"
    assert fleet.cli("logs", job.id, "--raw").stdout == fleet.cli("logs", job.id).stdout


def test_run_shows_steps_on_a_terminal_only_and_batch_waits_for_a_file(fleet):
    gate = fleet.folder / "gate"
    backends = {"a": agent("echo working >&2; " + held_until(gate, ANSWER)), "no": agent(REFUSED)}
    fleet.start(backends=backends, chain=["a"])
    screen, terminal = pty.openpty()
    run = subprocess.Popen(
        [*SHUNTER, "run", "task"], cwd=fleet.folder, env=fleet.env, stdout=subprocess.PIPE, stderr=terminal
    )
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # which is how a terminal ends
        while data := reader.read(4096):
            shown += data
            if b"working" in shown:
                gate.touch()
    assert run.communicate()[0] == b"ok\n"
    assert shown.index(b"said     working") < shown.index(b"said     ok") < shown.index(b"succeeded")
    assert "working" not in fleet.cli("run", "task").stderr

    (fleet.folder / "night.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b", "chain": "no"}\n')
    batch_id = json.loads(fleet.cli("submit", "--file", "night.jsonl", "--json").stdout)[0]["batch"]
    waited = fleet.cli("batch", batch_id, "--wait")
    assert (waited.returncode, "1 succeeded, 1 failed" in waited.stdout) == (1, True), waited.stderr
    assert "night.jsonl" in fleet.cli("batch").stdout
    assert len(json.loads(fleet.cli("list", "--batch", batch_id, "--json").stdout)) == 2

    with api.caller(api.serve(fleet)) as http:
        line = http.post("/v1/team", json={"line": "@pm plan -> @ba check", "chain": ["a"]}).json()
        batch_id = line["stages"][0][0]["batch"]
        batch = http.get(f"/v1/batches/{batch_id}", params={"wait": 60}).json()
        assert (batch["kind"], batch["counts"]["succeeded"]) == ("team", 2)
        assert len(http.get("/v1/summaries", params={"batch": batch_id}).json()["jobs"]) == 2
        assert [each["kind"] for each in http.get("/v1/batches").json()["batches"]] == ["team", "jobs"]
        assert api.problem(http.get("/v1/batches/0123456789"), 404)["code"] == "batch_not_found"
