"""The longest that any one script holds Redis up, with many dependents or waiting jobs.

uv run python -m benchmarks.scripts --jobs 50000
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shunter.submission.intake import CHUNK_JOBS
from tests.support.redis_server import RedisServer
from tests.support.scheduling import Scheduler


class Meter:
    """Times every script in two ways: by Redis's SLOWLOG, and by the CPU that Redis's main thread spends on it.

    On a busy machine the first also counts the time for which Redis was waiting for a core.
    """

    def __init__(self, server: RedisServer, scheduler: Scheduler) -> None:
        self._raw = server.raw
        self._scheduler = scheduler
        self._statistics = Path(f"/proc/{server.process.pid}/schedstat")
        self._longest_cpu = (0.0, "")
        self._raw.config_set("slowlog-log-slower-than", 1000)
        self._raw.config_set("slowlog-max-len", 100_000)
        database = scheduler.store.database
        self._run = database.run
        database.run = self._timed

    def _cpu_milliseconds(self) -> float:
        return int(self._statistics.read_text().split()[0]) / 1e6

    def _timed(self, script: str, *arguments: str | float) -> object:
        before = self._cpu_milliseconds()
        reply = self._run(script, *arguments)
        self._longest_cpu = max(self._longest_cpu, (self._cpu_milliseconds() - before, script))
        return reply

    @contextmanager
    def scene(self, name: str) -> Iterator[None]:
        """Prints the longest script of a scene, with the sweeps that finish its work."""
        self._raw.slowlog_reset()
        self._longest_cpu = (0.0, "")
        yield
        self._scheduler.sweep()
        logged = max((entry["duration"] / 1000 for entry in self._raw.slowlog_get(100_000)), default=0)
        cpu, script = self._longest_cpu
        print(f"{name:36} SLOWLOG {logged:6.1f} ms   CPU {cpu:5.1f} ms ({script})", flush=True)


def run(scheduler: Scheduler, meter: Meter, count: int) -> None:
    """Takes the same jobs through every change that concerns them all."""
    jobs = scheduler.store.jobs
    fleet = scheduler.store.fleet
    scheduler.announce("worker")
    [parent] = scheduler.submit(chain="b")
    ids = []
    with meter.scene("Submit the dependents"):
        for _ in range(count // CHUNK_JOBS):
            ids += scheduler.submit(CHUNK_JOBS, after=[parent])
    with meter.scene("Cancel their parent"):
        jobs.cancel(parent, "Cancelled")
    with meter.scene("Retry it"):
        jobs.retry(jobs.get(parent), "by a benchmark", ())
    with meter.scene("It succeeds"):
        scheduler.finish(scheduler.take())
    with meter.scene("Purge, while they still need it"):
        while scheduler.leases.purge(0):
            pass
    with meter.scene("They find their backend paused"):
        fleet.pause("a", "Paused")
        scheduler.take()
    with meter.scene("Resume it, with max_concurrency"):
        scheduler.announce("worker", limits={"a": 4})
        fleet.resume("a")
    with meter.scene("Pause it again"):
        fleet.pause("a", "Paused")
    with meter.scene("Resume it, with no limit"):
        scheduler.announce("worker")
        fleet.resume("a")
    with scheduler.raw.pipeline(transaction=False) as pipeline:
        for job_id in ids:
            pipeline.hset(f"shunter:job:{job_id}", "deadline", 1).zadd("shunter:due", {job_id: 1})
        pipeline.execute()
    with meter.scene("They all expire"):
        pass
    with meter.scene("Purge them all"):
        while scheduler.leases.purge(0):
            pass


def main() -> None:
    """Runs the scenes on a Redis of its own. It needs Linux."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=50_000)
    count = parser.parse_args().jobs
    # Rewriting the append-only file forks Redis, which would count as CPU of whichever script came next.
    with RedisServer("--auto-aof-rewrite-percentage", "0") as server:
        scheduler = Scheduler(server)
        run(scheduler, Meter(server, scheduler), count)


if __name__ == "__main__":
    main()
