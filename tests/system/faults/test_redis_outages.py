import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from signal import SIGCONT, SIGSTOP
from types import SimpleNamespace

import pytest
import redis

from tests.support.agents import ANSWER, HANG, OVERLOADED, held_until
from tests.support.fleet import Fleet, categories
from tests.support.redis_server import RedisServer, free_port
from tests.support.tools import program
from tests.support.waiting import until
from tests.system.faults.scenes import LEASE_SECONDS, await_sweeps, logged
from tests.worker.process.pids import living


def outlast_a_lease(fleet):
    """The agent on the backend "clock" rings one lease after the gate opens."""
    until((fleet.folder / "rang").exists, 60)


def backends_for_an_outage(fleet, stage):
    return {
        "long": stage.agent(held_until(stage.folder / "last-gate")),
        "clock": stage.agent(held_until(stage.gate, f"sleep {LEASE_SECONDS}; touch '{fleet.folder}/rang'; echo ok")),
        "flaky": stage.agent(OVERLOADED, ANSWER),
    }


def test_a_redis_restart_wastes_no_work(fleet, stage):
    retry = {"backoff_seconds": 3}
    worker = fleet.start(backends=backends_for_an_outage(fleet, stage), lease_seconds=LEASE_SECONDS, retry=retry)
    long, clock, flaky = (fleet.client.submit("task", chain=name) for name in ("long", "clock", "flaky"))
    stage.await_run(long)
    stage.await_run(clock)
    fleet.await_job(flaky, lambda job: job.attempts and job.attempts[0].error)
    watching = fleet.client.watch(clock.id, 90)
    next(watching)

    with ThreadPoolExecutor() as pool:
        waited = pool.submit(list, watching)
        fleet.redis.kill()
        stage.gate.touch()
        outlast_a_lease(fleet)
        worker.await_text("waiting_for_redis")
        fleet.redis.start()
        assert categories(waited.result()[-1]) == [("clock", None)]

    assert categories(fleet.client.wait(flaky.id, 60)) == [("flaky", "overloaded"), ("flaky", None)]
    (stage.folder / "last-gate").touch()
    assert categories(fleet.client.wait(long.id, 60)) == [("long", None)]
    assert [stage.runs(job) for job in (long, clock, flaky)] == [1, 1, 2]
    assert worker.stop() == 0


def test_a_redis_that_stalls_for_longer_than_a_lease_takes_no_job_from_a_live_worker(fleet, stage):
    fleet.start(backends=backends_for_an_outage(fleet, stage), lease_seconds=LEASE_SECONDS)
    long, clock = (fleet.client.submit("task", chain=name) for name in ("long", "clock"))
    stage.await_run(long)
    stage.await_run(clock)
    fleet.worker()
    await_sweeps(fleet, LEASE_SECONDS / 2)

    fleet.redis.process.send_signal(SIGSTOP)
    stage.gate.touch()
    outlast_a_lease(fleet)
    fleet.redis.process.send_signal(SIGCONT)

    assert categories(fleet.client.wait(clock.id, 60)) == [("clock", None)]
    (stage.folder / "last-gate").touch()
    assert categories(fleet.client.wait(long.id, 60)) == [("long", None)]


def test_agents_are_ended_when_redis_stays_away_for_outage_seconds(fleet, stage):
    worker = fleet.start(backends={"a": stage.agent(f"echo $$ > {stage.gate}; {HANG}", ANSWER)}, outage_seconds=1)
    job = fleet.client.submit("task")
    pid = int(until(lambda: stage.gate.exists() and stage.gate.read_text()))

    fleet.redis.kill()
    until(lambda: not living([pid]))
    fleet.redis.start()

    assert categories(fleet.client.wait(job.id, 60)) == [("a", "interrupted"), ("a", None)]
    assert logged(worker, "chore_failing")


def test_a_worker_that_alone_is_cut_off_runs_on_until_it_learns_that_the_job_has_moved(fleet, stage):
    fleet.configure(backends={"a": stage.agent(f"echo $$ > {stage.gate}; {HANG}", ANSWER)}, lease_seconds=LEASE_SECONDS)
    command = fleet.redis.raw.execute_command
    command("ACL", "SETUSER", "far", "on", ">word", "~*", "&*", "+@all")
    far = fleet.worker(env={"SHUNTER_REDIS_URL": fleet.redis.url.replace("://", "://far:word@")})
    job = fleet.client.submit("task")
    pid = int(until(lambda: stage.gate.exists() and stage.gate.read_text()))

    command("ACL", "SETUSER", "far", "off")
    command("CLIENT", "KILL", "USER", "far")
    fleet.worker()

    job = fleet.client.wait(job.id, 60)
    assert categories(job) == [("a", "worker_lost"), ("a", None)]
    assert living([pid])
    command("ACL", "SETUSER", "far", "on")
    far.await_text("outcome_not_recorded")
    assert not living([pid])
    assert fleet.client.get(job.id) == job


def test_a_worker_obeys_sigterm_while_redis_is_away(fleet, stage):
    worker = fleet.start(backends={"a": stage.agent(ANSWER)})
    fleet.redis.kill()
    worker.await_text("Cannot connect")

    assert worker.stop() == 0


@pytest.fixture
def sentinel(tmp_path):
    """A master and a replica that need a password, and one Sentinel."""
    login = ("--requirepass", "s3cr/t", "--masterauth", "s3cr/t", "--repl-diskless-sync-delay", "0")
    with ExitStack() as stack:
        master = stack.enter_context(RedisServer(*login, port=free_port()))
        replica = stack.enter_context(
            RedisServer(*login, "--replicaof", "127.0.0.1", str(master.port), port=free_port())
        )
        raw = stack.enter_context(redis.Redis("127.0.0.1", master.port, password="s3cr/t"))
        until(lambda: raw.info("replication").get("slave0", {}).get("state") == "online")
        port, config = free_port(), tmp_path / "sentinel.conf"
        config.write_text(
            f"port {port}\nbind 127.0.0.1\nlogfile sentinel.log\n"
            f"sentinel monitor jobs 127.0.0.1 {master.port} 1\nsentinel auth-pass jobs s3cr/t\n"
            "sentinel down-after-milliseconds jobs 2000\nsentinel failover-timeout jobs 5000\n"
        )
        process = stack.enter_context(subprocess.Popen([program("redis-server"), config, "--sentinel"], cwd=tmp_path))
        stack.callback(process.kill)
        watcher = stack.enter_context(redis.Redis("127.0.0.1", port, protocol=2, retry=None))

        def knows_the_replica():
            with suppress(redis.ConnectionError):
                return any(known["master-link-status"] == "ok" for known in watcher.sentinel_slaves("jobs"))

        def replicated():
            raw.publish("barrier", "")  # WAIT counts only what its own connection wrote
            return raw.wait(1, 1000)

        until(knows_the_replica)
        url = f"sentinel://:s3cr%2Ft@127.0.0.1:{port}/jobs/2"
        yield SimpleNamespace(url=url, master=master, replica=replica, replicated=replicated)


def test_a_sentinel_failover_wastes_no_work(tmp_path, sentinel, stage):
    backends = {"held": stage.agent(held_until(stage.gate)), "flaky": stage.agent(OVERLOADED, ANSWER)}
    with Fleet(tmp_path / "fleet", sentinel) as fleet:
        worker = fleet.start(backends=backends, retry={"backoff_seconds": 2})
        held, flaky = (fleet.client.submit("task", chain=name) for name in backends)
        stage.await_run(held)
        fleet.await_job(flaky, lambda job: job.attempts and job.attempts[0].error)
        until(sentinel.replicated)
        watching = fleet.client.watch(held.id, 90)
        next(watching)

        sentinel.master.kill()
        stage.gate.touch()

        assert categories(list(watching)[-1]) == [("held", None)]
        assert categories(fleet.client.wait(flaky.id, 60)) == [("flaky", "overloaded"), ("flaky", None)]
        assert fleet.run(chain="held").state == "succeeded"
        assert stage.runs(held) == 1
        assert "s3cr" not in worker.text
