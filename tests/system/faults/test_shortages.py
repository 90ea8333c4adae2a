import os
import resource
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from shunter.errors import StoreUnavailable
from tests.support.agents import ANSWER, held_until
from tests.support.fleet import Fleet, categories
from tests.support.redis_server import RedisServer
from tests.support.tools import missing, program
from tests.support.waiting import until
from tests.worker.process.pids import linux_only


@linux_only
def test_a_full_worker_disk_fails_jobs_by_name_until_there_is_room(fleet, stage):
    own_mounts = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*own_mounts, "true"]).returncode:
        missing("user namespaces")
    disk = fleet.folder / "tmp"
    mount = f"{program('mount')} -t tmpfs -o size=2m,nr_inodes=64 tmpfs '{disk}' && exec \"$@\""
    fleet.configure(backends={"a": stage.agent(ANSWER)})
    worker = fleet.worker(wrapper=[*own_mounts, "sh", "-c", mount, "sh"])
    ballast = Path(f"/proc/{worker.pid}/root{disk}/ballast")
    ballast.mkdir()
    with suppress(OSError):
        for number in range(64):
            (ballast / str(number)).touch()

    job = fleet.run()

    assert categories(job) == [("a", "workspace")] * 3
    assert "No space left on device" in job.error.message
    assert stage.runs(job) == 0
    for file in ballast.iterdir():
        file.unlink()
    assert fleet.client.wait(fleet.client.retry(job.id).id, 60).result.text == "ok"


def refusal_of_a_new_job(fleet):
    try:
        fleet.client.submit("refused", queue="unserved")
    except StoreUnavailable as error:
        return error


class RedisWithQuota(RedisServer):
    """Past its limit on a file's size its writes fail, as on a full disk, where SIGXFSZ would have killed it."""

    def start(self):
        self._program = wrapper = self.folder / "start"
        wrapper.write_text(f"#!/bin/sh\ntrap '' XFSZ\nexec '{program('redis-server')}' \"$@\"\n")
        os.chmod(wrapper, 0o700)
        super().start()

    def limit_files(self, size_bytes):
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))


@pytest.fixture
def cramped_fleet(tmp_path):
    with RedisWithQuota() as redis, Fleet(tmp_path / "fleet", redis) as fleet:
        yield fleet


@linux_only
def test_a_redis_that_cannot_write_its_disk_says_so_and_loses_no_outcome(cramped_fleet, stage):
    fleet = cramped_fleet
    worker = fleet.start(backends={"a": stage.agent(held_until(stage.gate))})
    job = fleet.client.submit("task")
    stage.await_run(job)

    fleet.redis.limit_files(1)

    assert "cannot write to its disk" in until(lambda: refusal_of_a_new_job(fleet)).message
    stage.gate.touch()
    worker.await_text("waiting_for_redis")
    assert fleet.client.get(job.id).state == "running"

    fleet.redis.limit_files(resource.RLIM_INFINITY)
    job = fleet.client.wait(job.id, 60)
    assert categories(job) == [("a", None)]
    assert fleet.run().state == "succeeded"
    fleet.redis.kill()
    fleet.redis.start()
    assert fleet.client.get(job.id) == job
