"""Real workers whose hosts differ. The store's side of this is in tests/producer/store/test_hosts.py."""

import json
from pathlib import Path

import pytest

from tests.support.agents import ANSWER, LOGGED_OUT, agent, held_until
from tests.support.api import caller, serve
from tests.support.fleet import categories
from tests.support.tools import program
from tests.support.waiting import until


def finish(fleet, jobs):
    return [fleet.client.wait(job.id, 120) for job in jobs]


def info(fleet, process):
    return next(worker for worker in fleet.client.workers() if worker.name.startswith(f"shunter-{process.pid}@"))


def test_jobs_that_one_worker_cannot_serve_all_succeed_on_its_busy_neighbour(fleet):
    gate, login, cli = (fleet.folder / name for name in ("gate", "login", "program"))
    repo = fleet.folder / "repo"
    repo.mkdir()
    git = f"git -C {repo} -c user.name=a -c user.email=a@example.com"
    names = ("cli", "login", "defined", "both")
    healthy = fleet.start(
        backends={"slow": agent(held_until(gate)), **{name: agent(ANSWER) for name in names}},
        repos={"app": {"url": str(repo)}, "lib": {"url": str(repo)}},
        agents={"poet": {"instructions": "Rhyme."}, "critic": {"instructions": "Judge."}},
        concurrency=2,
    )
    blockers = fleet.client.submit_many(["p"] * 2, chain=["slow"])
    for job in blockers:
        fleet.await_job(job, "running")
    producer = fleet.client
    sick = fleet.start(
        backends={
            "cli": {"type": "command", "command": [str(cli)]},
            "login": agent(f"if [ -e {login} ]; then {ANSWER}; else {LOGGED_OUT}; fi"),
            "both": agent(f"{git} init -q; {git} commit -q --allow-empty -m first; {ANSWER}"),
        },
        repos={"lib": {"url": str(fleet.folder / "not-mounted")}},
        agents={"critic": {"instructions": "Judge."}},
        retry={"attempts": 1},
        concurrency=2,
    )

    jobs = [job for name in ("cli", "login", "defined") for job in producer.submit_many(["p"] * 30, chain=[name])]
    jobs += [producer.submit("p", chain=["both"], repo=name) for name in ("app", "app", "app", "lib", "lib")]
    jobs += producer.submit_many(["p"] * 5, chain=["both"], agent="poet")
    assert fleet.run(chain=["both"]).attempts[0].worker == info(fleet, sick).name, "it still runs what it can"

    until(lambda: len(producer.ids(state="queued")) == 100)
    shown = {worker["name"]: worker for worker in json.loads(fleet.cli("workers", "--json").stdout)}
    assert not shown[info(fleet, healthy).name]["sick"]
    troubles = {each["name"] for each in shown[info(fleet, sick).name]["withheld"] if each["in_use"]}
    assert troubles == {"cli", "login", "defined", "slow", "app", "lib", "poet"}
    assert "401 Unauthorized" in fleet.cli("workers").stdout
    assert [finding.key for finding in producer.findings()] == [f"worker-{info(fleet, sick).name}"]
    assert {backend.state for backend in producer.backends()} == {"open"}

    gate.touch()
    ended = finish(fleet, jobs)
    assert {(job.state, job.attempts[-1].worker) for job in ended} == {("succeeded", info(fleet, healthy).name)}
    spent_on_the_sick = [attempt for job in ended for attempt in job.attempts[:-1]]
    assert 1 <= len(spent_on_the_sick) <= 2
    assert all(attempt.error.excused for attempt in spent_on_the_sick)
    assert {len(job.history) for job in ended if len(job.attempts) == 1} == {4}

    cli.write_text(f"#!/bin/sh\n{ANSWER}\n")
    cli.chmod(0o700)
    login.touch()
    producer.resume("login")
    until(lambda: not {"cli", "login"} & {each.name for each in info(fleet, sick).withheld})


def test_a_login_that_is_bad_everywhere_closes_the_backend_and_the_job_says_where(fleet):
    fleet.configure(backends={"a": agent(LOGGED_OUT), "b": agent(ANSWER)})
    workers = [fleet.worker(), fleet.worker()]

    job = fleet.run()

    assert categories(job) == [("a", "auth"), ("a", "auth"), ("b", None)]
    assert [attempt.error.excused for attempt in job.attempts[:2]] == [True, False]
    assert all(info(fleet, worker).name in job.attempts[1].error.message for worker in workers)
    assert [(each.name, each.reason) for each in fleet.client.backends() if each.state != "open"] == [("a", "auth")]
    with caller(serve(fleet)) as api:
        assert [worker["sick"] for worker in api.get("/v1/workers").json()["workers"]] == [True, True]
        assert "shunter_workers_sick 2.0" in api.get("/metrics").text
        assert "backend a: 401 Unauthorized" in api.get("/").text


def test_a_job_that_fills_every_disk_is_excused_only_once(fleet):
    fleet.configure(backends={"a": agent("echo 'No space left on device' >&2; exit 1")}, retry={"attempts": 1})
    workers = [fleet.worker() for _ in range(3)]

    job = fleet.run()

    assert (job.state, [attempt.error.excused for attempt in job.attempts]) == ("failed", [True, False])
    assert sum(info(fleet, worker).sick for worker in workers) == 1


def test_a_worker_with_a_full_disk_leaves_jobs_to_its_neighbour_until_there_is_room(fleet):
    gate, disk = fleet.folder / "gate", fleet.folder / "disk"
    disk.mkdir()
    healthy = fleet.start(backends={"a": agent(ANSWER), "slow": agent(held_until(gate))}, chain=["a"], concurrency=1)
    fleet.await_job(fleet.client.submit("p", chain=["slow"]), "running")
    on_a_small_disk = f'{program("mount")} -t tmpfs -o size=8m small {disk} && exec "$@"'
    wrapper = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", on_a_small_disk, "sh"]
    sick = fleet.worker(env={"SHUNTER_WORK_DIR": str(disk)}, wrapper=wrapper)
    filler = Path(f"/proc/{sick.pid}/root{disk}/filler")
    with pytest.raises(OSError, match="No space left"):
        filler.write_bytes(bytes(9 << 20))
    until(lambda: info(fleet, sick).sick)

    jobs = fleet.client.submit_many(["p"] * 20)
    gate.touch()

    outcomes = {(job.state, *(attempt.worker for attempt in job.attempts)) for job in finish(fleet, jobs)}
    assert outcomes == {("succeeded", info(fleet, healthy).name)}
    filler.unlink()
    until(lambda: not info(fleet, sick).sick)
